"""What each stack has to wait for, whichever replica owns the other stack."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping

from reconciler.daemon.controller.managed_stack import ManagedStack
from reconciler.daemon.settings.resolved import StackDefinition
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.dependencies import Dependencies
from reconciler.daemon.stacks.impact import RevisionImpact, impact_of
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Phase

Recall = Callable[[Collection[str]], Mapping[str, StackStatus]]
"""Reads the database."""


class DependencyGate:
    """Of one roster. It is used under the fleet's lock."""

    def __init__(
        self,
        definitions: Mapping[str, StackDefinition],
        pollers: Mapping[str, SourcePoller],
        stacks: Mapping[str, ManagedStack],
    ) -> None:
        self.definitions, self._pollers, self._stacks = definitions, pollers, stacks
        self.order = Dependencies({name: one.entry.depends_on for name, one in definitions.items()})
        self.folders: dict[str, set[str]] = {source: set() for source in pollers}
        for definition in definitions.values():
            self.folders[definition.entry.source].add(definition.spec.path)

    def related(self, name: str) -> frozenset[str]:
        return self.order.before.get(name, frozenset()).union(self.order.after.get(name, ()))

    def readers(self, name: str) -> list[str]:
        """Those that depend on it directly, and so may read its outputs."""
        return [
            other for other in self.order.after.get(name, ()) if name in self.order.direct[other]
        ]

    def released(self, names: Iterable[str], recall: Recall) -> list[ManagedStack]:
        """Of these stacks, the ones that waited for another and need not any more."""
        waiting = {n: stack for n in names if (stack := self._stacks.get(n)) and stack.blocked}
        known = self._statuses_around({n: s.status.folder_gone for n, s in waiting.items()}, recall)
        return [s for n, s in waiting.items() if not self._blocker(n, s.status.folder_gone, known)]

    def blocker(self, name: str, folder_gone: bool, recall: Recall) -> str:
        return self._blocker(name, folder_gone, self._statuses_around({name: folder_gone}, recall))

    def _statuses_around(self, gone: Mapping[str, bool], recall: Recall) -> dict[str, StackStatus]:
        """Of all that these stacks may wait for, given whether their folders are gone."""
        before, after = self.order.before, self.order.after
        related = {n for name in gone for n in (after if gone[name] else before).get(name, ())}
        ours = {name: self._stacks[name].status for name in related if name in self._stacks}
        theirs = [name for name in related if name in self.definitions and name not in ours]
        return {**ours, **recall(theirs)} if theirs else ours

    def _blocker(self, name: str, folder_gone: bool, known: Mapping[str, StackStatus]) -> str:
        """Stacks are built in the order of `depends_on`, and torn down in the opposite one."""
        if folder_gone:
            for other in sorted(self.order.after.get(name, ())):
                status = known.get(other)
                if status and status.state.managed and (status.folder_gone or self._lags(status)):
                    return f"Waiting for {other}, which depends on this stack and goes first."
            return ""
        for other in sorted(self.order.before.get(name, ())):
            if other not in self.definitions:
                return f"Waiting for {other}, but there is no such stack.\nCheck depends_on."
            status = known.get(other)
            if status is None or not (status.folder_gone or self._is_in_sync(status)):
                remedy = f"`reconciler status {other}` says why."
                return f"Waiting for {other}, which is not in sync.\n{remedy}"
        return ""

    def _is_in_sync(self, status: StackStatus) -> bool:
        is_failing = status.phase in (Phase.FAILED, Phase.STALLED)
        return bool(status.settled_at) and not (is_failing or self._lags(status))

    def _lags(self, status: StackStatus) -> bool:
        """Whether something concerns the stack that no run has taken in yet."""
        if stack := self._stacks.get(status.name):
            return stack.behind or stack.inherited
        # Its owner may not even have fetched yet, so it is held to what we know ourselves.
        definition = self.definitions[status.name]
        poller = self._pollers[definition.entry.source]
        if status.phase is Phase.APPLYING:
            return True
        if status.settings != definition.digest and status.phase is not Phase.PAUSED:
            return True
        revision, folders = poller.revision, self.folders[poller.name]
        return (
            revision is not None
            and impact_of(status, poller, revision, folders) is RevisionImpact.INPUTS
        )
