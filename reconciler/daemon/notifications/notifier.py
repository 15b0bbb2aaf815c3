"""Decides what people outside are told, so that they hear of each event once."""

from __future__ import annotations

import zlib
from fnmatch import fnmatchcase
from urllib.parse import quote

from msgspec.structs import replace

from reconciler.daemon.notifications.model import CommitState, CommitStatus, Event, Notice
from reconciler.daemon.notifications.sender import Sender
from reconciler.daemon.settings.resolved import ResolvedSettings
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase, RunOutcome
from reconciler.daemon.views import RunSummary

_EVENTS = {
    Phase.HELD: Event.HELD,
    Phase.DENIED: Event.DENIED,
    Phase.FAILED: Event.FAILED,
    Phase.STALLED: Event.STALLED,
}
_FAILURES = (Phase.FAILED, Phase.STALLED, Phase.DENIED)


class Notifier:
    def __init__(self, setup: ResolvedSettings, announcer: Sender) -> None:
        self.setup = setup
        self._announcer = announcer
        self._refused: dict[str, str] = {}

    def tell(self, memory: StackStatus, run: RunSummary) -> StackStatus:
        """Returns the memory with what has now been told."""
        # Trouble stays told until the stack is well, so that retries are not news.
        is_well = run.outcome in (RunOutcome.APPLIED, RunOutcome.UNCHANGED)
        told = {} if is_well else {e: key for e, key in memory.told.items() if e != Event.DRIFTED}
        for event, key, text in _ongoing(memory):
            told[event.value] = key
            if memory.told.get(event) != key:
                self._notify(event, memory.name, text, f"stacks/{quote(memory.name)}")
        if run.outcome is RunOutcome.APPLIED:
            self._notify(Event.APPLIED, memory.name, f"Applied: {run.summary}.", f"runs/{run.id}")
        return replace(memory, told=told, posted=self.post_status(memory))

    def post_status(self, memory: StackStatus) -> str:
        """On the commit that changed the stack, until that has succeeded. Returns what stands."""
        forge, commit = self.setup.forges.get(memory.source), memory.changed_by
        if not (forge and commit) or memory.posted == f"{commit} applied":
            return memory.posted
        posted = f"{commit} {'applied' if memory.settled_at else memory.status}"
        if posted != memory.posted:
            state = CommitState.FAILURE if memory.status in _FAILURES else CommitState.PENDING
            status = CommitStatus(
                commit=commit,
                stack=memory.name,
                state=CommitState.SUCCESS if memory.settled_at else state,
                description=": ".join(filter(None, [memory.status, memory.reason.split("\n")[0]])),
                link=self._link(f"stacks/{quote(memory.name)}"),
            )
            self._announcer.post_status(forge, status)
        return posted

    def refuse(self, source: str, commit: str, why: str) -> None:
        """A commit that no stack gets to see."""
        if self._refused.get(source) == commit:
            return
        self._refused[source] = commit
        self._notify(Event.FAILED, source, why, "")
        if forge := self.setup.forges.get(source):
            summary = why.split("\n")[0]
            status = CommitStatus(
                commit=commit, stack=source, state=CommitState.FAILURE, description=summary
            )
            self._announcer.post_status(forge, status)

    def _notify(self, event: Event, stack: str, text: str, page: str) -> None:
        receivers = [
            receiver
            for receiver, globs in self.setup.receivers
            if any(fnmatchcase(stack, glob) for glob in globs)
        ]
        notice = Notice(event=event, stack=stack, text=text, link=self._link(page))
        self._announcer.notify(receivers, notice)

    def _link(self, page: str) -> str:
        base = self.setup.settings.public_url
        return f"{base}/{page}" if base else ""


def _ongoing(memory: StackStatus) -> list[tuple[Event, str, str]]:
    """Each event with what tells it from another of its kind, and its text."""
    found = []
    if event := _EVENTS.get(memory.status):
        is_about_plan = event in (Event.HELD, Event.DENIED)
        found.append((event, memory.plan_id if is_about_plan else memory.changed_by, memory.reason))
    if memory.drift:
        lines = "\n".join(f"{drift.address} was {drift.kind} outside." for drift in memory.drift)
        found.append((Event.DRIFTED, str(zlib.crc32(lines.encode(errors="replace"))), lines))
    return found
