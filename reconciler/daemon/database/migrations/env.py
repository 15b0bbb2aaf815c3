"""Run by Alembic, inside the transaction that `Database` has opened."""

from alembic import context

if __name__ != f"{__package__}.env":  # Alembic loads it by path. A plain import does nothing.
    context.configure(connection=context.config.attributes["connection"])
    context.run_migrations()
