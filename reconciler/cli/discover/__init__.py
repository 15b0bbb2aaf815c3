"""`reconciler discover`: from the folders of a repository to a settings file."""
