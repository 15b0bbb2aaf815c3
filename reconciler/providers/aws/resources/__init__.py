"""One resource type to a module."""
