"""Each kind of top-level block, read into the model."""
