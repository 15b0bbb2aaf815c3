"""Tells why each change is in a plan, by comparing its inputs with those of the last apply."""
