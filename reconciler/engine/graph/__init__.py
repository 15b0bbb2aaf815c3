"""Turns a configuration into a graph of declarations and the references between them."""
