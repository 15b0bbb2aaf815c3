"""One module for each layout, whose numbers have gaps. A released one never changes."""
