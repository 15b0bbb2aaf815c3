"""Stores the status and history of the stacks, in SQLite or PostgreSQL."""
