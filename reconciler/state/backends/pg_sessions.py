"""Sessions with the database that replicas share.

A process that is frozen or cut off leaves its sessions open, so each one tells the server when to
give up on it. Every statement stands alone, and holds no lock once it has been answered.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from reconciler.state.errors import StorageError, storage_error

Parameters: TypeAlias = Mapping[str, str]
"""Connection parameters for libpq, the password included."""

APPLICATION = "reconciler-replica"
SILENT_SECONDS = 8
"""The server ends a session that holds a lock and says nothing for this long."""
_RESTING_SECONDS = 120
_OLDEST_SERVER = 14
"""The first release of PostgreSQL that has `idle_session_timeout`."""
_CLIENT = {
    # A standby would grant locks too, and they would exclude nobody.
    "target_session_attrs": "read-write",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": f"{SILENT_SECONDS}000",
}
_SERVER = f"""
    SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s';
    SET tcp_user_timeout = '{SILENT_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
"""


def parse_url(url: str) -> dict[str, str]:
    """Parses a database URL. Unlike libpq's, its errors never quote the URL."""
    found = None
    if url.startswith(("postgresql://", "postgres://")):
        with suppress(psycopg.ProgrammingError, UnicodeError):
            found = {keyword: str(value) for keyword, value in conninfo_to_dict(url).items()}
    # With an unescaped @ or /, libpq takes part of the password for one of these, and shows it.
    if (
        found is None
        or "@" in found.get("host", "") + found.get("dbname", "")
        or found.get("port", "").strip("0123456789,")
    ):
        raise ValueError(
            "Give a URL such as postgresql://USER:PASSWORD@HOST:5432/NAME, with parameters that "
            "libpq knows. Write @, / and % in a password as %40, %2F and %25."
        )
    return found


def connect(
    parameters: Parameters, idle_seconds: int = _RESTING_SECONDS
) -> psycopg.Connection[Any]:
    ours = {"application_name": APPLICATION, "client_encoding": "UTF8"}
    chosen: dict[str, Any] = {**_CLIENT, **parameters, **ours}
    connection = psycopg.connect(autocommit=True, **chosen)
    try:
        if (version := connection.info.server_version // 10_000) < _OLDEST_SERVER:
            raise psycopg.NotSupportedError(
                f"It is PostgreSQL {version}, and replicas need {_OLDEST_SERVER} or later"
            )
        connection.execute(f"{_SERVER} SET idle_session_timeout = '{idle_seconds}s'".encode())
    except psycopg.Error:
        connection.close()
        raise
    return connection


def cut(connection: psycopg.Connection[Any]) -> None:
    """Fails a statement that waits for an unresponsive server. Another thread calls this."""
    with (
        suppress(psycopg.Error, OSError),
        socket.socket(fileno=os.dup(connection.fileno())) as line,
    ):
        line.shutdown(socket.SHUT_RDWR)


def _reason(cause: psycopg.Error) -> str:
    """Describes an error without the server's details, which may quote a row."""
    return str(cause).partition("\n")[0]


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as cause:
        raise storage_error("use the database", _reason(cause)) from None


class PgSession:
    """Any method may raise `StorageError`."""

    def __init__(self, parameters: Parameters, idle_seconds: int = _RESTING_SECONDS) -> None:
        with _reporting():
            self._connection = connect(parameters, idle_seconds)
        self._closing = threading.Lock()

    @property
    def ended(self) -> bool:
        return self._connection.closed

    def run(self, statement: str, **values: object) -> list[Any]:
        with _reporting():
            cursor = self._connection.execute(statement.encode(), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def notifications(self, seconds: float) -> Iterator[str]:
        """Yields each notification that arrives within that time."""
        with _reporting():
            for notification in self._connection.notifies(timeout=seconds):
                yield notification.payload

    def cut(self) -> None:
        with self._closing:
            cut(self._connection)

    def close(self) -> None:
        with self._closing:
            self._connection.close()


class PgSessionPool:
    """A few sessions for any number of threads, opened as they are needed."""

    def __init__(self, parameters: Parameters, size: int) -> None:
        self._parameters = parameters
        self._room = threading.Semaphore(size)
        self._idle: list[PgSession] = []
        self._busy: set[PgSession] = set()

    def run(self, statement: str, **values: object) -> list[Any]:
        """Runs a statement, which must be idempotent: it is retried if the session had ended."""
        with self._room:
            while session := self._reused():
                try:
                    return self._run(session, statement, values)
                except StorageError:
                    if not session.ended:
                        raise
            return self._run(PgSession(self._parameters), statement, values)

    def cut(self) -> None:
        for session in [*self._busy.copy(), *self._idle]:
            session.cut()

    def close(self) -> None:
        while session := self._reused():
            session.close()

    def _reused(self) -> PgSession | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _run(self, session: PgSession, statement: str, values: Mapping[str, object]) -> list[Any]:
        self._busy.add(session)
        try:
            return session.run(statement, **values)
        finally:
            self._busy.remove(session)
            if session.ended:
                session.close()
            else:
                self._idle.append(session)
