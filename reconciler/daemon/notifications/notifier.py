"""Decides which notifications and commit statuses are sent, so that each is sent once."""

from __future__ import annotations

import zlib
from fnmatch import fnmatchcase
from urllib.parse import quote

from msgspec.structs import replace

from reconciler.daemon.notifications.model import CommitState, CommitStatus, Event, Notice, Routes
from reconciler.daemon.notifications.sender import Sender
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
    def __init__(self, sender: Sender) -> None:
        self.routes = Routes({}, (), "")
        """Replaced whenever the settings are read."""
        self._sender = sender
        self._refused: dict[str, str] = {}

    def notify_run(self, status: StackStatus, run: RunSummary) -> StackStatus:
        """Sends what is new after a run, and returns the status with a note of it."""
        # Trouble counts as sent until the stack is well, so that retries send nothing.
        is_well = run.outcome in (RunOutcome.APPLIED, RunOutcome.UNCHANGED)
        sent = status.notified.events
        notified = {} if is_well else {e: key for e, key in sent.items() if e != Event.DRIFTED}
        for event, key, text in _ongoing(status):
            notified[event.value] = key
            if sent.get(event) != key:
                self._notify(event, status.name, text, f"stacks/{quote(status.name)}")
        if run.outcome is RunOutcome.APPLIED:
            self._notify(Event.APPLIED, status.name, f"Applied: {run.summary}.", f"runs/{run.id}")
        return self.post_status(replace(status, notified=replace(status.notified, events=notified)))

    def post_status(self, status: StackStatus) -> StackStatus:
        """Sets the status of the commit that changed the stack, until that has been applied."""
        forge, commit = self.routes.forges.get(status.source), status.changed_by
        if not (forge and commit) or status.notified.commit_status == f"{commit} applied":
            return status
        posted = f"{commit} {'applied' if status.settled_at else status.phase}"
        if posted != status.notified.commit_status:
            state = CommitState.FAILURE if status.phase in _FAILURES else CommitState.PENDING
            report = CommitStatus(
                commit=commit,
                stack=status.name,
                state=CommitState.SUCCESS if status.settled_at else state,
                description=": ".join(filter(None, [status.phase, status.reason.split("\n")[0]])),
                link=self._link(f"stacks/{quote(status.name)}"),
            )
            self._sender.post_status(forge, report)
        return replace(status, notified=replace(status.notified, commit_status=posted))

    def notify_refused(self, source: str, commit: str, why: str) -> None:
        """Reports a commit that was refused for its signature."""
        if self._refused.get(source) == commit:
            return
        self._refused[source] = commit
        self._notify(Event.FAILED, source, why, "")
        if forge := self.routes.forges.get(source):
            summary = why.split("\n")[0]
            report = CommitStatus(
                commit=commit, stack=source, state=CommitState.FAILURE, description=summary
            )
            self._sender.post_status(forge, report)

    def _notify(self, event: Event, stack: str, text: str, page: str) -> None:
        receivers = [
            receiver
            for receiver, globs in self.routes.receivers
            if any(fnmatchcase(stack, glob) for glob in globs)
        ]
        notice = Notice(event=event, stack=stack, text=text, link=self._link(page))
        self._sender.notify(receivers, notice)

    def _link(self, page: str) -> str:
        base = self.routes.public_url
        return f"{base}/{page}" if base else ""


def _ongoing(status: StackStatus) -> list[tuple[Event, str, str]]:
    """Each event, with a key that distinguishes it from others of its kind, and its text."""
    found = []
    if event := _EVENTS.get(status.phase):
        is_about_plan = event in (Event.HELD, Event.DENIED)
        found.append((event, status.plan.id if is_about_plan else status.changed_by, status.reason))
    if drifted := status.drift.objects:
        lines = "\n".join(f"{one.address} was {one.kind} outside." for one in drifted)
        found.append((Event.DRIFTED, str(zlib.crc32(lines.encode(errors="replace"))), lines))
    return found
