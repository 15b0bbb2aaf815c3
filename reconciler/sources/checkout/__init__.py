"""Gives a stack the files of one revision for the length of a run."""
