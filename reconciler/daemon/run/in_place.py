"""A directory that is used in place can be edited while it is being planned.

The plan then reads half of an edit, which must be neither applied nor reported.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress

from reconciler.daemon.run.outcomes import RunFailed, RunSuperseded
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.sources.base import Revision, touches
from reconciler.system.file_names import is_configuration

_CLOCK_GRAIN = 0.02


def confirm_files(
    poller: SourcePoller, revision: Revision, inputs: Collection[str], started: float
) -> None:
    """Raises unless a plan that began at `started` read the files of the revision."""
    paths = [os.path.join(revision.in_place, path) for path in inputs]
    looked_at = poller.looked_at - _CLOCK_GRAIN
    # A fetch looks at every stack's files, so it is saved where none of these has stirred.
    if poller.error or any(not 0 < _changed_at(path) < looked_at for path in _with_files(paths)):
        poller.fetch()  # It waits for a burst of writes to end.
    if poller.error:
        raise RunFailed(poller.error)
    if poller.revision and poller.revision.id != revision.id:
        changed = poller.changed(revision, poller.revision)
        if changed is None or touches(changed.paths, inputs):
            raise RunSuperseded
    # An editor that empties a file and writes the same text back makes no new revision.
    for path in _with_files(paths):
        is_edited = started - _CLOCK_GRAIN <= _changed_at(path) <= time.time()
        if is_edited and is_configuration(os.path.basename(path)):
            raise RunSuperseded


def _with_files(paths: list[str]) -> list[str]:
    found = list(paths)
    for path in paths:
        with suppress(OSError):
            found += [os.path.join(path, name) for name in os.listdir(path)]
    return found


def _changed_at(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_ctime
    return 0.0
