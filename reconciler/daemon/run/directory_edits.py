"""Keeps a run from acting on half of an edit to a directory.

A directory that is used in place can be edited while it is being planned. Any directory can be in
the middle of a slow copy, during which the files that have not arrived look deleted.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress

from reconciler.daemon.run.outcomes import RunFailed, RunSuperseded, WaitingForFiles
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
    _require_current(poller, revision, inputs)
    # An editor that empties a file and writes the same text back makes no new revision.
    for path in _with_files(paths):
        is_edited = started - _CLOCK_GRAIN <= _changed_at(path) <= time.time()
        if is_edited and is_configuration(os.path.basename(path)):
            raise RunSuperseded


def await_stillness(poller: SourcePoller, revision: Revision, inputs: Collection[str]) -> None:
    """Raises unless the source's files have been still for long enough to act on a deletion."""
    if revision.is_commit:
        return
    poller.fetch()
    _require_current(poller, revision, inputs)
    if seconds := poller.source.settles_in():
        reason = "The plan deletes objects, so it waits until the files have stopped changing."
        raise WaitingForFiles(reason, seconds)


def _require_current(poller: SourcePoller, revision: Revision, inputs: Collection[str]) -> None:
    if poller.error:
        raise RunFailed(poller.error)
    if poller.revision and poller.revision.id != revision.id:
        changed = poller.changed(revision, poller.revision)
        if changed is None or touches(changed.paths, inputs):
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
