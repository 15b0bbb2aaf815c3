"""The state backends and their locks. Each kind has one file, and is listed in `catalog`."""
