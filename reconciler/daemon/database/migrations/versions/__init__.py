"""One module for each layout, oldest first. A released one never changes."""
