"""What the daemon knows of a stack from one run to the next, and across a restart.

A `StackStatus` is stored as JSON. A new field needs only a default. Renaming or moving one needs a
migration that rewrites the rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.operations import Bypass, ObjectCommand, Operations, Pin, Snooze
from reconciler.daemon.pauses import Pause
from reconciler.daemon.status import Phase, Stall
from reconciler.daemon.views import (
    ApprovalView,
    CommandView,
    DriftView,
    PinView,
    PromotionView,
    RevisionView,
    StackSummary,
)
from reconciler.policy.model import DuplicateEvidence, Mode, PossibleRename
from reconciler.sources.base import CommitSummary, Revision, Trailer

CUT_OFF = "The daemon ended in the middle of an apply."
FLAP_THRESHOLD = 5
"""Healing is suspended for an address that this many drift checks in a row had to change."""
UNHEALTHY = (Phase.STALLED, Phase.FAILED, Phase.DENIED, Phase.HELD, Phase.PAUSED, Phase.ORPHANED)
_OVERDUE_GRACE_SECONDS = 15.0
_OVERDUE = (
    "Drift checks are overdue, so changes made outside may go unseen.\n"
    "A run of this stack hangs or fails, or the daemon has too much to do."
)


class StateSummary(Struct, frozen=True, kw_only=True):
    """A stack's state as last seen."""

    backend: str = ""
    lineage: str = ""
    serial: int = 0
    version: str = ""
    managed: int = 0
    tainted: int = 0
    unsettled: int = 0
    """The number of creates whose outcome is unknown."""
    outputs: str = ""
    """A keyed digest of the outputs, which shows when they change."""
    inventory_format: int = 0
    """How the inventory of this state is stored. Format 0 has no attributes."""
    masked: int = 0
    """A keyed digest of the secrets that are masked in that inventory."""


class Usage(Struct, frozen=True):
    """What a stack has, so that its counters of failures can exist before the first one."""

    provisioners: tuple[tuple[str, str], ...] = ()
    """Each type with its `when`."""


class OperatorRequests(Struct, frozen=True, kw_only=True):
    """What people have asked of a stack. Any replica may write it, and the owner acts on it."""

    pauses: tuple[Pause, ...] = ()
    operations: Operations = Operations()
    approved: str = ""
    """The id of the plan that has approvals, which may not be enough yet."""
    approver: str = ""
    """Who gave the last of them."""
    rejected: str = ""
    rejecter: str = ""
    sync: str = ""
    """A random token. One that differs from `HandledRequests.sync` asks for a sync."""
    accept: str = ""
    """A token like `sync`, for `resume --accept`."""
    synced_by: str = ""
    resumed_by: str = ""

    @property
    def paused_by(self) -> str:
        return self.pauses[0].by if self.pauses else ""

    @property
    def next_expiry(self) -> datetime | None:
        limited: list[Pause | Snooze] = [*self.pauses, *self.operations.snoozes]
        return min((one.until for one in limited if one.until), default=None)

    def in_force(self, now: datetime) -> OperatorRequests:
        """Nobody has asked for the run that follows an expiry."""
        pauses = tuple(pause for pause in self.pauses if pause.is_in_force(now))
        by = self.resumed_by if pauses == self.pauses else ""
        return replace(self, pauses=pauses, resumed_by=by, operations=self.operations.in_force(now))

    def adds_to(self, known: OperatorRequests) -> bool:
        """Whether anything new is asked for. An answer that a run has cleared is nothing new."""
        answers = (self.approved, known.approved), (self.rejected, known.rejected)
        if self.approved and self.approver != known.approver:
            return True
        return any(now not in ("", then) for now, then in answers) or (
            (self.pauses, self.operations, self.sync, self.accept)
            != (known.pauses, known.operations, known.sync, known.accept)
        )


class HandledRequests(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The tokens of the last requests that a run has acted on."""

    sync: str = ""
    accept: str = ""
    bypass: str = ""
    """The token of a `sync --now` that has been dropped, and so passes no stack any more."""


class PendingPlan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the last plan found and no apply has carried out."""

    id: str = ""
    changes: dict[str, int] = {}
    """The number of changes, by action."""
    approvals: tuple[ApprovalView, ...] = ()
    approvals_missing: int = 0


class HoldStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The destroys that are held or released, by the keys of `policy.releases`."""

    held: dict[str, str] = {}
    """Each with what first held it: `default`, or the name of a guard."""
    released: dict[str, str] = {}
    """Each with the trailer that released it."""
    unbound: tuple[Trailer, ...] = ()
    """Trailers whose commits have not been planned yet."""
    spent: tuple[str, ...] = ()
    """The ids of all trailers that ever named the stack."""
    by_commit: dict[str, bool] = {}
    """What planning the revision last applied has told about this revision's uncertain changes."""


class RetryStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The failed attempts to apply since the last success."""

    attempts: int = 0
    due_at: datetime | None = None
    failure: str = ""
    """The error of the last attempt."""


class DriftStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What has changed outside, and what is being done about it."""

    interval: float = 0.0
    """As it really is, which may be longer than the settings say. 0 if checks are off."""
    longest_interval: float = 0.0
    """Set if the interval has shrunk since the last check, which was rightly that long ago."""
    reads: dict[str, int] = {}
    """What one check costs, by remote provider."""
    throttled_at: dict[str, datetime] = {}
    """When each provider was last throttled in a plan of this stack."""
    check_seconds: float = 0.0
    """How long a check usually takes."""
    last_check: datetime | None = None
    objects: tuple[DriftView, ...] = ()
    unhealed: tuple[str, ...] = ()
    """Drift that an apply may have written into the state without undoing it."""
    snoozed: tuple[str, ...] = ()
    """The addresses of the drift that a snooze covers."""
    snoozed_moves: dict[str, tuple[str, ...]] = {}
    """By the glob of a snooze, the addresses that its objects have been or are being moved to."""
    heal_requested: bool = False
    """A sync asked for drift to be undone, whatever the settings say."""
    timer_changes: dict[str, int] = {}
    """By address, how many drift checks in a row had to change it."""
    healed_since_check: tuple[str, ...] = ()
    """What the checks of change events have changed, so that the next drift check finds nothing."""
    flapping: bool = False
    """A suspended address kept changing without drift, as it does under a changing data source."""

    @property
    def suspended(self) -> tuple[str, ...]:
        """The addresses that are no longer healed, because something keeps changing them."""
        runs = self.timer_changes
        return tuple(address for address in runs if runs[address] >= FLAP_THRESHOLD)


class CommandStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How far a `replace` or a `rerun` has got."""

    was_held: bool = False
    """Its plan is waiting for an approval, and nothing else may let it through."""
    has_started: bool = False
    is_done: bool = False
    dropped: str = ""
    """Why it will not be carried out."""

    @property
    def has_ended(self) -> bool:
        return self.is_done or bool(self.dropped)


class Soak(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """For how long the stack has been well, which is what stacks that come `after` it wait for."""

    healthy_since: datetime | None = None
    """It has not failed, nor been held, paused or pinned since."""
    synced_since: datetime | None = None
    """Its inputs have been applied as they are now since."""


class Promotion(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A commit that the stack takes once the stacks of its `after` have been in sync on it."""

    revision: Revision
    """The source's newest."""
    arrived_at: datetime
    """When the last commit that concerns the stack was first seen."""
    after: tuple[str, ...] = ()
    soaking_since: datetime | None = None
    ready_at: datetime | None = None
    reason: str = ""


class Notified(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What has been sent already, so that nothing is sent twice."""

    events: dict[str, str] = {}
    """By kind, a key of the last event, for as long as its cause lasts."""
    commit_status: str = ""
    commit: RevisionView | None = None
    """The commit that last changed the stack, kept so that later messages can name its author."""


class FirstApply(StrEnum):
    """Whether a stack without a state may create its objects."""

    UNDECIDED = "undecided"
    DEFERRED = "deferred"
    """It had no state and nothing to create, so an empty state is its own and proves nothing."""
    HELD = "held"
    CLEARED = "cleared"


class DuplicateStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the guards against creating objects twice have asked, and what was answered."""

    first_apply: FirstApply = FirstApply.UNDECIDED
    renames: tuple[PossibleRename, ...] = ()
    """Those that the last run found the stack to be one side of."""
    not_renames: tuple[PossibleRename, ...] = ()
    """Those that an approval of the stack's plan has ruled out."""
    held_with_folder: dict[str, str] = {}
    """The destroys that were held before the folder went. A rename keeps these holds alone."""
    just_renamed: bool = False
    """No plan has succeeded since `reconciler rename`, so the state may have yet to follow."""
    old_workspace: str = ""
    """While `just_renamed`, the workspace that the state may still be in."""

    @property
    def partners(self) -> frozenset[str]:
        """The names on both sides of the possible renames."""
        return frozenset(name for one in self.renames for name in (one.old, one.new))

    @property
    def evidence(self) -> DuplicateEvidence:
        return DuplicateEvidence(
            renames=self.renames,
            held_before=self.first_apply is FirstApply.HELD,
            was_stateless=self.first_apply in (FirstApply.DEFERRED, FirstApply.HELD),
        )


class StackStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where one stack stands. Only the replica that owns the stack writes it."""

    name: str
    source: str
    path: str
    first_name: str = ""
    """Its name before it was ever renamed, if it was."""
    var_file: str = ""
    workspace: str = ""
    labels: dict[str, str] = {}
    mode: Mode = Mode.AUTO
    entry: str = ""
    """Names the entry of the settings that discovered the stack, if one did."""
    depends_on: tuple[str, ...] = ()
    phase: Phase = Phase.PENDING
    reason: str = ""
    stall: Stall | None = None
    """Why the last run stalled, if it did. It outlasts a pause."""
    since: datetime | None = None

    revision: Revision | None = None
    """The newest revision that has been compared with the stack's inputs."""
    changed_by: str = ""
    """The revision that last changed its inputs."""
    settings: str = ""
    """A digest of the settings of the last run."""
    inputs: tuple[str, ...] | None = None
    """The source's paths that the last plan depended on. None before the first plan."""
    folder_gone: bool = False
    first_planned_at: datetime | None = None
    """When its inputs were first planned as they now are."""
    settled_at: datetime | None = None
    """None from when the inputs change until they are fully applied."""
    synced_revision: str = ""

    source_identity: str = ""
    state: StateSummary = StateSummary()
    """The state that the stack has claimed."""
    state_is_stale: bool = False
    """An apply has started since the state was read, so there may be objects that it lacks."""
    unsettled: dict[str, str] = {}
    """The interrupted creates that the stack's reason names: each address, by its token."""
    seen: tuple[str, ...] = ()
    """Digests of the values that the last check read, and left out of the state."""
    masked_history: str = ""
    """A keyed digest of the secrets that its stored plans and runs have been searched for."""
    usage: Usage = Usage()
    plan: PendingPlan = PendingPlan()
    holds: HoldStatus = HoldStatus()
    retry: RetryStatus = RetryStatus()
    drift: DriftStatus = DriftStatus()
    handled: HandledRequests = HandledRequests()
    notified: Notified = Notified()
    duplicates: DuplicateStatus = DuplicateStatus()
    pin: Pin | None = None
    """The one that the last run followed."""
    commands: dict[str, CommandStatus] = {}
    """By the id of each `ObjectCommand` that a run has seen."""
    soak: Soak = Soak()
    promotion: Promotion | None = None

    last_success: datetime | None = None
    last_duration: float = 0.0
    last_run: str = ""

    @property
    def may_have_objects(self) -> bool:
        return bool(self.state.managed or self.state.unsettled) or self.state_is_stale

    @property
    def overdue_at(self) -> datetime | None:
        """When the stack will have missed a whole check. None if no check is expected of it."""
        drift, last = self.drift, self.drift.last_check or self.since
        if not (drift.interval and last) or self.phase in (Phase.PAUSED, Phase.ORPHANED):
            return None
        if self.promotion and self.inputs is None:  # It has no revision to check yet.
            return None
        interval = max(drift.interval, drift.longest_interval)
        seconds = 2 * interval + 3 * drift.check_seconds + _OVERDUE_GRACE_SECONDS
        return last + timedelta(seconds=min(seconds, timedelta(days=36500).total_seconds()))

    def in_phase(self, phase: Phase, reason: str, now: datetime) -> StackStatus:
        since = self.since if phase is self.phase else now
        soak = Soak() if phase in UNHEALTHY else self.soak
        return replace(self, phase=phase, reason=reason, since=since, soak=soak)

    def open_commands(self, asked: Operations) -> list[ObjectCommand]:
        return [one for one in asked.commands if not self.progress_of(one).has_ended]

    def open_bypass(self, asked: Operations) -> Bypass | None:
        is_dropped = asked.bypass and self.handled.bypass == asked.bypass.sync
        return None if is_dropped else asked.bypass

    def progress_of(self, command: ObjectCommand) -> CommandStatus:
        return self.commands.get(command.id, CommandStatus())

    def summary(self, now: datetime, requests: OperatorRequests) -> StackSummary:
        asked = requests.operations
        is_overdue = self.overdue_at is not None and now > self.overdue_at
        return StackSummary(
            name=self.name,
            source=self.source,
            path=self.path,
            var_file=self.var_file,
            labels=self.labels,
            status=self.phase,
            reason=self.reason or (_OVERDUE if is_overdue else ""),
            stall=self.stall,
            possible_renames=self.duplicates.renames,
            since=self.since,
            revision=revision_view(self.revision),
            synced_revision=self.synced_revision,
            plan_id=self.plan.id,
            approvals=self.plan.approvals,
            approvals_missing=self.plan.approvals_missing,
            pending_changes=self.plan.changes,
            drifted_resources=len(self.drift.objects),
            snoozed_resources=self.drift.snoozed,
            managed_resources=self.state.managed,
            tainted_resources=self.state.tainted,
            failed_attempts=self.retry.attempts,
            next_attempt=self.retry.due_at if self.phase is Phase.FAILED else None,
            last_success=self.last_success,
            last_drift_check=self.drift.last_check,
            drift_interval=self.drift.interval,
            checks_overdue=is_overdue,
            last_run=self.last_run,
            depends_on=self.depends_on,
            pauses=requests.pauses,
            pause_pending=bool(requests.pauses)
            and self.phase not in (Phase.PAUSED, Phase.ORPHANED),
            snoozes=asked.snoozes,
            pin=_pin_view(asked.pin) if asked.pin else None,
            promotion=_promotion_view(self.promotion) if self.promotion else None,
            commands=tuple(_command_view(one, self.progress_of(one)) for one in asked.commands),
        )


def commit_views(commits: Iterable[CommitSummary]) -> tuple[RevisionView, ...]:
    return tuple(RevisionView(one.id, one.author, one.subject, one.time) for one in commits)


def _pin_view(pin: Pin) -> PinView:
    return PinView(by=pin.by, reason=pin.reason, at=pin.at, revision=_shown(pin.revision))


def _promotion_view(wait: Promotion) -> PromotionView:
    return PromotionView(revision=_shown(wait.revision), after=wait.after, ready_at=wait.ready_at)


def _command_view(command: ObjectCommand, progress: CommandStatus) -> CommandView:
    return CommandView(
        by=command.by,
        reason=command.reason,
        at=command.at,
        action=command.action,
        address=command.address,
        state="done" if progress.is_done else "dropped" if progress.dropped else "pending",
        detail=progress.dropped,
    )


def revision_view(revision: Revision | None) -> RevisionView | None:
    return _shown(revision) if revision else None


def _shown(revision: Revision) -> RevisionView:
    return RevisionView(revision.id, revision.author, revision.subject, revision.time)
