"""Works out when a stack with `after` may take its source's newest commit.

The stacks that it names have to be in sync on that commit now, and to have run what it changes
for `for` without trouble. So a commit that does not concern them needs no further wait, and one
that changes the waiting stack's inputs again starts the time again. An earlier commit is never
taken instead, since the later one may be its revert.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from reconciler.daemon.controller.snapshot import StackView
from reconciler.daemon.settings.dependencies import cycle_text
from reconciler.daemon.settings.values import duration_text
from reconciler.daemon.stack_status import Promotion, StackStatus
from reconciler.daemon.stacks.graph import StackGraph
from reconciler.daemon.stacks.impact import SourceState
from reconciler.sources.base import Revision, touches

EarlierStacks = Mapping[str, StackView | None]
"""Those that `after` names. None stands for one that does not exist."""


def next_promotion(
    status: StackStatus,
    source: SourceState,
    earlier: EarlierStacks,
    graph: StackGraph,
    now: datetime,
) -> Promotion:
    entry, tip = graph.definitions[status.name].entry, source.revision
    assert entry.after and tip
    wait = status.promotion
    if wait is None or _starts_again(status, wait.revision, source, earlier):
        wait = Promotion(revision=tip, arrived_at=now)
    wait = replace(wait, revision=tip, after=tuple(earlier), ready_at=None)
    start = f"Waiting to take {tip.id[:12]}"
    remedy = f"`reconciler sync {status.name} --now` skips the wait."
    if cycle := graph.promotion_cycles.get(status.name):
        reason = f"{start}, but the stacks wait for each other: {cycle_text(cycle)}"
        return replace(wait, reason=f"{reason}\n{remedy}")
    moments = []
    for name, view in earlier.items():
        is_own_source = view is not None and view.status.source == entry.source
        if problem := _problem(view, tip if is_own_source else None):
            return replace(wait, reason=f"{start} after {name}, which {problem}.\n{remedy}")
        assert view
        soak = view.status.soak
        if is_own_source:
            moments += [soak.healthy_since, wait.soaking_since or soak.synced_since]
        else:  # Its commits say nothing of this one, which therefore gets the whole time.
            moments += [soak.synced_since, wait.arrived_at]
    since = max(filter(None, moments), default=None)
    ready_at = since + timedelta(seconds=entry.after.duration) if since else now
    reason = (
        f"{start} at {ready_at:%Y-%m-%d %H:%M:%S} UTC, after "
        f"{duration_text(entry.after.duration)} in {', '.join(earlier)}.\n{remedy}"
    )
    return replace(wait, soaking_since=since, ready_at=ready_at, reason=reason)


def _problem(view: StackView | None, commit: Revision | None) -> str:
    if view is None:
        return "does not exist"
    status = view.status
    if status.pin or view.requests.operations.pin:
        return "is pinned"
    is_on_it = commit is None or (status.revision and status.revision.id == commit.id)
    is_well = view.is_in_sync and status.soak.synced_since and not view.requests.pauses
    return "" if is_on_it and is_well else "is not in sync on that commit"


def _starts_again(
    status: StackStatus, known: Revision, source: SourceState, earlier: EarlierStacks
) -> bool:
    """The stack's inputs are those of its old commit. The others show which modules it may gain."""
    if source.revision and source.revision.id == known.id:
        return False
    if (changed := source.comparisons.get(known)) is None or status.inputs is None:
        return True
    others = [
        view.status for view in earlier.values() if view and view.status.source == status.source
    ]
    shared = [
        path
        for other in others
        for path in other.inputs or ()
        if path == "." or not f"{path}/".startswith(f"{other.path}/")
    ]
    return touches(changed.paths, [*status.inputs, *shared])
