"""Whether a source's newest revision concerns a stack."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum, auto

from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Phase
from reconciler.sources.base import Revision, touches, with_folders


class RevisionImpact(Enum):
    NONE = auto()
    INPUTS = auto()
    """A file that the stack depends on has changed."""
    ANOTHER_TRY = auto()
    """The stack is failing, and the change may be meant for it. Nobody knows which files a
    provisioner's script reads, so that is any change but one to other stacks' folders alone."""
    TRAILER = auto()
    """The stack is held, and a commit has a trailer that may release it."""


def impact_of(
    status: StackStatus, poller: SourcePoller, revision: Revision, folders: Collection[str]
) -> RevisionImpact:
    """`folders` are those of all of the source's stacks."""
    if status.revision is None:
        return RevisionImpact.INPUTS
    if status.revision.id == revision.id:
        return RevisionImpact.NONE
    changed = poller.changed(status.revision, revision)
    if changed is None or status.inputs is None or touches(changed[1], status.inputs):
        return RevisionImpact.INPUTS
    if status.phase in (Phase.FAILED, Phase.STALLED):
        places = [with_folders([file]) - {"."} for file in changed[0]]
        if not places or not all(touches(place, folders) for place in places):
            return RevisionImpact.ANOTHER_TRY
    if status.phase is Phase.HELD and poller.source.allowed_destroys(status.revision.id, revision):
        return RevisionImpact.TRAILER
    return RevisionImpact.NONE
