"""Providers that run in our own process."""
