"""All that the web layer uses of the daemon. Any thread may call it, and may be blocked briefly.

Views and commands go through the database, so they do not depend on which process runs a stack.
Commands take the caller's name for the record; checking the caller's role is the web layer's job.
"""

from __future__ import annotations

from datetime import timedelta
from hmac import compare_digest
from secrets import token_hex
from typing import TYPE_CHECKING

import structlog

from reconciler.daemon.controller.controller import SAVE_LAG
from reconciler.daemon.pauses import ALL_STACKS, Pauses
from reconciler.daemon.peers import Topic
from reconciler.daemon.status import Phase, Role
from reconciler.daemon.views import (
    Caller,
    RunDetail,
    RunSummary,
    SourceView,
    StackDetail,
    StackSummary,
    Timeline,
)
from reconciler.language.diagnostics import DiagnosticError, suggest
from reconciler.policy.model import Decision

if TYPE_CHECKING:
    from reconciler.daemon.service import Daemon
    from reconciler.daemon.stack_status import StackStatus

MAX_PAGE = 1000
OWNER = Caller("owner", Role.OPERATOR)
"""The caller who presents the token from the data directory."""
_URGENCY = {phase: rank for rank, phase in enumerate(Phase)}
_log = structlog.get_logger()


class NotFoundError(Exception):
    """There is no such stack, run or source."""


class RefusedError(Exception):
    """The command does not fit the stack as it is now, and nothing was changed."""


class Control:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._services = daemon, daemon.services

    def stacks(self) -> list[StackSummary]:
        """Lists the stacks that are in trouble first, and otherwise by name."""
        statuses = self._services.stacks.statuses() | self._daemon.snapshot.statuses()
        summaries = [self._summary(status) for status in statuses.values()]
        return sorted(summaries, key=lambda stack: (_URGENCY[stack.status], stack.name))

    def summary(self, name: str) -> StackSummary:
        return self._summary(self._status(name))

    def stack(self, name: str) -> StackDetail:
        status = self._status(name)
        inventory = self._services.stacks.inventory(name)
        return StackDetail(
            summary=self._summary(status),
            plan=self._services.stacks.plan(name) if status.plan.id else None,
            drift=status.drift.objects,
            resources=inventory.resources,
            outputs=inventory.outputs,
            left_alone=status.drift.suspended,
            inputs=status.inputs or (),
        )

    def sources(self) -> list[SourceView]:
        unmanaged = self._daemon.unmanaged_folders
        return [one.view(unmanaged.get(name, ())) for name, one in self._daemon.pollers.items()]

    def history(
        self, stack: str | None = None, limit: int = 50, before: str | None = None
    ) -> list[RunSummary]:
        """Newest first. `before` is the id of the last run on the page before."""
        page = self._services.runs.page(stack, max(0, min(limit, MAX_PAGE)), before)
        if stack is not None and not page and not before:
            self._status(stack)
        return page

    def run(self, run_id: str) -> RunDetail:
        runs = self._services.runs
        if (summary := runs.summary(run_id)) is None:
            raise NotFoundError(f'There is no run "{run_id}".')
        return RunDetail(summary, runs.plan(run_id), self.timeline(run_id))

    def timeline(self, run_id: str, after: int = 0) -> Timeline:
        if (timeline := self._services.runs.timeline(run_id, after)) is None:
            raise NotFoundError(f'There is no run "{run_id}".')
        return timeline

    def approve(self, name: str, plan_id: str, by: str) -> StackSummary:
        self._pending(name, plan_id)
        plan = self._services.stacks.plan(name)
        if plan and plan.verdict.decision in (Decision.DENY, Decision.OBSERVE):
            why = plan.verdict.explanation or "The stack's policy is to observe only."
            raise RefusedError(f"No approval gets this plan applied.\n{why}")
        return self._command(name, by, "approved", approved=plan_id, approver=by, rejected="")

    def reject(self, name: str, plan_id: str, by: str) -> StackSummary:
        """That plan is not applied unless someone approves it after all."""
        self._pending(name, plan_id)
        return self._command(name, by, "rejected", rejected=plan_id, rejecter=by, approved="")

    def sync(self, name: str, by: str) -> StackSummary:
        """Returns at once. The source is fetched, and the stack runs with its attempts reset."""
        if self._managed(name).phase is Phase.PAUSED:
            raise RefusedError(f'The stack "{name}" is paused. Resume it first.')
        return self._command(name, by, "sync requested", sync=token_hex(8), synced_by=by)

    def pause(self, name: str, by: str) -> StackSummary:
        """An apply that is under way starts nothing new."""
        self._managed(name)
        self._services.stacks.pauses.pause_stack(name, by)
        return self._command(name, by, "paused")

    def pause_all(self, by: str) -> list[StackSummary]:
        """It also covers stacks that appear later. Returns those that were not paused before."""
        before = self._services.stacks.pauses.read()
        self._services.stacks.pauses.pause_glob(ALL_STACKS, by)
        _log.info("all stacks paused", by=by)
        return self._changed_since(before)

    def resume_all(self, by: str) -> list[StackSummary]:
        """Lifts `pause_all`, and no other pause. Returns the stacks that are no longer paused."""
        before = self._services.stacks.pauses.read()
        self._services.stacks.put_requests(None, resumed_by=by)
        self._services.stacks.pauses.resume_glob(ALL_STACKS)
        _log.info("pause of all stacks lifted", by=by)
        return self._changed_since(before)

    def resume(self, name: str, by: str, accept: bool = False) -> StackSummary:
        """With `accept`, whatever stopped the stack is taken as it now is.

        For an orphaned stack, that means forgetting it. Its objects and its state stay.
        """
        if accept and (status := self._status(name)).phase is Phase.ORPHANED:
            _log.info("orphan forgotten", stack=name, by=by)
            self._daemon.forget_orphan(name)
            return self._summary(status)
        self._managed(name)
        accepted = {"accept": token_hex(8)} if accept else {}
        self._services.stacks.put_requests(name, resumed_by=by, **accepted)
        self._services.stacks.pauses.resume_stack(name)
        return self._command(name, by, "resumed")

    def rename(self, old: str, new: str, by: str) -> StackSummary:
        """Gives the state, records and history of a stack that is going away to its new name."""
        self._status(old)
        self._status(new)
        try:
            self._daemon.rename(old, new, by)
        except DiagnosticError as problem:
            first = problem.diagnostics[0]
            raise RefusedError(f"{first.summary}.\n{first.detail}") from None
        _log.info("renamed", stack=new, old_name=old, by=by)
        return self.summary(new)

    def webhook_secrets(self) -> dict[str, str]:
        """Gives the secret of each source that takes webhooks."""
        return self._daemon.resolved.webhook_secrets

    def wake(self, source: str) -> None:
        """Asks for a fetch, and returns at once."""
        if (poller := self._daemon.pollers.get(source)) is None:
            raise NotFoundError(f'There is no source "{source}".')
        poller.wake()
        self._services.peers.tell(Topic.SOURCE, source)

    def authenticate(self, token: str) -> Caller | None:
        callers = {**self._daemon.resolved.tokens, self.token: OWNER}
        given = token.encode(errors="replace")
        found = [who for known, who in callers.items() if compare_digest(known.encode(), given)]
        return found[0] if found else None

    @property
    def token(self) -> str:
        """The operator's token from the data directory, for the sign-in link."""
        return self._daemon.token

    @property
    def public_url(self) -> str:
        """Where people reach the pages, if the settings say."""
        return self._daemon.resolved.settings.public_url

    def metrics(self) -> bytes:
        """Gives the metrics in Prometheus's text format, version 0.0.4."""
        return self._services.metrics.exposition()

    def healthy(self) -> bool:
        """Whether the controller and the pollers work, whatever the stacks' statuses are."""
        return self._daemon.healthy()

    def ready(self) -> bool:
        """Whether the daemon has started, is not stopping, and has not lost its database."""
        return self._daemon.ready()

    def _summary(self, status: StackStatus) -> StackSummary:
        is_ours = status.name in self._daemon.snapshot.owned
        return status.summary(self._services.clock.now() - (timedelta() if is_ours else SAVE_LAG))

    def _status(self, name: str) -> StackStatus:
        view = self._daemon.snapshot.owned.get(name)
        status = view.status if view else self._services.stacks.status(name)
        if status is None:
            near = suggest(name, self._services.stacks.statuses())
            raise NotFoundError(f'There is no stack "{name}".{near}')
        return status

    def _managed(self, name: str) -> StackStatus:
        status = self._status(name)
        if status.phase is Phase.ORPHANED:
            raise RefusedError(f'The stack "{name}" is not in the settings. Add it there first.')
        self._services.writes.flush()  # A command needs the stack's row, which may be queued.
        return status

    def _pending(self, name: str, plan_id: str) -> None:
        status = self._managed(name)
        if not status.plan.id or status.phase is Phase.APPLYING:
            raise RefusedError(f'The stack "{name}" has no pending plan: it is {status.phase}.')
        if plan_id != status.plan.id:
            raise RefusedError(
                f'"{plan_id}" is not the pending plan of "{name}", which is {status.plan.id}. '
                "Review that plan first."
            )

    def _changed_since(self, before: Pauses) -> list[StackSummary]:
        self._daemon.follow_pauses()
        now = self._services.stacks.pauses.read()
        stacks = [stack for stack in self.stacks() if stack.status is not Phase.ORPHANED]
        return [s for s in stacks if bool(before.paused_by(s.name)) != bool(now.paused_by(s.name))]

    def _command(self, name: str, by: str, what: str, **requests: str) -> StackSummary:
        if requests:
            self._services.stacks.put_requests(name, **requests)
        _log.info(what, stack=name, by=by)
        self._daemon.follow_command(name)
        return self.summary(name)
