"""Decides when each stack runs."""
