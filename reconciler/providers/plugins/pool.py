"""Plugin processes, kept running between runs.

A run has its processes to itself. It gets a warm one only if the binary, directory, environment,
configuration and the files that those name are all the same. A process that failed, was told to
stop, or has reached its maximum age is ended and never reused. The age bounds how long a
provider's own caches can hide drift.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic
from reconciler.providers.install.packages import Package
from reconciler.providers.named_files import FileStamps
from reconciler.providers.plugins.process import Process

MAX_IDLE_PROCESSES = 16
MAX_IDLE_SECONDS = 300
MAX_AGE_SECONDS = 600


class Launch(NamedTuple):
    """All that a process is started with."""

    package: Package
    directory: Path
    environment: frozenset[tuple[str, str]]


class PluginConfig(NamedTuple):
    """All that a process is configured with."""

    encoded: bytes
    files: FileStamps


class Member(Struct, eq=False):
    launch: Launch
    process: Process
    started: float
    idle_since: float = 0.0
    config: PluginConfig | None = None
    """None until it is claimed for a configuration."""
    warnings: Sequence[Diagnostic] = ()
    """The warnings that configuring it gave, which are repeated in each run."""
    asked_for_schema: bool = False
    wrote: bool = False
    """Has applied a change, so anything that it cached before may be out of date."""
    spent: bool = False
    """Must not be reused. It is ended as soon as it is idle."""


class Pool:
    def __init__(self) -> None:
        self._idle: list[Member] = []
        """Longest idle first."""
        self._lent: set[Member] = set()
        self._lock = Lock()

    def take(self, launch: Launch, wanted: Callable[[Member], bool]) -> Member | None:
        self.end_idle()
        with self._lock:
            for member in reversed(self._idle):
                if member.launch == launch and wanted(member):
                    self._idle.remove(member)
                    self._lent.add(member)
                    return member
        return None

    def retire(self, launch: Launch, outdated: Callable[[Member], bool]) -> None:
        """Keeps the matching idle processes from being reused."""
        with self._lock:
            for member in self._idle:
                if member.launch == launch and outdated(member):
                    member.spent = True

    def start(self, launch: Launch) -> Member:
        process = Process(launch.package, launch.directory, dict(launch.environment))
        member = Member(launch, process, time.monotonic())
        with self._lock:
            self._lent.add(member)
        return member

    def give_back(self, members: Sequence[Member]) -> None:
        with self._lock:
            for member in self._lent.intersection(members):
                self._lent.remove(member)
                member.idle_since = time.monotonic()
                self._idle.append(member)
        self.end_idle()

    def end_idle(self) -> None:
        now = time.monotonic()
        with self._lock:
            usable = [
                member
                for member in self._idle
                if not member.spent
                and member.process.alive
                and now - member.started < MAX_AGE_SECONDS
                and now - member.idle_since < MAX_IDLE_SECONDS
            ]
            kept = usable[-MAX_IDLE_PROCESSES:]
            ended = [member for member in self._idle if member not in kept]
            self._idle = kept
        for member in ended:
            member.process.end()

    def close(self) -> None:
        with self._lock:
            ended = [*self._idle, *self._lent]
            self._idle, self._lent = [], set()
        for member in ended:
            member.process.end()
