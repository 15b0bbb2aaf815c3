"""Takes revisions from a directory as its files change."""
