"""Evaluates a graph in dependency order, for plan, apply, validate and console alike."""
