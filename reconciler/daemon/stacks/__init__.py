"""Finds the stacks, their dependencies, and the revisions that concern them."""
