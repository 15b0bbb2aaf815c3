"""The connection to SQLite or PostgreSQL. Only this file and `postgres` tell the two apart."""

from __future__ import annotations

import secrets
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sql
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from reconciler.daemon.database import tables
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error

if TYPE_CHECKING:
    from reconciler.daemon.database.postgres import Postgres

_Value = TypeVar("_Value")
_LONGEST_LIST = 500
PLAN_KEY = "plans"
LAYOUT = "0011"
"""The newest migration. Knowing it saves loading Alembic on every start."""


class DatabaseError(DiagnosticError):
    """The database cannot be read or written. Nothing is applied that cannot be recorded."""


class WriteRefusedError(DatabaseError):
    """The database works, and will never take this write."""


class Database:
    def __init__(
        self,
        engine: sql.Engine,
        where: str,
        postgres: Postgres | None = None,
        epoch_of: Callable[[str], str] | None = None,
    ) -> None:
        self._epoch_of = epoch_of
        self._engine, self._where, self._postgres = engine, where, postgres
        # SQLite makes a second writer sleep and poll. Queueing here is quicker.
        self._writer: AbstractContextManager[Any] = nullcontext()
        if self._postgres is None:
            self._writer = threading.Lock()
            sql.event.listen(self._engine, "connect", _tune_sqlite)

    @staticmethod
    def in_file(path: Path) -> Database:
        path.touch(mode=0o600)
        url = sql.URL.create("sqlite", database=str(path))
        return Database(sql.create_engine(url, hide_parameters=True), str(path))

    @staticmethod
    def read_only(path: Path) -> Database:
        """Leaves an SQLite file as it is, and makes none beside it."""
        # Without a write-ahead log nobody has the file open, and a plain reader would create one.
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        uri = f"{path.absolute().as_uri()}?{mode}"
        engine = sql.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True))
        database = Database(engine, str(path))
        sql.event.remove(engine, "connect", _tune_sqlite)
        return database

    @staticmethod
    def shared(
        parameters: Mapping[str, str], epoch_of: Callable[[str], str] | None = None
    ) -> Database:
        """`epoch_of` gives the epoch under which this replica owns a stack."""
        from reconciler.daemon.database.postgres import Postgres

        postgres = Postgres(parameters)
        return Database(postgres.engine, "PostgreSQL", postgres, epoch_of)

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeoutError) as failure:
            # The lines after the first may quote a row.
            why = str(
                getattr(failure, "orig", "timed out waiting for a free connection")
            ).partition("\n")[0]
            detail = f"{self._where}: {why}"
            is_final = isinstance(failure, IntegrityError | DataError)
            kind = WriteRefusedError if is_final else DatabaseError
            raise kind(Diagnostic("Cannot use the database", detail)) from None

    @contextmanager
    def writing(self, *owned: str) -> Iterator[sql.Connection]:
        """One transaction. A replica's is refused unless it still owns those stacks."""
        with self._writer, self.reading() as connection, connection.begin():
            if self._postgres is None:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif owned and self._epoch_of:
                epochs = {stack: self._epoch_of(stack) for stack in owned}
                if not self._postgres.holds(connection, epochs):
                    raise WriteRefusedError(Diagnostic("Another replica has taken the stack over"))
            yield connection

    @contextmanager
    def writing_alone(self) -> Iterator[sql.Connection]:
        """A long transaction, for which replicas that start meanwhile wait."""
        with self.writing() as connection:
            if self._postgres:
                self._postgres.exclude_others(connection)
            yield connection

    def scalar(self, query: sql.Select[_Value]) -> _Value | None:
        """Reads one value."""
        with self.reading() as connection:
            return connection.scalar(query)

    def scalars(self, query: sql.Select[_Value]) -> Sequence[_Value]:
        """Reads one column."""
        with self.reading() as connection:
            return connection.scalars(query).all()

    def write(self, statement: sql.Executable, row: Mapping[str, object] | None = None) -> int:
        """Makes a transaction of one statement, and returns the number of rows that it changed."""
        with self.writing() as connection:
            return connection.execute(statement, row).rowcount

    def upsert(self, table: sql.Table, *replaced: str) -> sql.Insert:
        """An insert that, where the key exists, replaces only the named columns."""
        insert: Any
        if self._postgres is None:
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
        with self.writing_alone() as connection:
            if (layout := self._layout(connection)) != LAYOUT:
                _upgrade(connection, layout)

    def is_set_up(self) -> bool:
        """For a command. It must not migrate, since an older daemon may be using the database."""
        with self.reading() as connection:
            layout = self._layout(connection)
        if layout not in ("", LAYOUT):
            raise error(
                "The database was written by an older reconciler",
                f"{self._where} has schema version {layout}, and this version needs {LAYOUT}. Use "
                "the daemon's version of the command, or upgrade the daemon, which migrates it.",
            )
        return bool(layout)

    def has_stacks(self) -> bool:
        """It can be asked of any layout."""
        with self.reading() as connection:
            if not sql.inspect(connection).has_table(tables.stacks.name):
                return False
            return connection.scalar(sql.select(tables.stacks.c.name).limit(1)) is not None

    def _layout(self, connection: sql.Connection) -> str:
        layout = ""
        if sql.inspect(connection).has_table("alembic_version"):
            layout = connection.scalar(sql.text("SELECT version_num FROM alembic_version"))
        if layout > LAYOUT:
            raise error(
                "The database was written by a newer reconciler",
                f"{self._where} has schema version {layout}, and this version knows {LAYOUT}. Run "
                "the newer version.",
            )
        return layout

    def key(self, name: str, fresh: bytes = b"") -> bytes:
        """Returns a stored key. One that is missing is set to `fresh`, or to random bytes."""
        if stored := self.stored_key(name):
            return bytes(stored)
        with self.writing() as connection:
            row = {"name": name, "value": fresh or secrets.token_bytes(32)}
            connection.execute(self.upsert(tables.keys), row)
            return bytes(connection.execute(_key_named(name)).scalar_one())

    def stored_key(self, name: str) -> bytes | None:
        return self.scalar(_key_named(name))

    def replace_key(self, name: str, value: bytes) -> bool:
        """Stores the value, and returns whether it differs from the one before."""
        keys = tables.keys
        with self.writing() as connection:
            connection.execute(self.upsert(keys), {"name": name, "value": b""})
            differs = (keys.c.name == name) & (keys.c.value != value)
            return bool(
                connection.execute(keys.update().where(differs).values(value=value)).rowcount
            )

    def cut(self) -> None:
        """Closes the sockets, so that calls to a server that does not answer fail."""
        if self._postgres:
            self._postgres.cut()

    def close(self) -> None:
        self._engine.dispose()


def among(column: sql.Column[str], names: Collection[str] | None) -> sql.ColumnElement[bool]:
    """Narrows a query down to a few names. For many names, the caller filters the rows."""
    return sql.true() if names is None or len(names) > _LONGEST_LIST else column.in_(list(names))


def _key_named(name: str) -> sql.Select[bytes]:
    return sql.select(tables.keys.c.value).where(tables.keys.c.name == name)


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver would commit in the middle of a migration.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _upgrade(connection: sql.Connection, layout: str) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", f"{__package__}:migrations")
    released = [step.revision for step in ScriptDirectory.from_config(config).walk_revisions()]
    if layout and layout not in released:
        detail = f"No release has had its layout, {layout}. Run the version that wrote it."
        raise error("The database cannot be upgraded", detail)
    tables.metadata.create_all(connection)
    (command.upgrade if layout else command.stamp)(config, "head")
