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


class LaunchConfig(NamedTuple):
    """All that a process is started with."""

    package: Package
    directory: Path
    environment: frozenset[tuple[str, str]]


class PluginConfig(NamedTuple):
    """All that a process is configured with."""

    encoded: bytes
    files: FileStamps


class PooledProcess(Struct, eq=False):
    launch: LaunchConfig
    process: Process
    started: float
    idle_since: float = 0.0
    config: PluginConfig | None = None
    """None until it is claimed for a configuration."""
    warnings: Sequence[Diagnostic] = ()
    """The warnings that configuring it gave, which are repeated in each run."""
    asked_for_schema: bool = False
    warm: bool = False
    """It was configured for an earlier plan or apply, so its login may have expired."""
    wrote: bool = False
    """Has applied a change, so anything that it cached before may be out of date."""
    retired: bool = False
    """Must not be reused. It is ended as soon as it is idle."""


class PluginPool:
    def __init__(self) -> None:
        self._idle: list[PooledProcess] = []
        """The process that has been idle longest comes first."""
        self._lent: set[PooledProcess] = set()
        self._lock = Lock()

    def take(
        self, launch: LaunchConfig, wanted: Callable[[PooledProcess], bool]
    ) -> PooledProcess | None:
        self.end_idle()
        with self._lock:
            for pooled in reversed(self._idle):
                if pooled.launch == launch and wanted(pooled):
                    self._idle.remove(pooled)
                    self._lent.add(pooled)
                    return pooled
        return None

    def retire(self, launch: LaunchConfig, outdated: Callable[[PooledProcess], bool]) -> None:
        """Keeps the matching idle processes from being reused."""
        with self._lock:
            for pooled in self._idle:
                if pooled.launch == launch and outdated(pooled):
                    pooled.retired = True

    def start(self, launch: LaunchConfig) -> PooledProcess:
        process = Process(launch.package, launch.directory, dict(launch.environment))
        pooled = PooledProcess(launch, process, time.monotonic())
        with self._lock:
            self._lent.add(pooled)
        return pooled

    def give_back(self, processes: Sequence[PooledProcess]) -> None:
        with self._lock:
            for pooled in self._lent.intersection(processes):
                self._lent.remove(pooled)
                pooled.idle_since, pooled.warm = time.monotonic(), pooled.config is not None
                self._idle.append(pooled)
        self.end_idle()

    def end_idle(self) -> None:
        now = time.monotonic()
        with self._lock:
            usable = [
                pooled
                for pooled in self._idle
                if not pooled.retired
                and pooled.process.alive
                and now - pooled.started < MAX_AGE_SECONDS
                and now - pooled.idle_since < MAX_IDLE_SECONDS
            ]
            kept = usable[-MAX_IDLE_PROCESSES:]
            ended = [pooled for pooled in self._idle if pooled not in kept]
            self._idle = kept
        for pooled in ended:
            pooled.process.end()

    def close(self) -> None:
        with self._lock:
            ended = [*self._idle, *self._lent]
            self._idle, self._lent = [], set()
        for pooled in ended:
            pooled.process.end()
