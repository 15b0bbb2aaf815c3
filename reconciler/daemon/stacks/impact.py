"""Whether a source's newest revision concerns a stack. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import Enum, auto

from msgspec import Struct

from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase
from reconciler.sources.base import Revision, Trailer, touches, with_folders


class RevisionImpact(Enum):
    NONE = auto()
    INPUTS = auto()
    """A file that the stack depends on has changed."""
    OWN_WRITES = auto()
    """Only files that the stack's own apply wrote have changed. That is no new revision."""
    ANOTHER_TRY = auto()
    """The stack is failing, and the change may be meant for it. Nobody knows which files a
    provisioner's script reads, so that is any change but one to other stacks' folders alone."""
    TRAILER = auto()
    """A commit has a trailer that names the stack, which a run has to spend."""


class Comparison(Struct, frozen=True):
    """What lies between two revisions of a source."""

    files: frozenset[str]
    paths: frozenset[str]
    """The files, with all the folders above them."""
    trailers: tuple[Trailer, ...] = ()
    own_writes: Mapping[str, frozenset[str]] = {}
    """By stack: those of the files that its own apply wrote."""


class SourceState(Struct, frozen=True, kw_only=True):
    """A source after a fetch. Its times are by the monotonic clock."""

    revision: Revision | None
    """The newest that could be read."""
    comparisons: Mapping[Revision, Comparison | None] = {}
    """How it differs from each earlier revision that a stack is at."""
    arrived_at: float | None = None
    """When the fetch began that brought the revision."""
    tried_from: float
    """When the last fetch began."""
    read_from: float
    """When the last good fetch began."""


def impact_of(
    status: StackStatus, revision: Revision, changed: Comparison | None, folders: Collection[str]
) -> RevisionImpact:
    """`changed` is None if it is not known. `folders` are those of all of the source's stacks."""
    if status.revision and status.revision.id == revision.id:
        return RevisionImpact.NONE
    if changed is None or status.inputs is None:
        return RevisionImpact.INPUTS
    own = changed.own_writes.get(status.name)
    if touches(with_folders(changed.files - own) if own else changed.paths, status.inputs):
        return RevisionImpact.INPUTS
    if own and (touches(changed.paths, status.inputs) or own == changed.files):
        return RevisionImpact.OWN_WRITES
    if status.phase in (Phase.FAILED, Phase.STALLED):
        places = [with_folders([file]) - {"."} for file in changed.files]
        if not places or not all(touches(place, folders) for place in places):
            return RevisionImpact.ANOTHER_TRY
    if any(trailer.names(status.name, status.path == ".") for trailer in changed.trailers):
        return RevisionImpact.TRAILER
    return RevisionImpact.NONE
