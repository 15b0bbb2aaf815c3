"""Where state lives, and the locks on it. One file for each kind, listed in `catalog`."""
