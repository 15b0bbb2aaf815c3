"""The provider protocol, with the built-in providers and the plugin client beside it."""
