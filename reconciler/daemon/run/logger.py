"""A run in the log: what changed, why, and what came of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import structlog
from structlog.typing import FilteringBoundLogger

from reconciler.daemon.status import Phase, RunOutcome
from reconciler.daemon.views import DriftView, RunSummary, TimelineEntry
from reconciler.daemon.workers.messages import Planned
from reconciler.engine.events import Outcome

_MAX_LINES = 50
"""Of one kind in one run. The history has them all."""
_SLOW_SECONDS = 1.0


class RunLogger:
    def __init__(self, run: RunSummary) -> None:
        self._run = run

    def drifted(self, drift: Sequence[DriftView]) -> None:
        for found in drift[:_MAX_LINES]:
            attributes = ", ".join(found.attributes)
            self._log.warning(
                "drift", address=found.address, kind=found.kind, attributes=attributes
            )
        if len(drift) > _MAX_LINES:
            self._log.warning("more drift", objects=len(drift) - _MAX_LINES)

    def warned(self, warnings: Sequence[str]) -> None:
        for text in warnings:
            self._log.warning("warning", detail=text.removeprefix("Warning: "))

    def throttled(self, providers: Sequence[str]) -> None:
        self._log.warning("throttled, so drift checks slow down", providers=", ".join(providers))

    def create_accepted(self, address: str) -> None:
        self._log.warning("forgetting an interrupted create", address=address)

    def planned(self, planned: Planned) -> None:
        lines = [f"{step.headline} (cause: {step.cause})" for step in planned.steps[:_MAX_LINES]]
        if len(planned.steps) > _MAX_LINES:
            lines.append(f"and {len(planned.steps) - _MAX_LINES} more")
        self._log.info(
            "planned",
            trigger=self._run.trigger.value,
            changes=planned.summary,
            plan=planned.verdict and planned.verdict.plan_id,
            detail="\n".join(lines) or "No object changes.",
        )

    def noted(self, notes: Sequence[str]) -> None:
        for text in notes:
            self._log.warning("note", detail=text)

    def applying(self, run: RunSummary, attempt: int) -> None:
        self._log.info(
            "applying",
            approver=run.approver,
            released_by="; ".join(run.released_by) or None,
            attempt=attempt if attempt > 1 else None,
        )

    def happened(self, entry: TimelineEntry) -> None:
        if entry.kind == "output":
            self._log.info("output", address=entry.address, provisioner=entry.step, line=entry.text)
        elif entry.when and entry.outcome:
            log = self._log.bind(address=entry.address, provisioner=entry.step, when=entry.when)
            if entry.outcome == Outcome.SUCCESS:
                log.info("provisioner succeeded", seconds=entry.seconds)
            elif entry.outcome == Outcome.FAILURE:
                log.error("provisioner failed", seconds=entry.seconds, detail=entry.text)
            else:
                log.warning("provisioner skipped", detail=entry.text)
        elif entry.outcome == Outcome.FAILURE:
            self._log.error(f"{entry.step} failed", address=entry.address, seconds=entry.seconds)
        elif entry.seconds > _SLOW_SECONDS:
            self._log.info(f"{entry.step} done", address=entry.address, seconds=entry.seconds)

    def fault(self) -> None:
        self._log.exception("internal fault")

    def ended(self, run: RunSummary, seconds: float, retry_in: float | None) -> None:
        log = self._log.bind(trigger=run.trigger.value, seconds=round(seconds, 3))
        if run.outcome is RunOutcome.APPLIED:
            log.info("applied", changes=run.summary, status=run.status.value, detail=run.reason)
        elif run.status is Phase.SYNCED:
            log.info("in sync")
        else:
            say = log.error if run.status in (Phase.FAILED, Phase.STALLED) else log.warning
            next_try = retry_in and f"{retry_in:.1f}s"
            say(run.status.value, plan=run.plan_id, next_try_in=next_try, detail=run.reason)

    @cached_property
    def _log(self) -> FilteringBoundLogger:
        run = self._run
        revision = run.revision and run.revision.id
        log: FilteringBoundLogger = structlog.get_logger()
        return log.bind(stack=run.stack, revision=revision, run=run.id)
