"""What the main process and a worker say to each other about one run. No view holds a secret.

    Job -> Planned -> (if it `awaits` an answer) WorkerCommand.APPLY -> Progress ... -> Applied

`Failed` may come in place of `Planned` or `Applied`. Large views travel as JSON, which the main
process stores without reading.
"""

from __future__ import annotations

from datetime import datetime
from enum import Enum, auto
from typing import TypeAlias

from msgspec import Struct

from reconciler.daemon.change_events.ids import EventsById, ObjectIds
from reconciler.daemon.lease import Lease
from reconciler.daemon.operations import ObjectCommand
from reconciler.daemon.stack_status import HoldStatus, StateSummary, Usage
from reconciler.daemon.views import DriftView, TimelineEntry
from reconciler.daemon.workers.spec import StackSpec
from reconciler.policy.model import DuplicateEvidence, Verdict
from reconciler.providers.limiter import PluginStatus
from reconciler.sources.base import Revision


class Job(Struct, frozen=True, kw_only=True):
    spec: StackSpec
    revision: Revision
    key: bytes
    """The daemon's, for the plan's id and the digest of the outputs. A preview is not given it."""
    stack_key: bytes
    """For every other digest."""
    lease: Lease | None = None
    """Only among replicas."""
    state: StateSummary = StateSummary()
    """As last seen. The inventory is sent only if the state has moved on."""
    changed_by: str = ""
    settings: str = ""
    first_planned_at: datetime | None = None
    settled_at: datetime | None = None
    """These four are as in the stack's status, and identify its revision."""
    seen: tuple[str, ...] = ()
    is_check: bool = False
    """A timer or a change event started the run, whether or not a plan is pending."""
    minimal_refresh: bool = False
    """The objects that no change depends on may be taken as the last check found them."""
    events: EventsById = {}
    """The objects that they name are read in any case."""
    indexed_state: tuple[str, str] | None = None
    """The state whose ids the main process has. Without it, no ids are wanted."""
    heal_drift: bool = True
    suspended: tuple[str, ...] = ()
    snoozed: dict[str, tuple[str, ...]] = {}
    """The glob of each snooze, with the addresses that its objects have been moved to."""
    """Address globs."""
    commands: tuple[ObjectCommand, ...] = ()
    is_pinned: bool = False
    holds: HoldStatus = HoldStatus()
    is_earlier: bool = False
    """The revision is an earlier one, planned to bind trailers or tell causes, and never judged."""
    may_ask_causes: bool = False
    """The revision last applied can be planned, if the verdict depends on uncertain causes."""
    approved: str = ""
    accept: bool = False
    named_creates: tuple[str, ...] = ()
    """The tokens of the interrupted creates that were last named, which `accept` forgets."""
    try_lock: bool = False
    """See that the state can be locked first, so that a long wait begins no apply after apply."""
    shown_plan: str = ""
    """The id of a plan whose view need not be sent again."""
    masked_history: str | None = None
    """As in the stack's status. Without it, no new secrets are wanted."""
    may_be_empty: bool = False
    """The stack may have a state, so a folder that is gone is planned as empty. If it never had
    one, there is nothing to tear down, and its path is simply wrong."""
    follow_backend: bool = False
    """The stack was just renamed, so its state moves if the new name has another backend key."""
    follow_workspace: str = ""
    """The workspace of its old name, from which its state moves too."""
    duplicates: DuplicateEvidence = DuplicateEvidence()

    @property
    def seen_state(self) -> StateSummary:
        return seen_state(self.state, self.duplicates)


def seen_state(state: StateSummary, duplicates: DuplicateEvidence) -> StateSummary:
    """A stack that is held for lack of a state still takes one that a commit brings."""
    return StateSummary() if duplicates.held_before else state


class WorkerCommand(Enum):
    APPLY = auto()
    DROP = auto()
    """Do not apply."""
    STOP = auto()
    ABORT = auto()
    FORGET = auto()
    """The stack has left this worker."""


class ChangeSummary(Struct, frozen=True, gc=False):
    """One change of a plan."""

    address: str
    action: str
    headline: str
    cause: str = ""
    command: str = ""
    """The id of the `ObjectCommand` that it carries out."""
    only_provisions: bool = False


class InventoryUpdate(Struct, frozen=True):
    """Takes the stored inventory from the state that the job named to the one that is reported."""

    view: bytes | None
    """None if the list of objects and outputs is as it was."""
    objects: dict[str, bytes | None]
    """The `ObjectBody` of each object that has changed, or None for one that has gone, by id."""
    is_whole: bool
    """All objects that are not named have gone."""


class NewSecrets(Struct, frozen=True):
    digest: str
    """Stands for these together with those that the job said are masked."""
    texts: tuple[str, ...]


class Planned(Struct, frozen=True, kw_only=True):
    state: StateSummary
    inventory: InventoryUpdate | None
    inputs: tuple[str, ...]
    usage: Usage
    folder_gone: bool
    time: datetime
    warnings: tuple[str, ...]
    drift: tuple[DriftView, ...]
    seen: tuple[str, ...] = ()
    """As for the stack's status, after this plan."""
    is_minimal: bool = False
    """Not every object was read, so it does not count as a drift check."""
    object_ids: ObjectIds | None = None
    """Only if the job's `indexed_state` is out of date."""
    new_secrets: NewSecrets | None = None
    reads: dict[str, int] = {}
    """What this plan has cost, by remote provider."""
    throttled: tuple[str, ...] = ()
    """The providers that were told to slow down."""
    holds: HoldStatus = HoldStatus()
    notes: tuple[str, ...] = ()
    """A note on each trailer that released nothing."""
    left_out: dict[str, str] = {}
    """By id, why each of the job's commands is not in the plan. Empty if it is done already."""
    snoozed: tuple[str, ...] = ()
    """The addresses of the drift that a snooze covers."""
    snoozed_moves: dict[str, tuple[str, ...]] = {}
    """As for the stack's status, with this plan's moves."""
    change_ids: tuple[str, ...] = ()
    """Of all changes of an earlier revision. Otherwise of those whose causes are asked for, in
    which case the plan has not been judged."""
    dropped: tuple[str, ...] = ()
    """A note on each vanished object that an apply would drop from the state."""
    loses_objects: bool = False
    """It deletes an object, or replaces one that is not disposable."""
    verdict: Verdict | None = None
    """None if there is nothing to write."""
    visible: bool = False
    """Changes objects or outputs, and not merely what is noted about them."""
    steps: tuple[ChangeSummary, ...] = ()
    summary: str = ""
    view: bytes | None = None
    awaits: bool = False


class Progress(Struct, frozen=True):
    entries: list[TimelineEntry]


class Applied(Struct, frozen=True, kw_only=True):
    state: StateSummary
    inventory: InventoryUpdate | None
    object_ids: ObjectIds | None = None
    inputs: tuple[str, ...]
    """Those of the plan, and any whose names were unknown until the apply."""
    entries: list[TimelineEntry]
    """Those that no `Progress` has carried."""
    undone: frozenset[int]
    """The positions of the steps that were not carried out."""
    errors: str
    warnings: tuple[str, ...]
    interrupted: bool


class FailureKind(Enum):
    ERROR = auto()
    LOCKED = auto()
    STALE = auto()
    NEEDS_PERSON = auto()


class Failed(Struct, frozen=True):
    cause: FailureKind
    message: str
    unsettled: dict[str, str] = {}
    """The address of each interrupted create that the message names, by its token."""
    throttled: tuple[str, ...] = ()


class Heartbeat(Struct, frozen=True):
    """Sent while runs are under way, to show that Python code still gets its turn."""

    cpu_seconds: dict[str, float]
    """What each stack's run has used so far."""


class PluginsChanged(Struct, frozen=True):
    plugins: tuple[PluginStatus, ...]
    """All that the worker has."""


class RoomWanted(Struct, frozen=True):
    """A run has to start a plugin process, and waits for `RoomGranted` with the same ticket."""

    ticket: int
    provider: str


class RoomGranted(Struct, frozen=True):
    ticket: int


class EndPlugin(Struct, frozen=True):
    """Tells a worker to end an idle plugin process, whose memory is needed."""

    pid: int


ToWorker: TypeAlias = Job | WorkerCommand | RoomGranted | EndPlugin
Report: TypeAlias = Planned | Progress | Applied | Failed
