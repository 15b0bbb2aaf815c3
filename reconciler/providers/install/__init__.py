"""Finding, fetching and verifying the packages of plugins."""
