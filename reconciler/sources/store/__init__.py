"""Keeps the files of a source's revisions by content."""
