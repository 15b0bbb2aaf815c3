"""A directory that is used in place can be edited while it is being planned."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress

from reconciler.daemon.feed import Feed
from reconciler.sources.base import Revision, touches
from reconciler.sources.names import is_configuration

_CLOCK_GRAIN = 0.02


def edited_since(feed: Feed, revision: Revision, inputs: Collection[str], started: float) -> bool:
    """To be asked right after a fetch, which waits for a burst of writes to end."""
    if feed.revision and feed.revision.id != revision.id:
        changed = feed.changed(revision, feed.revision)
        if changed is None or touches(changed[1], inputs):
            return True
    # An editor that empties a file and writes the same text back makes no new revision.
    for folder in inputs:
        with suppress(OSError), os.scandir(os.path.join(revision.in_place, folder)) as entries:
            times = [entry.stat().st_ctime for entry in entries if is_configuration(entry.name)]
            if any(started - _CLOCK_GRAIN <= changed_at <= time.time() for changed_at in times):
                return True
    return False
