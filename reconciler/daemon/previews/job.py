"""Plans one commit of a preview on a thread of its own, once its author is found to be trusted."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import structlog
from msgspec import Struct

from reconciler.daemon.notifications.forges.base import ForgeClient
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.daemon.previews.model import Preview, PreviewState
from reconciler.daemon.previews.planning.model import PreviewOutcome, StackPreview
from reconciler.daemon.previews.planning.planner import PreviewPlanner
from reconciler.daemon.previews.planning.request import MergedRequest, PreviewRequest
from reconciler.daemon.run.faults import fault_reason
from reconciler.language.diagnostics import DiagnosticError
from reconciler.policy.model import ApprovalRule
from reconciler.sources.base import Author, SourceError

_STACKS_AT_ONCE = 4
_log = structlog.get_logger()


class Outcome(Struct, frozen=True):
    state: PreviewState
    reason: str = ""
    base: str = ""
    """It is empty if nothing was merged."""
    conflicts: tuple[str, ...] = ()
    stacks: tuple[StackPreview, ...] = ()
    rules: dict[str, ApprovalRule] = {}
    authors: tuple[Author, ...] | None = None
    may_pass: bool = False
    """The forge may only be behind or away, so another try is worthwhile."""


class PreviewJob:
    def __init__(
        self,
        request: PreviewRequest,
        preview: Preview,
        is_trusted: bool,
        is_allowed: bool,
        token: str,
    ) -> None:
        self.request, self.head, self.token = request, preview.head, token
        self.is_trusted = is_trusted
        self.outcome: Outcome | None = None
        self.cancelled = threading.Event()
        self._preview, self._is_allowed = preview, is_allowed

    def start(self, planner: PreviewPlanner, forge: ForgeClient, done: Callable[[], None]) -> None:
        def work() -> None:
            try:
                self.outcome = self._distrust(forge) or self._plan(planner)
            except DeliveryError as problem:
                why = f"The forge does not say who has write access: {problem}."
                self.outcome = Outcome(PreviewState.FAILED, why, may_pass=True)
            except DiagnosticError as problem:
                self.outcome = Outcome(PreviewState.FAILED, str(problem), may_pass=True)
            except Exception as fault:
                _log.exception("internal fault in a preview", preview=self.request.id)
                self.outcome = Outcome(PreviewState.FAILED, fault_reason(fault))
            done()

        threading.Thread(target=work, name="preview", daemon=True).start()

    def _distrust(self, forge: ForgeClient) -> Outcome | None:
        """Nothing of a stranger's is even fetched, since that would follow its submodules."""
        if (request := self._preview.request) is None or self.is_trusted or self._is_allowed:
            return None
        if not forge.may_write(request.author, request):
            why = f"{request.author.login or 'Its author'} is not known to have write access."
            return Outcome(PreviewState.WAITING, why)
        if request.fork is not None:
            if (pusher := forge.pusher(request)) is None:
                why = "It comes from a fork, and the forge does not tell who pushed this commit."
                return Outcome(PreviewState.WAITING, why, may_pass=True)
            if pusher.id != request.author.id and not forge.may_write(pusher, request):
                why = f"{pusher.login} pushed this commit, and is not known to have write access."
                return Outcome(PreviewState.WAITING, why)
        self.is_trusted = True
        return None

    def _plan(self, planner: PreviewPlanner) -> Outcome:
        merged = planner.merge(self.request)
        if merged.head != self.head:
            why = f"{self.request.head} is at {merged.head[:12]}, and not at {self.head[:12]}."
            return Outcome(PreviewState.FAILED, why, may_pass=True)
        if merged.conflicts:
            return Outcome(
                PreviewState.CONFLICT, base=self.request.base.id, conflicts=merged.conflicts
            )

        def plan(name: str) -> StackPreview:
            return planner.plan(merged, name, allowed=self._is_allowed, cancelled=self.cancelled)

        wanted = merged.stacks if self._preview.request else self._preview.concerned
        with ThreadPoolExecutor(_STACKS_AT_ONCE, "preview") as threads:
            stacks = tuple(threads.map(plan, sorted(merged.stacks.keys() & wanted)))
        outcomes = {stack.outcome for stack in stacks}
        state = PreviewState.FAILED if outcomes - {PreviewOutcome.PLANNED} else PreviewState.PLANNED
        is_waiting = PreviewOutcome.WAITING in outcomes
        policies = {name: one.definition.spec.policy for name, one in merged.stacks.items()}
        rules = {name: policy.approvals for name, policy in policies.items() if policy.approvals}
        asking = [name for name, rule in rules.items() if rule.not_author]
        return Outcome(
            PreviewState.WAITING if is_waiting else state,
            "\n".join(merged.unmanaged),
            base=self.request.base.id,
            stacks=stacks,
            rules=rules,
            authors=_authors(merged, asking) if asking else None,
        )


def _authors(merged: MergedRequest, stacks: list[str]) -> tuple[Author, ...] | None:
    """An author for one of the stacks cannot approve the preview for any of them."""
    try:
        return tuple(dict.fromkeys(author for stack in stacks for author in merged.authors(stack)))
    except SourceError:
        return None
