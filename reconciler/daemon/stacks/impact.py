"""Whether a source's newest revision concerns a stack."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum, auto

from reconciler.daemon.stack_status import Memory
from reconciler.daemon.stacks.poller import Feed
from reconciler.daemon.status import Status
from reconciler.sources.base import Revision, touches, with_folders


class News(Enum):
    NONE = auto()
    INPUTS = auto()
    """A file that the stack depends on has changed."""
    ANOTHER_TRY = auto()
    """The stack is failing, and the change may be meant for it. Nobody knows which files a
    provisioner's script reads, so that is any change but one to other stacks' folders alone."""
    TRAILER = auto()
    """The stack is held, and a commit has a trailer that may release it."""


def news_for(memory: Memory, feed: Feed, revision: Revision, folders: Collection[str]) -> News:
    """`folders` are those of all of the source's stacks."""
    if memory.revision is None:
        return News.INPUTS
    if memory.revision.id == revision.id:
        return News.NONE
    changed = feed.changed(memory.revision, revision)
    if changed is None or memory.inputs is None or touches(changed[1], memory.inputs):
        return News.INPUTS
    if memory.status in (Status.FAILED, Status.STALLED):
        places = [with_folders([file]) - {"."} for file in changed[0]]
        if not places or not all(touches(place, folders) for place in places):
            return News.ANOTHER_TRY
    if memory.status is Status.HELD and feed.source.allowed_destroys(memory.revision.id, revision):
        return News.TRAILER
    return News.NONE
