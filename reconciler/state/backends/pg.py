"""State in a row of PostgreSQL, under an advisory lock on the row's id, as Terraform keeps it.

The lock belongs to a connection, and every write goes through that connection, so a writer that
has lost the one cannot do the other. Records have a table of their own, since each row of the
states' table is a workspace.

Before a workspace has a row, Terraform locks a key that the whole table shares. We hold that key
only while adding a placeholder, so that a first apply does not shut out every other workspace.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from msgspec import json
from psycopg import errors, sql

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.state.backends.base import (
    ABSENT,
    DEFAULT_WORKSPACE,
    Backend,
    Blob,
    Part,
    check_size,
)
from reconciler.state.backends.pg_connection import PgConnection, connect, shares_sessions
from reconciler.state.backends.pg_settings import (
    RECORDS_SUFFIX,
    connection_settings,
    read_settings,
)
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.errors import AccessDeniedError, LockedError, lost_lock, storage_error
from reconciler.state.locks import LockInfo, random_id
from reconciler.system.limits import MAX_STATE_BYTES

_PLACEHOLDER = '{"reconciler_placeholder":true,'
"""The start of a placeholder, which Terraform reads as an empty state and we as no state."""
_TERRAFORM_CREATION_KEY = -1
_RECORDS_TABLE = "CREATE TABLE IF NOT EXISTS {records} (name text PRIMARY KEY, data text NOT NULL)"
_HOLDERS = """
    SELECT pid, application_name, usename, host(client_addr), backend_start
    FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (classid::bigint << 32 | objid::bigint) = ANY($1::bigint[])
"""


class PostgresBackend(Backend):
    def __init__(self, request: BackendRequest) -> None:
        self._settings = settings = read_settings(request)
        self._connect_with, self._timeout = connection_settings(settings, request), request.timeout
        found = self._connect_with.parameters
        schema, table = settings.schema_name, settings.table_name
        database = found.get("dbname") or found.get("user", "")
        self.workspace = request.workspace
        self.location = f"postgresql://{found['host']}:{found['port']}/{database} {schema}.{table}"
        self.identity = f"{self.location} (workspace {self.workspace})"
        self._names = {
            "schema": sql.Identifier(schema),
            "index": sql.Identifier(settings.index_name),
            "state": sql.Identifier(schema, table),
            "records": sql.Identifier(schema, table + RECORDS_SUFFIX),
        }
        self._creation_keys = [_TERRAFORM_CREATION_KEY, -_fnv1(f"{schema}\0{table}".encode())]
        self._connection: PgConnection | None = None
        self._locked = False

    @contextmanager
    def _storage_errors(self, what: str) -> Iterator[PgConnection]:
        try:
            if self._connection is None:
                self._connection = connect(self._connect_with, self._timeout)
            yield self._connection
        except psycopg.Error as cause:
            # The server's details may quote the row.
            reason = cause.diag.message_primary or str(cause).partition("\n")[0]
            if self._locked and self._connection is not None and self._connection.closed:
                raise lost_lock(self.identity, f"the connection ended ({reason})") from None
            self.release_idle()
            raise storage_error(f"{what} {self.identity}", reason) from None

    def _run(self, text: str, *values: Any, part: Part = Part.STATE) -> list[Any]:
        assert self._connection is not None
        query = sql.SQL(text).format(table=self._names[part], **self._names)
        cursor = psycopg.RawCursor(self._connection).execute(query, values)
        return cursor.fetchall() if cursor.description else []

    def _find(self, text: str, *values: Any, part: Part = Part.STATE) -> list[Any]:
        try:
            return self._run(text, *values, part=part)
        except errors.UndefinedTable:
            return []

    def workspaces(self) -> list[str]:
        with self._storage_errors("list the workspaces of"):
            names = {name for (name,) in self._find("SELECT name FROM {state}")}
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE, None})]

    def read(self, part: Part, known: str | None) -> Blob | None:
        """The tag is the transaction that wrote the row, so an unchanged row is not even sent."""
        query = """
            SELECT xmin::text, octet_length(data),
                   CASE WHEN xmin::text <> $1 AND octet_length(data) <= $2 THEN data END
            FROM {table} WHERE name = $3
        """
        with self._storage_errors("read"):
            rows = self._find(query, known or ABSENT, MAX_STATE_BYTES, self.workspace, part=part)
        tag, size, text = rows[0] if rows else (ABSENT, 0, "")
        check_size(size or 0, self.identity)
        if tag == known:
            return None
        return Blob(b"" if not text or text.startswith(_PLACEHOLDER) else text.encode(), tag)

    def lock(self, info: LockInfo) -> None:
        taken = False
        with self._storage_errors("lock") as connection:
            if shares_sessions(connection, self._connect_with):
                raise error(
                    "The connection pooler cannot keep a lock",
                    f"It gives one session of {self.location} to several clients. Put it in "
                    "session mode, or connect to the server itself.",
                )
            # Terraform stores no holder here. The name of the session is where people can look.
            self._run("SELECT set_config('application_name', $1, false)", f"{info.info} {info.who}")
            with suppress(errors.LockNotAvailable), connection.transaction():
                self._wait_for(self._creation_keys, "1s")
                taken = self._run("SELECT pg_try_advisory_lock($1::bigint)", self._row_id())[0][0]
        self._locked = taken
        if not taken:
            raise LockedError(self.identity, self.holder())

    def _row_id(self) -> int:
        self._create_tables()
        rows = self._run("SELECT id FROM {state} WHERE name = $1", self.workspace)
        if not rows:
            empty = {"version": 4, "serial": 0, "lineage": random_id(), "resources": []}
            data = _PLACEHOLDER + json.encode(empty).decode()[1:]
            insert = "INSERT INTO {state} (name, data) VALUES ($1, $2) RETURNING id"
            rows = self._run(insert, self.workspace, data)
        return int(rows[0][0])

    def _exists(self, part: Part) -> bool:
        name = self._names[part].as_string()
        return bool(self._run("SELECT to_regclass($1) IS NOT NULL", name)[0][0])

    def _create_tables(self) -> None:
        """Creates only what is missing, since even `IF NOT EXISTS` needs the right to create."""
        settings = self._settings
        if settings.skip_table_creation or self._exists(Part.STATE):
            return
        schemas = self._run("SELECT 1 FROM pg_namespace WHERE nspname = $1", settings.schema_name)
        if not (schemas or settings.skip_schema_creation):
            self._run("CREATE SCHEMA {schema}")
        self._run("CREATE SEQUENCE IF NOT EXISTS public.global_states_id_seq AS bigint")
        self._run(
            "CREATE TABLE {state} (id bigint NOT NULL PRIMARY KEY"
            " DEFAULT nextval('public.global_states_id_seq'), name text UNIQUE, data text)"
        )
        if not settings.skip_index_creation:
            self._run("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {state} (name)")

    def holder(self) -> LockInfo | None:
        with self._storage_errors("read the lock of"):
            rows = self._run(_HOLDERS, self._row_keys())
            rows = rows or self._run(_HOLDERS, self._creation_keys)
        if not rows:
            return None
        process, application, user, address, since = rows[0]
        words = (application or "").split(" ", 2)
        ours = words[0] == "reconciler" and len(words) == 3
        return LockInfo(
            id=str(process),
            info=" ".join(words[:2]) if ours else application or "",
            who=words[2] if ours else f"{user}@{address or 'the database server'}",
            created=since.isoformat(timespec="seconds") if since else "",
        )

    def check_lock(self) -> None:
        if not self._locked:
            raise lost_lock(self.identity, "it was released")
        with self._storage_errors("reach"):
            ours = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
            if not self._run(ours):
                raise lost_lock(self.identity, "a connection pooler changed the session")

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        with self._storage_errors("write"):
            if replaces == ABSENT:
                self._create_records_table(part)
                query = "INSERT INTO {table} (data, name) VALUES ($1, $2) ON CONFLICT DO NOTHING"
            else:
                query = "UPDATE {table} SET data = $1 WHERE name = $2 AND xmin::text = $3"
            values = [data.decode(), self.workspace, *filter(None, [replaces])]
            rows = self._run(f"{query} RETURNING xmin::text", *values, part=part)
        if not rows:
            raise lost_lock(self.identity, "someone wrote to it without taking the lock")
        return str(rows[0][0])

    def _create_records_table(self, part: Part) -> None:
        if part is Part.STATE or self._exists(part):
            return
        why = '"skip_table_creation" is set'
        if not self._settings.skip_table_creation:
            try:
                # Another workspace may be creating it at this moment.
                with suppress(
                    errors.UniqueViolation, errors.DuplicateTable, errors.DuplicateObject
                ):
                    self._run(_RECORDS_TABLE)
                return
            except errors.InsufficientPrivilege:
                why = "this role may not create one"
        statement = _RECORDS_TABLE.format(records=self._names[part].as_string())
        why = f"The records need a table of their own, and {why}. Create it with: {statement}"
        raise storage_error(f"store the records of {self.identity}", why, AccessDeniedError)

    def unlock(self) -> None:
        if self._locked:
            with suppress(DiagnosticError), self._storage_errors("unlock"):
                # Closing would do, but the server may take a moment to notice.
                self._run("SELECT pg_advisory_unlock_all()")
        self._locked = False
        self.release_idle()

    def reclaim(self, dead: LockInfo) -> None:
        """Ends the dead run's connection, which a frozen or unreachable host leaves open."""
        with self._storage_errors("unlock") as connection:
            self._run(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE pid = $1 AND starts_with(coalesce(application_name, ''), $2)",
                int(dead.id),
                dead.info,
            )
            keys = self._row_keys()
            with suppress(errors.LockNotAvailable), connection.transaction():
                self._wait_for(keys, "5s")

    def _row_keys(self) -> list[int]:
        rows = self._find("SELECT id FROM {state} WHERE name = $1", self.workspace)
        return [key for (key,) in rows]

    def _wait_for(self, keys: list[int], timeout: str) -> None:
        """Waits for these advisory locks, and holds them until the transaction ends."""
        self._run("SELECT set_config('lock_timeout', $1, true)", timeout)
        for key in keys:
            self._run("SELECT pg_advisory_xact_lock($1::bigint)", key)

    def release_idle(self) -> None:
        """Closes the connection if no lock needs it, as hundreds of stacks may share a server."""
        if not self._locked and self._connection is not None:
            self._connection.close()
            self._connection = None


def _fnv1(data: bytes) -> int:
    value = 0x811C9DC5
    for byte in data:
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return value
