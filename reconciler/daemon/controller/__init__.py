"""Decides when each stack runs, as a function of events and a clock. It does no I/O."""
