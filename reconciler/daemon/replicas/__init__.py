"""Several daemons on one PostgreSQL: which of them are alive, and which owns each stack."""
