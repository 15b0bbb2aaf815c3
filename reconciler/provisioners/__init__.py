"""The provisioner protocol, with its implementations beside it."""
