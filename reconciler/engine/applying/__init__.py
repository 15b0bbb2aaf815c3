"""Carries out a plan: orders its operations, calls providers and runs provisioners."""
