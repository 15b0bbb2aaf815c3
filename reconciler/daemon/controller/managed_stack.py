"""The controller's private record of one stack that this process owns."""

from __future__ import annotations

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.change_events.ids import EventsById, newest
from reconciler.daemon.controller.pacing import PlanTimes
from reconciler.daemon.pauses import paused_reason
from reconciler.daemon.run import commands
from reconciler.daemon.settings.resolved import StackDefinition
from reconciler.daemon.stack_status import (
    OperatorRequests,
    PendingPlan,
    Promotion,
    StackStatus,
)
from reconciler.daemon.stacks.discovery import entry_key
from reconciler.daemon.stacks.impact import SourceState
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.views import ChangeEventView
from reconciler.sources.base import Revision

_EVENT_PRECISION = timedelta(seconds=5)
"""CloudTrail gives whole seconds, by another machine's clock."""
_CONSISTENT_AFTER = timedelta(seconds=60)


class ManagedStack(Struct, eq=False):
    name: str
    status: StackStatus
    requests: OperatorRequests
    saved: StackStatus | None = None
    """What the database has, or will have once the queued writes are in."""
    definition: StackDefinition | None = None
    """None for an orphan."""
    behind: bool = False
    """A revision concerns it, and no run has dealt with that yet."""
    changed_at: float | None = None
    """When the oldest change that is still to be applied was fetched."""
    blocked: bool = False
    """Its last run had to wait for another stack."""
    is_withheld: bool = False
    """It stays at its revision, because the source's newest is waiting for its promotion."""
    times: PlanTimes = PlanTimes()
    stretch: float = 1.0
    """By how much the budget of reads multiplies its drift interval."""
    events: dict[int, ChangeEventView] = {}
    """The change events that no run has taken yet, at most one for each id."""
    created_during: tuple[datetime, datetime] | None = None
    """The time of the last apply that created objects."""
    sync_asked_at: float | None = None
    """A sync runs after a fetch that began at this time or later."""
    owned_since: float = float("-inf")
    """Until then another replica may have run it."""
    inherited: bool = False
    """Its last owner may have had a newer revision, so it waits for a fetch."""
    leaving: bool = False
    lost: bool = False

    @property
    def may_run(self) -> bool:
        return not (self.requests.paused_by or self.inherited or self.leaving)

    @property
    def has_own_pause(self) -> bool:
        """Such a pause would go with the stack, and be missing if its folder came back."""
        return any(pause.selection == self.name for pause in self.requests.pauses)

    def is_affected_since(self, before: StackDefinition) -> bool:
        """Whether its settings have changed. Who operates it matters only to its approvals."""
        if self.definition and not self.requests.approved:
            before = replace(before, operators=self.definition.operators)
        return before != self.definition

    def add_events(self, events: EventsById) -> None:
        for each, event in events.items():
            self.events[each] = newest(self.events.get(each), event)

    def until_consistent(self, now: datetime) -> float:
        """Seconds to wait if the events may all be of our own creates.

        A cloud may report a new object as missing for a while, and healing would make it twice.
        """
        if self.created_during is None:
            return 0.0
        start, end = self.created_during
        is_ours = all(start - _EVENT_PRECISION <= one.time <= end for one in self.events.values())
        return (end + _CONSISTENT_AFTER - now).total_seconds() if is_ours else 0.0

    def take_events(self, trigger: Trigger) -> EventsById:
        """A push leaves them, so that they neither slow it down nor are read outside the budget."""
        if trigger is Trigger.REVISION:
            return {}
        taken, self.events = self.events, {}
        return taken

    @property
    def has_nothing_to_run(self) -> bool:
        """Its first revision, or its first in a new folder, is waiting for its promotion."""
        return self.is_withheld and self.status.inputs is None

    @property
    def deadline(self) -> datetime | None:
        wait = self.status.promotion if self.is_withheld else None
        return min(
            filter(None, [self.requests.next_expiry, wait.ready_at if wait else None]), default=None
        )

    def set_promotion(self, wait: Promotion | None, now: datetime) -> None:
        status, old = self.status, self.status.promotion
        if old and (status.phase, status.reason) == (Phase.WAITING, old.reason):
            at_rest = Phase.SYNCED if status.settled_at else Phase.PENDING
            status = status.in_phase(
                Phase.WAITING if wait else at_rest, wait.reason if wait else "", now
            )
        self.status = replace(status, promotion=wait)

    def revision_from(self, source: SourceState) -> Revision | None:
        """The source's revision, unless another replica may have applied a newer one."""
        revision, seen = source.revision, self.status.revision
        is_same = revision and seen and revision.id == seen.id
        return revision if is_same or source.read_from >= self.owned_since else None

    def follow_definition(self, depends_on: tuple[str, ...], now: datetime) -> None:
        """Brings the status into line with the stack's settings, and with a pause."""
        assert self.definition
        status, entry = self.status, self.definition.entry
        interval, last = entry.drift.interval * self.stretch, status.drift
        interval = interval and round(max(interval, self.times.shortest_interval), 3)
        longest = max(last.interval, last.longest_interval)
        drift = replace(
            status.drift,
            interval=interval,
            longest_interval=longest if longest > interval else 0.0,
            check_seconds=round(self.times.usual, 1) or status.drift.check_seconds,
        )
        status = replace(
            status,
            source=entry.source,
            path=self.definition.spec.path,
            var_file=self.definition.spec.var_file,
            workspace=self.definition.spec.workspace,
            labels=self.definition.labels,
            mode=entry.policy.mode,
            entry=entry_key(entry),
            drift=drift,
            depends_on=depends_on,
        )
        asked = self.requests
        if self.has_nothing_to_run:
            # What was asked for is not kept for whenever the stack may come to run.
            handled = replace(status.handled, sync=asked.sync, accept=asked.accept)
            status = replace(status, handled=handled)
        if asked.pauses:
            status = status.in_phase(Phase.PAUSED, paused_reason(asked.pauses), now)
            self.sync_asked_at = None
        elif status.phase in (Phase.PAUSED, Phase.ORPHANED):
            status = status.in_phase(Phase.PENDING, "", now)
        at_rest = Phase.PENDING if self.has_nothing_to_run else Phase.SYNCED
        if status.promotion and self.is_withheld and status.phase is at_rest:
            status = status.in_phase(Phase.WAITING, status.promotion.reason, now)
        self.status = status

    def drop_commands(self) -> list[str]:
        """Drops what waits for a paused or orphaned stack, and gives the notes for the history."""
        if self.definition is None:
            why = "The stack was taken out of the settings."
        elif self.requests.pauses:
            why = "The stack was paused."
        else:
            return []
        self.status, notes = commands.all_dropped(self.status, self.requests, why)
        return notes

    def orphan(self, now: datetime) -> None:
        reason = (
            "It is no longer in the settings, and its objects are left alone.\n"
            f"Put it back, or forget it with `reconciler resume --accept {self.name}`."
        )
        status = self.status.in_phase(Phase.ORPHANED, reason, now)
        self.status = replace(status, plan=PendingPlan(), drift=replace(status.drift, objects=()))
