"""What is remembered of a stack from one run to the next, and across a restart."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from reconciler.daemon.status import Phase
from reconciler.daemon.views import DriftView, RevisionView, StackSummary
from reconciler.sources.base import Revision

FLAP_THRESHOLD = 5
"""An address that this many timer runs in a row had to change is left alone."""


class StateSummary(Struct, frozen=True, kw_only=True):
    """A stack's state as last seen."""

    backend: str = ""
    lineage: str = ""
    serial: int = 0
    version: str = ""
    managed: int = 0
    tainted: int = 0
    outputs: str = ""
    """A keyed digest."""


class Usage(Struct, frozen=True):
    """What a stack has, so that its counters can exist before their first event."""

    resource_types: tuple[str, ...] = ()
    provisioners: tuple[tuple[str, str], ...] = ()
    """Each type with its `when`."""


class OperatorRequests(Struct, frozen=True, kw_only=True):
    """What people have asked of a stack. Any process may write them; its owner obeys."""

    paused_by: str = ""
    approved: str = ""
    approver: str = ""
    rejected: str = ""
    rejecter: str = ""
    sync: str = ""
    """A new value asks for a sync. The memory holds the last one that was carried out."""
    accept: str = ""

    def adds_to(self, known: OperatorRequests) -> bool:
        """An answer that has been spent since is no new order."""
        answers = (self.approved, known.approved), (self.rejected, known.rejected)
        return any(now not in ("", then) for now, then in answers) or (
            (self.paused_by, self.sync, self.accept) != (known.paused_by, known.sync, known.accept)
        )


class StackStatus(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Only the stack's owner writes it."""

    name: str
    source: str
    path: str
    entry: str = ""
    """Names the entry of the settings that discovered the stack, if one did."""
    depends_on: tuple[str, ...] = ()
    drift_interval: float = 0.0
    status: Phase = Phase.PENDING
    reason: str = ""
    since: datetime | None = None

    revision: Revision | None = None
    changed_by: str = ""
    """The revision that last changed its inputs."""
    settings: str = ""
    inputs: tuple[str, ...] | None = None
    """The source's paths that the last plan depended on. None before the first plan."""
    folder_gone: bool = False
    settled_at: datetime | None = None
    """None from when the inputs change until they are fully applied."""
    synced_revision: str = ""
    healing: bool = False
    """A sync asked for drift to be undone, whatever the settings say."""
    attempts: int = 0
    retry_at: datetime | None = None
    failure: str = ""
    """Of the last attempt."""
    timer_changes: dict[str, int] = {}
    """By address: how many timer runs in a row had to change it."""
    restless: bool = False
    """What is left alone kept changing without drift, as it does under a changing data source."""
    sync_done: str = ""
    accept_done: str = ""

    source_identity: str = ""
    state: StateSummary = StateSummary()
    """Of the state that the stack has claimed."""
    usage: Usage = Usage()
    plan_id: str = ""
    pending: dict[str, int] = {}
    drift: tuple[DriftView, ...] = ()
    unhealed: tuple[str, ...] = ()
    """Drift that an apply may have written into the state without undoing it."""

    last_success: datetime | None = None
    last_drift_check: datetime | None = None
    last_duration: float = 0.0
    last_run: str = ""
    told: dict[str, str] = {}
    """By event: what people were last told, for as long as it lasts."""
    posted: str = ""
    """The last commit status."""

    @property
    def left_alone(self) -> tuple[str, ...]:
        runs = self.timer_changes
        return tuple(address for address in runs if runs[address] >= FLAP_THRESHOLD)

    @property
    def revision_view(self) -> RevisionView | None:
        return revision_view(self.revision)

    def summary(self) -> StackSummary:
        return StackSummary(
            name=self.name,
            source=self.source,
            path=self.path,
            status=self.status,
            reason=self.reason,
            since=self.since,
            revision=self.revision_view,
            synced_revision=self.synced_revision,
            plan_id=self.plan_id,
            pending_changes=self.pending,
            drifted_resources=len(self.drift),
            managed_resources=self.state.managed,
            tainted_resources=self.state.tainted,
            failed_attempts=self.attempts,
            last_success=self.last_success,
            last_drift_check=self.last_drift_check,
            last_run=self.last_run,
            depends_on=self.depends_on,
        )


def revision_view(revision: Revision | None) -> RevisionView | None:
    if revision is None:
        return None
    return RevisionView(revision.id, revision.author, revision.subject, revision.time)
