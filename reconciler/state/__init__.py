"""State, teardown records and the journal, in each backend and under its lock."""
