"""The commands that start a daemon or talk to one."""
