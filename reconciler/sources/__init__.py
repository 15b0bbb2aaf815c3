"""Reads revisions from a git repository or a directory."""
