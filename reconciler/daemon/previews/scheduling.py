"""Keeps each open preview planned from the newest commits, settings and states."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping

import structlog
from msgspec import Struct

from reconciler.daemon.database.previews import PreviewTable
from reconciler.daemon.metrics import table
from reconciler.daemon.previews.context import SourceContext
from reconciler.daemon.previews.job import Outcome, PreviewJob
from reconciler.daemon.previews.model import PreviewState
from reconciler.daemon.previews.planning.planner import PreviewPlanner
from reconciler.daemon.previews.planning.request import PreviewRequest
from reconciler.daemon.previews.record import Record
from reconciler.daemon.run.request import Services
from reconciler.daemon.settings.model import PreviewCredentials
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase

_MOST_JOBS = 4
_MOST_REFRESHES = 2
"""A base that moves has all requests planned again, and those leave room for new commits."""
_QUIET_TRIES = 4
"""A forge updates a request's ref and its list of pushes a moment after the request itself."""
_FIRST_DELAY, _LONGEST_DELAY = 0.5, 600.0
_log = structlog.get_logger()


class _Started(Struct, frozen=True):
    job: PreviewJob
    context: SourceContext
    at: float


class PreviewScheduler:
    """Only the thread of the source's watcher uses it."""

    def __init__(self, services: Services, planner: PreviewPlanner, wake: Callable[[], None]):
        self._services, self._planner, self._wake = services, planner, wake
        self._jobs: dict[str, _Started] = {}
        self._tries: Counter[str] = Counter()
        self._retry_at: dict[str, float] = {}

    def advance(
        self, record: Record, context: SourceContext, statuses: Mapping[str, StackStatus]
    ) -> None:
        """Takes in a plan that has ended, and starts one if the last is out of date."""
        preview = record.preview
        if started := self._jobs.get(preview.id):
            if (started.job.head, started.job.token) != (preview.head, record.asked):
                started.job.cancelled.set()
            if started.job.outcome is None:
                return
            del self._jobs[preview.id]
            if not started.job.cancelled.is_set():
                self._finish(record, started, started.job.outcome)
        if self._is_due(record, context, statuses):
            self._start(record, context)

    def end(self, name: str) -> bool:
        """Cancels a preview's plan, and returns whether that has ended."""
        self._tries.pop(name, None)
        self._retry_at.pop(name, None)
        if started := self._jobs.get(name):
            started.job.cancelled.set()
            if started.job.outcome is None:
                return False
            del self._jobs[name]
        return True

    def _is_due(
        self, record: Record, context: SourceContext, statuses: Mapping[str, StackStatus]
    ) -> bool:
        preview, base = record.preview, context.poller.revision
        if base is None or not preview.head or len(self._jobs) >= _MOST_JOBS:
            return False
        if (retry_at := self._retry_at.get(preview.id)) is not None:
            if self._services.clock.monotonic() >= retry_at:
                return True
            if preview.state is PreviewState.PLANNING:
                return False
        if record.asked != record.answered or preview.state is PreviewState.PLANNING:
            return True
        is_applying = any(
            statuses[name].phase is Phase.APPLYING for name in preview.concerned if name in statuses
        )
        # A stranger's request has not been merged with the base, so it costs nothing as that moves.
        if (
            not (preview.request and preview.base)
            or is_applying
            or len(self._jobs) >= _MOST_REFRESHES
        ):
            return False
        return record.progress.planned_from != _inputs(record, base.id, context, statuses)

    def _start(self, record: Record, context: SourceContext) -> None:
        preview, services = record.preview, self._services
        assert context.poller.revision
        request = PreviewRequest(
            id=preview.id,
            resolved=context.resolved,
            poller=context.poller,
            base=context.poller.revision,
            head=preview.request.head_ref if preview.request else preview.head,
            statuses=services.stacks.statuses(),
            stack_credentials=context.settings.credentials is PreviewCredentials.STACK,
        )
        is_allowed = PreviewTable(services.database).is_allowed(preview.source, preview.head)
        is_trusted = record.progress.trusted == preview.head
        job = PreviewJob(request, preview, is_trusted, is_allowed, record.asked)
        self._retry_at.pop(preview.id, None)
        self._jobs[preview.id] = _Started(job, context, services.clock.monotonic())
        job.start(self._planner, context.forge, self._wake)

    def _finish(self, record: Record, started: _Started, outcome: Outcome) -> None:
        job, name, clock = started.job, record.preview.id, self._services.clock
        if job.is_trusted:
            record.note(trusted=job.head)
        self._tries[name] = tries = self._tries[name] + 1 if outcome.may_pass else 0
        if tries and record.preview.request:
            delay = min(_FIRST_DELAY * 2 ** min(tries - 1, 20), _LONGEST_DELAY)
            self._retry_at[name] = clock.monotonic() + delay
            if tries <= _QUIET_TRIES and record.preview.state is PreviewState.PLANNING:
                return
        base, source = outcome.base, record.preview.source
        record.change(
            clock.now(),
            state=outcome.state,
            base=base,
            reason=outcome.reason,
            conflicts=outcome.conflicts,
            stacks=outcome.stacks,
            # Once merged, a request concerns nothing, and the forge may be late to tell of that.
            concerned=tuple(
                sorted({*record.preview.concerned, *(s.stack for s in outcome.stacks)})
            ),
        )
        record.answered = job.token
        inputs = _inputs(record, base, started.context, job.request.statuses)
        record.note(planned_from=inputs, rules=outcome.rules, authors=outcome.authors)
        seconds = clock.monotonic() - started.at
        self._services.metrics.count(table.PREVIEWS, source, outcome.state)
        self._services.metrics.observe(table.PREVIEW_DURATION, seconds)
        about = {"commit": job.head, "state": outcome.state.value, "detail": outcome.reason or None}
        _log.info("previewed", source=source, preview=name, seconds=round(seconds, 3), **about)


def _inputs(
    record: Record, base: str, context: SourceContext, statuses: Mapping[str, StackStatus]
) -> str:
    states = [statuses[name].state for name in record.preview.concerned if name in statuses]
    serials = [(state.lineage, state.serial) for state in states]
    inputs = record.preview.head, base, context.settings_digest, serials
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]
