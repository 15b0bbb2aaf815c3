"""`--stack NAME`: a daemon's stack, for the commands that work on a configuration."""
