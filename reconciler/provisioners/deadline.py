"""When a provisioner has to stop: at its time limit, or as soon as the run is aborted."""

from __future__ import annotations

from threading import Event
from time import monotonic

from reconciler.language.diagnostics import DiagnosticError, error

POLL_INTERVAL = 0.1
"""Seconds between checks of the abort flag, which cannot be awaited with a descriptor."""


class Deadline:
    def __init__(self, seconds: float, aborted: Event | None = None) -> None:
        self._limit = seconds
        self._end = monotonic() + seconds
        self._aborted = aborted or Event()

    @property
    def passed(self) -> bool:
        return self._aborted.is_set() or monotonic() >= self._end

    def failure(self) -> DiagnosticError:
        if self._aborted.is_set():
            return error("Provisioner interrupted", "The run was aborted before it finished.")
        return error(
            "Provisioner timed out",
            f"It was still running at its time limit of {self._limit:g}s, and was ended. If it "
            "needs longer, raise `provisioner_timeout` in the daemon's settings for this stack.",
        )

    def check(self) -> None:
        if self.passed:
            raise self.failure()

    def sleep(self, seconds: float) -> None:
        self._aborted.wait(min(seconds, self._end - monotonic()))
        self.check()
