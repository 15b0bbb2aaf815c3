"""Writes results and progress, for a terminal or for another program."""
