"""Refreshes the stored objects, and works out the change that each one needs."""
