"""The `pg` backend's connection, which gives up on a server that has stopped answering.

TCP's keepalives notice a host that is gone, but not a frozen server or proxy, whose kernel goes on
acknowledging. Nor can a frozen server enforce its own `statement_timeout`.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

import psycopg

from reconciler.state.backends.pg_settings import PgConnectionSettings

_PROBE_SECONDS = 2.0


class PgConnection(psycopg.Connection[Any]):
    silence_limit: float

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """psycopg waits for every answer here."""
        try:
            return super().wait(self._until_silent(gen), *arguments, **options)
        except TimeoutError:
            self.close()
            why = f"The server did not answer for {self.silence_limit:g} seconds"
            raise psycopg.OperationalError(why) from None

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The steps are resumed many times a second, with whatever the socket is ready for."""
        heard_at, ready = time.monotonic(), None
        try:
            while time.monotonic() - heard_at < self.silence_limit:
                if ready := (yield steps.send(ready)):
                    heard_at = time.monotonic()
        except StopIteration as end:
            return end.value
        raise TimeoutError


def connect(settings: PgConnectionSettings, timeout: float) -> PgConnection:
    parameters: dict[str, Any] = settings.parameters
    connection = PgConnection.connect(autocommit=True, prepare_threshold=None, **parameters)
    connection.silence_limit = timeout
    try:
        # PgBouncer refuses most of these as parameters of the connection.
        for setting in settings.session.items():
            connection.execute("SELECT set_config(%s, %s, false)", setting)
    except psycopg.Error:
        connection.close()
        raise
    return connection


def shares_sessions(connection: PgConnection, settings: PgConnectionSettings) -> bool:
    """Whether a pooler in transaction mode is seen to lend our session to a second client.

    Both would then hold the lock. A pooler gives itself away by a process id of its own invention.
    """
    if _process_id(connection) == connection.info.backend_pid:
        return False
    # In session mode, a pool that is full keeps the second client waiting.
    with suppress(psycopg.Error), closing(connect(settings, _PROBE_SECONDS)) as second:
        return any(_process_id(connection) == _process_id(second) for _ in range(3))
    return False


def _process_id(connection: PgConnection) -> int:
    return int(connection.execute("SELECT pg_backend_pid()").fetchall()[0][0])
