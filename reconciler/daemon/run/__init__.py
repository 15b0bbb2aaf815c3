"""One run of one stack: its steps, its outcome, and what is recorded about it."""
