"""The views of stacks and sources, and the commands `sync` and `rename`."""

from __future__ import annotations

from secrets import token_hex

from reconciler.daemon.control.base import ControlBase, Scope
from reconciler.daemon.control.errors import RefusedError
from reconciler.daemon.control.operations import OperationCommands
from reconciler.daemon.stack_status import StackStatus, commit_views
from reconciler.daemon.status import Phase, Stall
from reconciler.daemon.views import (
    Inventory,
    ObjectDetail,
    PlanView,
    RevisionView,
    SettingsView,
    SourceView,
    StackDetail,
    StackDrift,
    StackSummary,
)
from reconciler.language.diagnostics import DiagnosticError

_STATE_UNKNOWN = (Stall.STATE_VANISHED, Stall.STATE_DIFFERS)
_URGENCY = {phase: rank for rank, phase in enumerate(Phase)}


class StackViews(ControlBase):
    def stacks(self) -> list[StackSummary]:
        """Lists the stacks that are in trouble first, and otherwise by name."""
        summaries = self._summaries(self._statuses().values())
        return sorted(summaries, key=lambda stack: (_URGENCY[stack.status], stack.name))

    def stack(self, name: str) -> StackDetail:
        status, stacks = self._status(name), self._services.stacks
        is_unknown = status.stall in _STATE_UNKNOWN
        inventory = Inventory() if is_unknown else stacks.inventory(name)
        definition = self._daemon.snapshot.graph.definitions.get(name)
        waiting = self._waiting_commits(status)
        return StackDetail(
            summary=self._summary(status),
            plan=self._shown_plan(stacks.plan(name)) if status.plan.id else None,
            drift=() if is_unknown else status.drift.objects,
            resources=inventory.resources,
            outputs=inventory.outputs,
            left_alone=status.drift.suspended,
            inputs=status.inputs or (),
            mode=definition.spec.policy.mode if definition else None,
            max_attempts=definition.entry.retry.attempts if definition else 0,
            is_state_unknown=is_unknown,
            is_behind=waiting is not None,
            waiting_commits=waiting or (),
        )

    def object_in(self, stack: StackDetail, plan: PlanView | None, address: str) -> ObjectDetail:
        """The plan is the one that the caller is reading, which need not be the pending one."""
        name = self._status(stack.summary.name).name
        stored = tuple(one for one in stack.resources if address in (one.address, one.block))
        addresses = {address, *(one.address for one in stored)}
        planned = plan.changes if plan else ()
        return ObjectDetail(
            stored,
            tuple(one for one in planned if one.address.partition(" (deposed ")[0] in addresses),
            tuple(one for one in stack.drift if one.address in addresses),
            self._services.stacks.objects.body(name, address) if stored else None,
        )

    def drift(self) -> list[StackDrift]:
        """Gives every stack by name, since one that is not being checked matters here too."""
        statuses = [status for _, status in sorted(self._statuses().items())]
        return [
            StackDrift(
                summary,
                () if one.stall in _STATE_UNKNOWN else one.drift.objects,
                one.drift.suspended,
            )
            for one, summary in zip(statuses, self._summaries(statuses), strict=True)
        ]

    def settings(self) -> SettingsView:
        """An error may quote any part of the settings, so it takes a grant for all stacks."""
        view = self._daemon.settings_view
        is_hidden = view.error and not self.rights.visible.is_all
        return SettingsView("The daemon's log says why.") if is_hidden else view

    def sources(self) -> list[SourceView]:
        """A folder without a stack is covered by no grant, except one for all stacks."""
        unmanaged = self._daemon.unmanaged_folders if self.rights.visible.is_all else {}
        names, pollers = self._source_names(), self._daemon.pollers
        return [one.view(unmanaged.get(name, ())) for name, one in pollers.items() if name in names]

    def _waiting_commits(self, status: StackStatus) -> tuple[RevisionView, ...] | None:
        """None if nothing waits. A directory that has changed has no commits to give."""
        poller, seen = self._daemon.pollers.get(status.source), status.revision
        newest = (
            poller.revision if poller and (status.phase is Phase.PAUSED or status.pin) else None
        )
        if not (poller and newest and seen) or newest.id == seen.id:
            return None
        return commit_views(poller.source.commits(seen.id, newest))


class StackCommands(OperationCommands):
    def sync(self, name: str, reason: str = "", now: bool = False) -> StackSummary:
        """The source is fetched, and the stack runs with its attempts reset.

        With `now`, it waits for no other stack. That is for one commit, which is fetched first.
        """
        with self._command("sync", name, reason, now="true" if now else ""):
            self._unpaused(name)
            token = token_hex(8)
            if now:
                self._pass_others(name, token, reason)
            return self._follow(name, sync=token, synced_by=self.caller.name)

    def rename(self, old: str, new: str, reason: str = "") -> StackSummary:
        """Gives the state, records and history of a stack that is going away to its new name."""
        with self._command("rename", Scope((old, new)), reason):
            if poller := self._daemon.pollers.get(self._status(old).source):
                poller.fetch()  # The move may have been pushed, or the daemon started, just now.
            self._status(new)
            try:
                self._daemon.rename(old, new, self.caller.name)
            except DiagnosticError as problem:
                first = problem.diagnostics[0]
                raise RefusedError(f"{first.summary}.\n{first.detail}") from None
            return self.summary(new)
