"""The connection to SQLite or PostgreSQL. All that differs between the two is in this file."""

from __future__ import annotations

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from reconciler.daemon.history import tables
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error

LAYOUT = "0001"
"""The newest migration. Knowing it saves loading Alembic on every start."""


class DatabaseError(DiagnosticError):
    """The database cannot be read or written. Nothing is applied that cannot be recorded."""


class Database:
    def __init__(self, url: sql.URL) -> None:
        self._where = url.render_as_string(hide_password=True)
        self._engine = sql.create_engine(url, hide_parameters=True)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite makes a second writer sleep and poll. Queueing here is quicker.
        self._writer: AbstractContextManager[Any] = nullcontext()
        if self._is_sqlite:
            self._writer = threading.Lock()
            sql.event.listen(self._engine, "connect", _tune_sqlite)

    @staticmethod
    def in_file(path: Path) -> Database:
        path.touch(mode=0o600)
        return Database(sql.URL.create("sqlite", database=str(path)))

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as failure:
            detail = f"{self._where}: {failure.orig}"
            raise DatabaseError(Diagnostic("Cannot use the database", detail)) from None

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """One transaction."""
        with self._writer, self.reading() as connection, connection.begin():
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def upsert(self, table: sql.Table, *replaced: str) -> sql.Insert:
        """An insert that, where the key exists, replaces only the named columns."""
        insert: Any
        if self._is_sqlite:
            from sqlalchemy.dialects.sqlite import insert
        else:
            from sqlalchemy.dialects.postgresql import insert
        statement = insert(table)
        changes = {name: statement.excluded[name] for name in replaced}
        result: sql.Insert = (
            statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
            if changes
            else statement.on_conflict_do_nothing()
        )
        return result

    def migrate(self) -> None:
        with self.writing() as connection:
            layout = ""
            if sql.inspect(connection).has_table("alembic_version"):
                layout = connection.scalar(sql.text("SELECT version_num FROM alembic_version"))
            if layout > LAYOUT:
                raise error(
                    "The database was written by a newer reconciler",
                    f"{self._where} has layout {layout}, and this version knows {LAYOUT}. "
                    "Run the newer version.",
                )
            if layout != LAYOUT:
                _upgrade(connection)

    def key(self, name: str) -> bytes:
        """A random key, made on first use."""
        with self.writing() as connection:
            fresh = {"name": name, "value": secrets.token_bytes(32)}
            connection.execute(self.upsert(tables.keys), fresh)
            stored = sql.select(tables.keys.c.value).where(tables.keys.c.name == name)
            return bytes(connection.execute(stored).scalar_one())

    def close(self) -> None:
        self._engine.dispose()


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver would commit in the middle of a migration.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _upgrade(connection: sql.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", f"{__package__}:migrations")
    command.upgrade(config, "head")
