"""Alembic's steps from one release's layout of the tables to the next.

A table that is missing has been made from `tables.py` before they run, in its newest form. So a
step only alters the tables that the older release had, and fills the new ones.
"""
