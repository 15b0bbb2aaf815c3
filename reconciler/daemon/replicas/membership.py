"""A replica counts as alive for as long as one of its sessions holds an advisory lock.

The server frees the lock when the process dies, or has said nothing for `SILENT_SECONDS`. The
session does nothing else, so no large answer can keep the server from noticing. Each session has a
new number, so a replica that was once seen dead stays dead, and comes back as another.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress

from reconciler.daemon.lease import BEAT_SECONDS, LIFE_LOCKS, SERVICE_LOCKS, now
from reconciler.state.backends.pg_sessions import SILENT_SECONDS, Parameters, PgSession
from reconciler.state.errors import StorageError

NOBODY = 0
_NUMBERS = 2**31 - 1
_SERVER_PROCESS = "SELECT pg_backend_pid()"


class Membership:
    def __init__(
        self, database: Parameters, serves: bool, on_loss: Callable[[str], None] = lambda _: None
    ) -> None:
        """A member that `serves` takes a share of the stacks. `on_loss` must not block."""
        self._database, self._serves, self._on_loss = database, serves, on_loss
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._number, self._confirmed_at = NOBODY, 0.0
        self._session = self._join()
        self._beating = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._beating.start()
        threading.Thread(target=self._watch, name="heartbeat-watch", daemon=True).start()

    @property
    def number(self) -> int:
        """This replica's number. It is `NOBODY` as soon as the server may have freed the lock."""
        return self._number if now() - self._confirmed_at < SILENT_SECONDS else NOBODY

    def stop_serving(self) -> None:
        self._serves = False
        with suppress(StorageError):
            self._session.run(
                f"SELECT pg_advisory_unlock({SERVICE_LOCKS}, %(number)s::int)", number=self._number
            )

    def close(self) -> None:
        self._closed.set()
        self._session.cut()
        self._beating.join(BEAT_SECONDS)

    def _join(self) -> PgSession:
        session, asked_at = PgSession(self._database, SILENT_SECONDS), now()
        number = secrets.randbelow(_NUMBERS) + 1
        try:
            self._server_process = session.run(_SERVER_PROCESS)
            for kind in (LIFE_LOCKS, SERVICE_LOCKS) if self._serves else (LIFE_LOCKS,):
                session.run(f"SELECT pg_advisory_lock({kind}, %(number)s::int)", number=number)
        except StorageError:
            session.close()
            raise
        with self._lock:
            self._confirmed_at, self._number = asked_at, number
        return session

    def _beat(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            asked_at = now()
            try:
                if self._number == NOBODY:
                    self._session.close()
                    self._session = self._join()
                elif self._session.run(_SERVER_PROCESS) != self._server_process:
                    self._lose("The session has changed. A pooler must be in session mode.")
                elif self.number != NOBODY:
                    self._confirmed_at = asked_at
            except StorageError as failure:
                self._lose(failure.diagnostics[0].detail)
        self._session.close()

    def _watch(self) -> None:
        while not self._closed.wait(BEAT_SECONDS / 4):
            if self._number != NOBODY and self.number == NOBODY:
                self._session.cut()
                self._lose(f"The database has not answered for {SILENT_SECONDS} seconds.")

    def _lose(self, why: str) -> None:
        with self._lock:
            number, self._number = self._number, NOBODY
        if number != NOBODY and not self._closed.is_set():
            self._on_loss(why)
