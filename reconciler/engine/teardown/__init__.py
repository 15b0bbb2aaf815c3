"""Keeps destroy-time provisioners and their files for use after their block is deleted."""
