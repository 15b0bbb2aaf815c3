"""Commands. Each imports what it needs when it runs, so plan does not pay for the daemon."""
