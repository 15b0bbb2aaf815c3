"""The layout of release 0.1.0, which is the oldest that can be upgraded."""

revision = "0002"
down_revision = None
