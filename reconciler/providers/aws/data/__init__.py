"""One data source to a module."""
