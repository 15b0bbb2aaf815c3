"""The daemon's one face to the web layer. Any thread may call any method; each may block briefly.

Views and commands go through the database, so they do not depend on which process runs a stack.
Commands take the caller's name for the record; checking the caller's role is the web layer's job.
"""

from __future__ import annotations

from hmac import compare_digest
from secrets import token_hex
from typing import TYPE_CHECKING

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
from reconciler.language.diagnostics import suggest
from reconciler.policy.model import Decision

if TYPE_CHECKING:
    from reconciler.daemon.service import Daemon
    from reconciler.daemon.stack_status import StackStatus

MAX_PAGE = 1000
OWNER = Caller("owner", Role.OPERATOR)
"""Whoever has the token from the data directory."""
_URGENCY = {status: rank for rank, status in enumerate(Phase)}


class NotFoundError(Exception):
    """There is no such stack, run or source."""


class RefusedError(Exception):
    """The command does not fit the stack as it is now, and nothing was changed."""


class Control:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def stacks(self) -> list[StackSummary]:
        """Trouble first, then by name."""
        memories = self._daemon.stacks.memories() | self._daemon.fleet.memories()
        summaries = [memory.summary() for memory in memories.values()]
        return sorted(summaries, key=lambda stack: (_URGENCY[stack.status], stack.name))

    def summary(self, name: str) -> StackSummary:
        return self._memory(name).summary()

    def stack(self, name: str) -> StackDetail:
        memory = self._memory(name)
        inventory = self._daemon.stacks.inventory(name)
        return StackDetail(
            summary=memory.summary(),
            plan=self._daemon.stacks.plan(name) if memory.plan_id else None,
            drift=memory.drift,
            resources=inventory.resources,
            outputs=inventory.outputs,
            left_alone=memory.left_alone,
        )

    def sources(self) -> list[SourceView]:
        return [feed.view() for feed in self._daemon.feeds.values()]

    def history(
        self, stack: str | None = None, limit: int = 50, before: str | None = None
    ) -> list[RunSummary]:
        """Newest first. `before` is the id of the last run on the page before."""
        page = self._daemon.runs.page(stack, max(0, min(limit, MAX_PAGE)), before)
        if stack is not None and not page and not before:
            self._memory(stack)
        return page

    def run(self, run_id: str) -> RunDetail:
        runs = self._daemon.runs
        if (summary := runs.summary(run_id)) is None:
            raise NotFoundError(f'There is no run "{run_id}".')
        return RunDetail(summary, runs.plan(run_id), self.timeline(run_id))

    def timeline(self, run_id: str, after: int = 0) -> Timeline:
        if (timeline := self._daemon.runs.timeline(run_id, after)) is None:
            raise NotFoundError(f'There is no run "{run_id}".')
        return timeline

    def approve(self, name: str, plan_id: str, by: str) -> StackSummary:
        self._pending(name, plan_id)
        plan = self._daemon.stacks.plan(name)
        if plan and plan.verdict.decision in (Decision.DENY, Decision.OBSERVE):
            why = plan.verdict.explanation or "The stack's policy is to observe only."
            raise RefusedError(f"No approval gets this plan applied.\n{why}")
        return self._order(name, by, "approved", approved=plan_id, approver=by, rejected="")

    def reject(self, name: str, plan_id: str, by: str) -> StackSummary:
        """That plan is not applied unless someone approves it after all."""
        self._pending(name, plan_id)
        return self._order(name, by, "rejected", rejected=plan_id, rejecter=by, approved="")

    def sync(self, name: str, by: str) -> StackSummary:
        """Returns at once. The source is fetched, and the stack runs with its attempts reset."""
        if self._managed(name).status is Phase.PAUSED:
            raise RefusedError(f'The stack "{name}" is paused. Resume it first.')
        return self._order(name, by, "sync requested", sync=token_hex(8))

    def pause(self, name: str, by: str) -> StackSummary:
        """An apply that is under way starts nothing new."""
        self._managed(name)
        return self._order(name, by, "paused", paused_by=by)

    def resume(self, name: str, by: str, accept: bool = False) -> StackSummary:
        """With `accept`, whatever stopped the stack is taken as it now is.

        For an orphaned stack, that means forgetting it. Its objects and its state stay.
        """
        if accept and (memory := self._memory(name)).status is Phase.ORPHANED:
            self._daemon.forget_orphan(name, by)
            return memory.summary()
        self._managed(name)
        accepted = {"accept": token_hex(8)} if accept else {}
        return self._order(name, by, "resumed", paused_by="", **accepted)

    def webhook_secrets(self) -> dict[str, str]:
        """By source, for those that take webhooks."""
        return self._daemon.setup.webhook_secrets

    def wake(self, source: str) -> None:
        """Asks for a fetch, and returns at once."""
        if (feed := self._daemon.feeds.get(source)) is None:
            raise NotFoundError(f'There is no source "{source}".')
        feed.wake()
        self._daemon.peers.tell(Topic.SOURCE, source)

    def authenticate(self, token: str) -> Caller | None:
        callers = {**self._daemon.setup.tokens, self.token: OWNER}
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
        return self._daemon.setup.settings.public_url

    def metrics(self) -> bytes:
        """In Prometheus's text format, version 0.0.4."""
        return self._daemon.metrics.exposition()

    def healthy(self) -> bool:
        """Whether the scheduler is turning, however the stacks fare."""
        return self._daemon.healthy()

    def ready(self) -> bool:
        """Whether the daemon has started, is not stopping, and has not lost its database."""
        return self._daemon.ready()

    def _memory(self, name: str) -> StackStatus:
        memory = self._daemon.fleet.memory(name)
        if memory is None:
            near = suggest(name, self._daemon.stacks.memories())
            raise NotFoundError(f'There is no stack "{name}".{near}')
        return memory

    def _managed(self, name: str) -> StackStatus:
        memory = self._memory(name)
        if memory.status is Phase.ORPHANED:
            raise RefusedError(f'The stack "{name}" is not in the settings. Add it there first.')
        return memory

    def _pending(self, name: str, plan_id: str) -> None:
        memory = self._managed(name)
        if not memory.plan_id or memory.status is Phase.APPLYING:
            raise RefusedError(f'The stack "{name}" has no pending plan: it is {memory.status}.')
        if plan_id != memory.plan_id:
            raise RefusedError(
                f'"{plan_id}" is not the pending plan of "{name}", which is {memory.plan_id}. '
                "Review that plan first."
            )

    def _order(self, name: str, by: str, what: str, **orders: str) -> StackSummary:
        self._daemon.stacks.put_orders(name, **orders)
        self._daemon.obey(name, what, by)
        return self.summary(name)
