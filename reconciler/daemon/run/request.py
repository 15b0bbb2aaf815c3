"""What a run is given when it starts, and what it hands back."""

from __future__ import annotations

from datetime import datetime
from typing import Protocol

from msgspec import Struct, field

from reconciler.daemon.change_events.ids import EventsById, ObjectIds
from reconciler.daemon.clock import Clock
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.database.write_queue import WriteQueue
from reconciler.daemon.metrics.registry import Metrics
from reconciler.daemon.notifications.notifier import Notifier
from reconciler.daemon.peers import Peers
from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.layout import StackLayout
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.workers.pool import Pool


class Services(Struct, frozen=True, kw_only=True):
    database: Database
    stacks: StackTable
    runs: RunTable
    writes: WriteQueue
    metrics: Metrics
    pool: Pool
    notifier: Notifier
    peers: Peers
    key: bytes
    """Keys plan ids and digests of outputs."""
    clock: Clock
    once: bool = False
    """Each stack gets one run, and whoever starts the daemon sets the pace of retries."""


class RunRequest(RunBasis, frozen=True, kw_only=True):
    poller: SourcePoller
    changed_at: float | None = None
    """When the oldest change that is still to be applied was fetched, by the monotonic clock."""
    cycle: str = ""
    unreadable: str = ""
    """Why the earlier commit that the stack has to stay at cannot be read."""
    layout: StackLayout = StackLayout()
    """As it was when the run started, so it agrees with `revision`."""
    events: EventsById = field(default_factory=dict)
    indexed_state: tuple[str, str] | None = None
    """As for the job."""


class ControllerView(Protocol):
    """What a run asks of the controller while it is under way."""

    def blocker(self, name: str, folder_gone: bool) -> str:
        """Why another stack has to go first, if one has to."""

    def is_current(self, request: RunRequest) -> bool:
        """Whether the run's settings and requests still stand, and the daemon goes on."""

    def has_lost_folder(self, request: RunRequest) -> bool:
        """Whether a revision that came after the run's start has no configuration for its stack."""

    def consult_previews(self, request: RunRequest, status: StackStatus, view: bytes | None) -> str:
        """Carries a merged request's approvals over to a held plan, and raises RunSuperseded.

        If there are any that do not carry over, it says why.
        """

    def report_takeover(self) -> None:
        """Has any stack run whose state this one may just have taken over."""

    def publish(self, status: StackStatus) -> None:
        """Shows how the stack stands in the middle of its run."""

    def set_waiting(self, name: str, is_waiting: bool) -> None:
        """Says that the run has started or stopped waiting for memory for its plugins."""


class RunResult(Struct, frozen=True, kw_only=True):
    status: StackStatus
    saved: bool = False
    """The status is written or queued. If not, a crash would lose nothing of importance."""
    again: bool = False
    retry_in: float | None = None
    awaited: bool = False
    """With `--once` too, the daemon waits for `retry_in` and runs the stack again."""
    planned: bool = False
    """The plan succeeded."""
    is_minimal: bool = False
    """It did not read every object, so the next drift check is due as before."""
    plan_seconds: float = 0.0
    created_during: tuple[datetime, datetime] | None = None
    """The start and the end of its apply, if that was to create objects."""
    reads: dict[str, int] | None = None
    """What the plan cost, if it succeeded."""
    object_ids: ObjectIds | None = None
    """Only if they may have changed."""
    blocked: bool = False
    """Waits for another stack."""
    replaced: bool = False
    """Its folder is gone, and another stack has taken over its state."""
