"""Follows one source's pull requests, on a thread of its own.

Each pass compares what is with what should be, and does the difference, so nothing depends on an
event having been heard. Among replicas, only the one that leads the source makes passes.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from datetime import timedelta

import structlog

from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.previews import ApprovedPlan, PreviewTable
from reconciler.daemon.metrics import table
from reconciler.daemon.notifications.forges.model import PullRequest, Repository, RequestState
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.daemon.previews.approvals import PreviewApprovals
from reconciler.daemon.previews.context import SourceContext
from reconciler.daemon.previews.model import Preview, PreviewState
from reconciler.daemon.previews.planning.planner import PreviewPlanner
from reconciler.daemon.previews.publishing import Publisher
from reconciler.daemon.previews.record import Progress, Record
from reconciler.daemon.previews.results import merge_result
from reconciler.daemon.previews.scheduling import PreviewScheduler
from reconciler.daemon.run.request import Services
from reconciler.daemon.stack_status import StackStatus

_PASS_SECONDS = 1.0
_FOLLOWED_AFTER_MERGE = timedelta(days=7)
"""A request that has ended is given up when nothing has changed for so long."""
_UNPLANNED = {"base": "", "reason": "", "conflicts": (), "stacks": (), "concerned": ()}


class RequestWatcher:
    def __init__(
        self,
        context: SourceContext,
        services: Services,
        planner: PreviewPlanner,
        approvals: PreviewApprovals,
    ) -> None:
        self.context = context
        """It is replaced when the settings are read again."""
        self._services, self._planner, self._approvals = services, planner, approvals
        self._source, self._table = context.source, PreviewTable(services.database)
        self._log = structlog.get_logger().bind(source=self._source)
        self._woken, self._is_closed = threading.Event(), False
        self._scheduler = PreviewScheduler(services, planner, self._woken.set)
        self._records: dict[str, Record] = {}
        self._publishers: dict[str, Publisher] = {}
        self._results_from: dict[str, object] = {}
        self._repository: Repository | None = None
        self._poll_at, self._polled_for, self._problem = -math.inf, ("", ""), ""
        services.metrics.count(table.FORGE_ERRORS, self._source, by=0)
        threading.Thread(target=self._work, name=f"previews-{self._source}", daemon=True).start()

    def wake(self, poll: bool) -> None:
        if poll:
            self._poll_at = -math.inf
        self._woken.set()

    def close(self) -> None:
        self._is_closed = True
        self._woken.set()

    def _work(self) -> None:
        while not self._is_closed:
            self._woken.clear()
            try:
                self._pass(self.context)
            except DatabaseError:
                pass  # The daemon reports an outage, and the next pass goes on from here.
            except Exception:
                self._log.exception("cannot follow the pull requests")
                self._woken.wait(self.context.settings.poll)
            self._woken.wait(_PASS_SECONDS)
        for name in self._records:
            self._scheduler.end(name)

    def _pass(self, context: SourceContext) -> None:
        if (base := context.poller.revision) and self._leads():
            self._lead(context, base.id)
        else:  # What is known here would go out of date while another replica leads.
            for name in list(self._records):
                self._forget(name)
            self._poll_at, self._repository = -math.inf, None
        # A request that has ended may still be followed, but needs nothing on disk.
        needed = {name for name, one in self._records.items() if one.preview.state.is_open}
        for name in set(self._planner.kept(context.poller)) - needed:
            if self._scheduler.end(name):
                self._planner.remove(context.poller, name)
        self._services.metrics.set(table.OPEN_PREVIEWS, self._source, len(needed))

    def _lead(self, context: SourceContext, base: str) -> None:
        self._load(context)
        # The base moves when a request is merged, and that request must not be planned again.
        seen = base, context.repository
        if self._services.clock.monotonic() >= self._poll_at or seen != self._polled_for:
            self._poll_at = self._services.clock.monotonic() + context.settings.poll
            self._polled_for = seen
            self._poll(context)
        names = {name for record in self._records.values() for name in record.preview.concerned}
        statuses = self._services.stacks.statuses(names) if names else {}
        approved = self._approvals.plans.find(source=self._source) if self._records else []
        for name, record in sorted(self._records.items(), key=lambda one: one[1].preview.updated):
            if self._leads():
                self._follow(record, context, statuses, [one for one in approved if one.id == name])

    def _leads(self) -> bool:
        return not self._is_closed and self._services.peers.leads(f"previews {self._source}")

    def _load(self, context: SourceContext) -> None:
        for name, asked in self._table.active(self._source).items():
            if record := self._record(name):
                record.asked = asked
        for name, record in list(self._records.items()):
            is_elsewhere = record.progress.repository not in ("", context.repository)
            if is_elsewhere and self._forget(name):
                self._approvals.withdraw(self._approvals.plans.find(source=self._source, id=name))
                self._table.delete(self._source, name)

    def _record(self, name: str) -> Record | None:
        if name not in self._records and (row := self._table.read(self._source, name)):
            self._records[name] = Record.of(row)
        return self._records.get(name)

    def _poll(self, context: SourceContext) -> None:
        try:
            self._repository = repository = context.forge.repository()
            branch = context.branch(repository.default_branch)
            found = {str(one.number): one for one in context.forge.open_requests(branch)}
            for request in found.values():
                self._take_open(request, context)
            approved = {one.id for one in self._approvals.plans.find(source=self._source)}
            for name, record in self._records.items():
                if record.preview.request and record.preview.state.is_open:
                    number = int(name)
                    latest = found.get(name) or context.forge.request(number)
                    if latest and name in approved:
                        self._approvals.withdraw_if_reopened(context.forge, self._source, number)
                    if name not in found:
                        self._take_missing(record, latest, branch)
            self._problem = ""
        except DeliveryError as problem:
            self._services.metrics.count(table.FORGE_ERRORS, self._source)
            if str(problem) != self._problem:
                self._log.error("cannot list the pull requests", detail=str(problem))
            self._problem = str(problem)

    def _take_open(self, request: PullRequest, context: SourceContext) -> None:
        name, now = str(request.number), self._services.clock.now()
        record = self._record(name)
        if record is None or record.progress.repository != context.repository:
            preview = Preview(source=self._source, id=name, updated=now, head=request.head)
            record = self._records[name] = Record(preview, Progress(repository=context.repository))
        if record.preview.state is PreviewState.MERGED:
            return  # The list is out of date.
        if record.preview.state is PreviewState.CLOSED:
            self._approvals.withdraw(self._approvals.plans.find(source=self._source, id=name))
        if record.preview.head != request.head or not record.preview.state.is_open:
            record.change(now, state=PreviewState.PLANNING, head=request.head, **_UNPLANNED)
            self._scheduler.end(name)
        record.change(now, request=request)

    def _take_missing(self, record: Record, request: PullRequest | None, branch: str) -> None:
        """A request can also be missing from a list whose pages shifted while they were read."""
        now = self._services.clock.now()
        if request is None or request.base != branch or request.state is RequestState.CLOSED:
            record.change(now, state=PreviewState.CLOSED)
        elif request.state is RequestState.MERGED and request.merge_commit:
            record.change(now, state=PreviewState.MERGED, request=request)

    def _follow(
        self,
        record: Record,
        context: SourceContext,
        statuses: Mapping[str, StackStatus],
        approved: list[ApprovedPlan],
    ) -> None:
        request, state = record.preview.request, record.preview.state
        if state.is_open:
            self._scheduler.advance(record, context, statuses)
            is_over = request is None and record.answered == record.asked
        else:
            record.answered = record.asked
            is_over = state is PreviewState.CLOSED or self._follow_merge(record, context, statuses)
        if is_over:
            self._approvals.withdraw(approved)
        record.save(self._table)  # Whoever reads the comment can then open its page.
        is_published = request is None or self._publish(record, context, approved)
        is_stale = self._services.clock.now() - record.preview.updated > _FOLLOWED_AFTER_MERGE
        if (is_over and is_published) or (is_stale and not state.is_open):
            self._approvals.withdraw(approved)
            record.is_active = not self._forget(record.preview.id)
        record.save(self._table)

    def _follow_merge(
        self, record: Record, context: SourceContext, statuses: Mapping[str, StackStatus]
    ) -> bool:
        """Returns whether each stack that it concerns has been in sync since."""
        preview, source, history = record.preview, context.poller.source, self._services.runs
        assert preview.request
        known = [statuses.get(stack) for stack in preview.concerned]
        if self._results_from.get(preview.id) != (inputs := (known, context.poller.revision)):
            for status in filter(None, known):
                self._approvals.carry_to_held(preview.request, status, source)
            final = {result.stack: result for result in preview.results if result.is_final}
            results = [
                final.get(stack) or merge_result(preview, stack, status, source, history)
                for stack, status in zip(preview.concerned, known, strict=True)
            ]
            record.change(self._services.clock.now(), results=tuple(results))
            self._results_from[preview.id] = inputs
        return all(result.is_final for result in record.preview.results)

    def _publish(
        self, record: Record, context: SourceContext, approved: list[ApprovedPlan]
    ) -> bool:
        """Nothing is said until it is known who can read it."""
        name = record.preview.id
        detail = self._approvals.detail(record, approved, context.resolved.operators)
        if name not in self._publishers:
            self._publishers[name] = Publisher(self._services, record)
        known = self._repository
        return known is not None and self._publishers[name].publish(
            detail, context, known.is_private
        )

    def _forget(self, name: str) -> bool:
        """Returns False if its plan has yet to end."""
        if not self._scheduler.end(name):
            return False
        for kept in (self._records, self._publishers, self._results_from):
            kept.pop(name, None)
        return True
