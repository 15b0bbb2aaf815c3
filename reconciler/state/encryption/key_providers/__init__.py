"""The key providers, each with the arguments and the metadata that it has in OpenTofu."""
