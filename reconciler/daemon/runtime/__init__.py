"""Connects the controller to the world: it prepares its events, and carries out its effects."""
