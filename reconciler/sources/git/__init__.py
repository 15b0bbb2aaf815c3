"""Fetches revisions from a git repository."""
