"""One module for each release that changed the layout. Their numbers have gaps."""
