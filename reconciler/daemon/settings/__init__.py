"""The settings file: what it may say, how it is read, and what it comes to."""
