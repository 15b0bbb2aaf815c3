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
        feeds: Mapping[str, SourcePoller],
        slots: Mapping[str, ManagedStack],
    ) -> None:
        self.definitions, self._feeds, self._slots = definitions, feeds, slots
        self.order = Dependencies({name: one.entry.depends_on for name, one in definitions.items()})
        self.folders: dict[str, set[str]] = {source: set() for source in feeds}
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
        waiting = {n: slot for n in names if (slot := self._slots.get(n)) and slot.blocked}
        known = self._memories_around({n: s.memory.folder_gone for n, s in waiting.items()}, recall)
        return [s for n, s in waiting.items() if not self._blocker(n, s.memory.folder_gone, known)]

    def blocker(self, name: str, folder_gone: bool, recall: Recall) -> str:
        return self._blocker(name, folder_gone, self._memories_around({name: folder_gone}, recall))

    def _memories_around(self, gone: Mapping[str, bool], recall: Recall) -> dict[str, StackStatus]:
        """Of all that these stacks may wait for, given whether their folders are gone."""
        before, after = self.order.before, self.order.after
        related = {n for name in gone for n in (after if gone[name] else before).get(name, ())}
        ours = {name: self._slots[name].memory for name in related if name in self._slots}
        theirs = [name for name in related if name in self.definitions and name not in ours]
        return {**ours, **recall(theirs)} if theirs else ours

    def _blocker(self, name: str, folder_gone: bool, known: Mapping[str, StackStatus]) -> str:
        """Stacks are built in the order of `depends_on`, and torn down in the opposite one."""
        if folder_gone:
            for other in sorted(self.order.after.get(name, ())):
                memory = known.get(other)
                if memory and memory.state.managed and (memory.folder_gone or self._lags(memory)):
                    return f"Waiting for {other}, which depends on this stack and goes first."
            return ""
        for other in sorted(self.order.before.get(name, ())):
            if other not in self.definitions:
                return f"Waiting for {other}, but there is no such stack.\nCheck depends_on."
            memory = known.get(other)
            if memory is None or not (memory.folder_gone or self._is_in_sync(memory)):
                way_on = f"`reconciler status {other}` says why."
                return f"Waiting for {other}, which is not in sync.\n{way_on}"
        return ""

    def _is_in_sync(self, memory: StackStatus) -> bool:
        is_failing = memory.status in (Phase.FAILED, Phase.STALLED)
        return bool(memory.settled_at) and not (is_failing or self._lags(memory))

    def _lags(self, memory: StackStatus) -> bool:
        """Whether something concerns the stack that no run has taken in yet."""
        if slot := self._slots.get(memory.name):
            return slot.behind or slot.inherited
        # Its owner may not even have fetched yet, so it is held to what we know ourselves.
        definition = self.definitions[memory.name]
        feed = self._feeds[definition.entry.source]
        if memory.status is Phase.APPLYING:
            return True
        if memory.settings != definition.digest and memory.status is not Phase.PAUSED:
            return True
        revision, folders = feed.revision, self.folders[feed.name]
        return (
            revision is not None
            and impact_of(memory, feed, revision, folders) is RevisionImpact.INPUTS
        )
