"""What the controller is told. Whoever posts an event has already done the I/O that it needs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeAlias

from msgspec import Struct

from reconciler.daemon.change_events.ids import EventsById
from reconciler.daemon.controller.snapshot import StackView
from reconciler.daemon.pauses import Pauses
from reconciler.daemon.run.request import RunResult
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.stacks.graph import StackGraph
from reconciler.daemon.stacks.impact import SourceState


class StacksDefined(Struct, frozen=True):
    """The settings, or the folders that they discover, have changed."""

    graph: StackGraph
    closed_sources: Collection[str] = ()
    """Sources that were removed or changed. Their stacks wait for a first fetch again."""


class BudgetChanged(Struct, frozen=True):
    reads_per_second: float


class Fetched(Struct, frozen=True):
    """A fetch has ended, well or not."""

    source: str
    state: SourceState
    graph: StackGraph | None = None
    """Given if the revision adds or removes stacks, so that both take effect together."""


class Commanded(Struct, frozen=True):
    """Someone's command has been stored, and these are the stack's requests now."""

    name: str
    requests: OperatorRequests


class StateChanged(Struct, frozen=True):
    """A command in another process has written the stack's state, or another stack has taken it."""

    name: str


class ChangesReported(Struct, frozen=True):
    """Change events have arrived. They may concern none of the stacks that this process owns."""

    by_stack: Mapping[str, EventsById]


class PausesChanged(Struct, frozen=True):
    """A pause of many stacks has begun or ended, and these are all the pauses now."""

    pauses: Pauses


class OrphanForgotten(Struct, frozen=True):
    name: str


class RunProgressed(Struct, frozen=True):
    status: StackStatus


class RunWaiting(Struct, frozen=True):
    """A run has started or stopped waiting for memory for its plugins."""

    name: str
    is_waiting: bool


class RunEnded(Struct, frozen=True):
    result: RunResult


class Adopted(Struct, frozen=True):
    """This process now owns these stacks. A new one has no status yet."""

    requests: Mapping[str, OperatorRequests]
    statuses: Mapping[str, StackStatus]


class Released(Struct, frozen=True):
    """These stacks start no more runs, and leave the controller once they are not running."""

    names: Collection[str]
    lost: bool = False
    """Another replica may take them at any moment, so their runs are aborted."""


class PeersChanged(Struct, frozen=True):
    """The stacks of other replicas have been read. None stands for one that no longer exists."""

    stacks: Mapping[str, StackView | None]


class Stopping(Struct, frozen=True):
    abort: bool = False


class Timer(Struct, frozen=True):
    """The time that `StackController.until_timer` gave has passed."""


Event: TypeAlias = (
    StacksDefined
    | BudgetChanged
    | Fetched
    | Commanded
    | StateChanged
    | ChangesReported
    | PausesChanged
    | OrphanForgotten
    | RunProgressed
    | RunWaiting
    | RunEnded
    | Adopted
    | Released
    | PeersChanged
    | Stopping
    | Timer
)
