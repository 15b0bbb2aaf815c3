"""What the daemon measures."""
