"""What only PostgreSQL needs: a bounded pool, and the check that keeps a former owner out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import sqlalchemy as sql

from reconciler.daemon.lease import LAYOUT_LOCKS
from reconciler.state.backends import pg_sessions

_SESSIONS = 5
_POOL_TIMEOUT_SECONDS = 10
_STATEMENT_SECONDS = 60
"""For a server that answers but waits, as on a lock. The heartbeat cuts off one that is silent."""
_HELD = sql.text("""
    SELECT count(*) FROM (
        SELECT FROM owners
        JOIN unnest(CAST(:stacks AS text[]), CAST(:epochs AS text[])) AS ours (stack, epoch)
            USING (stack, epoch)
        FOR SHARE OF owners
    ) AS held
""")
_ALONE = f"""
    SET LOCAL idle_in_transaction_session_timeout = '60s';
    SET LOCAL statement_timeout = 0;
    SET LOCAL application_name = 'reconciler-upkeep';
    SELECT pg_advisory_xact_lock({LAYOUT_LOCKS}, 0);
"""


class Postgres:
    def __init__(self, parameters: pg_sessions.Parameters) -> None:
        self._parameters = parameters
        self._connections: WeakSet[Any] = WeakSet()
        # The engine gets no URL, so none of its errors can show one.
        self.engine = sql.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            hide_parameters=True,
            pool_size=_SESSIONS,
            max_overflow=0,
            pool_timeout=_POOL_TIMEOUT_SECONDS,
            pool_pre_ping=True,
            pool_use_lifo=True,
            use_native_hstore=False,
        )

    def holds(self, connection: sql.Connection, epochs: Mapping[str, str]) -> bool:
        """Whether the epochs are current. If so, no takeover happens until the commit."""
        ours = {"stacks": list(epochs), "epochs": list(epochs.values())}
        return bool(connection.scalar(_HELD, ours) == len(epochs))

    def exclude_others(self, connection: sql.Connection) -> None:
        connection.exec_driver_sql(_ALONE)

    def cut(self) -> None:
        for connection in self._connections.copy():
            pg_sessions.cut(connection)

    def _connect(self) -> Any:
        connection = pg_sessions.connect(self._parameters)
        connection.execute(f"SET statement_timeout = '{_STATEMENT_SECONDS}s'".encode())
        connection.autocommit = False
        self._connections.add(connection)
        return connection
