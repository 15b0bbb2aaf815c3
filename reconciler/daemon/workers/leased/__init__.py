"""A stack's storage among replicas: it is in the database, and only its owner can write it."""
