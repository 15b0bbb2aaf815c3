"""Stacks that get a new name: telling that it has happened, and carrying everything over."""
