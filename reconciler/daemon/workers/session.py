"""One run's exchange with its worker, as the main process sees it."""

from __future__ import annotations

from collections.abc import Callable
from queue import Empty

from msgspec.structs import replace

from reconciler.daemon.views import TimelineEntry
from reconciler.daemon.workers.handle import WorkerLost, WorkerProcess
from reconciler.daemon.workers.messages import (
    Applied,
    Job,
    Planned,
    Progress,
    Report,
    WorkerCommand,
)

_ABORT_SECONDS = 30.0
"""How long an apply that is being ended gets to save what it has done."""
_SHORTEST_EXTENSION_SECONDS = 0.25


class WorkerSession:
    def __init__(self, name: str, worker: WorkerProcess, job: Job) -> None:
        self.name, self.worker = name, worker
        self._inbox = worker.begin(name, job)
        self._last: Report | WorkerLost | None = None
        self._planned = False
        self._applying = False

    def send(self, command: WorkerCommand) -> None:
        self._applying |= command is WorkerCommand.APPLY
        self.worker.send(self.name, command)

    def receive(self, timeout: float | None = None) -> Report | WorkerLost | None:
        """Returns the next report, or None if the time runs out."""
        try:
            while (report := self._inbox.get(timeout=timeout)) is _ABANDONED and self._planned:
                pass  # The plan was quicker, and an apply must never be left to itself.
        except Empty:
            return None
        self._last, self._planned = report, True
        return report

    @property
    def waited(self) -> float:
        """For how many seconds the run has waited for memory for its plugins."""
        return self.worker.budget.waited(self.name)

    def receive_within(self, limit: float) -> Report | WorkerLost | None:
        """Like `receive`, but the time that the run waits for memory does not count."""
        counted = self.waited
        while (report := self.receive(limit)) is None and (waited := self.waited) > counted:
            limit, counted = max(waited - counted, _SHORTEST_EXTENSION_SECONDS), waited
        return report

    def follow_apply(
        self, on_progress: Callable[[list[TimelineEntry]], None], silence: float
    ) -> Report | WorkerLost:
        """Returns the last report. An apply that reports nothing for `silence` seconds is ended."""
        while isinstance(report := self.receive_within(silence), Progress):
            on_progress(report.entries)
        if report is not None:
            return report
        self.send(WorkerCommand.ABORT)
        while isinstance(report := self.receive(_ABORT_SECONDS), Progress):
            on_progress(report.entries)
        why = f"Nothing happened within operation_timeout, {silence:g}s, so the apply was ended."
        if isinstance(report, Applied) and (report.errors or report.interrupted):
            return replace(report, errors=f"{why}\n\n{report.errors}".strip())
        return report or WorkerLost(why, alone=True)

    def abandon_plan(self) -> None:
        """Makes a `receive` that waits for the plan return. Any thread may call it."""
        self._inbox.put(_ABANDONED)

    @property
    def awaits_answer(self) -> bool:
        return isinstance(self._last, Planned) and self._last.awaits and not self._applying

    @property
    def is_planning(self) -> bool:
        return not (self.ended_well or self._applying) and self.worker.alive

    @property
    def ended_well(self) -> bool:
        """Whether the worker has sent its final report of this run."""
        if isinstance(self._last, Planned):
            return not self._last.awaits
        return not isinstance(self._last, Progress | WorkerLost | None)


_ABANDONED = WorkerLost("The plan was cancelled.", alone=False)
