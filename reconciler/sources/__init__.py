"""A git repository or a directory in, revisions out."""
