"""Defines the settings file, reads it, and resolves its secrets."""
