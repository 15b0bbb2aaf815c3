"""The main process's end of one worker process."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

from msgspec import Struct

from reconciler.daemon.workers.messages import (
    Heartbeat,
    Job,
    PluginsChanged,
    Report,
    RoomWanted,
    ToWorker,
)
from reconciler.daemon.workers.plugin_budget import PluginBudget

_EXIT_SECONDS = 12.0


class WorkerLost(Struct, frozen=True):
    """Takes the place of a report when the worker has ended, or its plan was given up."""

    why: str
    alone: bool
    """No other run was under way in the worker, so the fault is this stack's."""


class WorkerProcess:
    """Writing has its own thread, so that a worker that has stopped reading blocks no caller."""

    def __init__(
        self, cache_directory: Path, environment: Mapping[str, str], budget: PluginBudget
    ) -> None:
        self.budget = budget
        self.stacks: set[str] = set()
        self.inboxes: dict[str, SimpleQueue[Report | WorkerLost]] = {}
        """A queue of reports for each run that is under way."""
        self.cpu_seconds: dict[str, float] = {}
        self._heard_at: float | None = None
        self.alive = True
        self.crashed = False
        self._closing = False
        ours, theirs = socket.socketpair()
        with theirs:
            program = [sys.executable, "-P", "-m", f"{__package__}.process"]
            self._process = subprocess.Popen(
                [*program, str(theirs.fileno()), str(cache_directory)],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._socket = ours
        self._connection = Connection(os.dup(ours.fileno()))
        self._outbox: SimpleQueue[tuple[str, ToWorker] | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="worker-writer", daemon=True)
        self._reader = threading.Thread(target=self._read, name="worker-reader", daemon=True)
        self._writer.start()
        self._reader.start()

    def begin(self, name: str, job: Job) -> SimpleQueue[Report | WorkerLost]:
        if self._heard_at and not self.inboxes:
            self._heard_at = time.monotonic()
        inbox = self.inboxes[name] = SimpleQueue()
        self.send(name, job)
        if not self.alive:
            inbox.put(WorkerLost(self._exit_reason(), alone=False))
        return inbox

    @property
    def silence(self) -> float:
        """For how long a worker that has started, and has work, has said nothing."""
        return time.monotonic() - self._heard_at if self._heard_at and self.inboxes else 0.0

    def send(self, name: str, message: ToWorker) -> None:
        self._outbox.put((name, message))

    def close(self) -> None:
        """The worker ends whatever still runs, saves, and exits."""
        if self._closing:
            return
        self._closing = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        killer = threading.Timer(_EXIT_SECONDS, self._process.kill)
        killer.daemon = True
        killer.start()

    def join(self) -> None:
        self._reader.join()

    def resident_bytes(self) -> int:
        try:
            pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        except OSError:
            return 0
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outbox.get():
                self._connection.send(message)

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                name, report = self._connection.recv()
                self._heard_at = time.monotonic()
                if isinstance(report, Heartbeat):
                    self.cpu_seconds = report.cpu_seconds
                elif isinstance(report, PluginsChanged):
                    self.budget.report(self, report.plugins)
                elif isinstance(report, RoomWanted):
                    self.budget.ask(self, name, report)
                elif inbox := self.inboxes.get(name):
                    inbox.put(report)
        self._process.wait()
        self.budget.report(self, ())
        self.crashed = not self._closing or self._process.returncode != 0
        self.alive = False
        inboxes = list(self.inboxes.values())
        for inbox in inboxes:
            inbox.put(WorkerLost(self._exit_reason(), alone=len(inboxes) == 1))
        self._outbox.put(None)
        self._writer.join()
        self._connection.close()
        self._socket.close()

    def _exit_reason(self) -> str:
        code = self._process.returncode
        how = f"signal {-code}: {signal.strsignal(-code)}" if code < 0 else f"status {code}"
        return f"The worker process ended with {how}."
