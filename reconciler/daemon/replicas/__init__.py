"""Several daemons on one PostgreSQL: who owns which stack, and what keeps a former owner out."""
