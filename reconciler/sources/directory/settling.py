"""Waits for a burst of edits to end.

A file that has shrunk or gone may be half-written, and planning it would delete what it declares.
So the wait after such a change is longer than after others.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from reconciler.sources.base import Revision, SourceError
from reconciler.sources.directory.scan import Stamp
from reconciler.sources.store.objects import object_id, store_of
from reconciler.system.file_names import is_module_file

QUIET_SECONDS = 0.15
SHRUNK_QUIET_SECONDS = 1.0
_MAX_WAITS = 10


def pause_after(before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> None:
    lost = any(path not in after or after[path].size < old.size for path, old in before.items())
    time.sleep(SHRUNK_QUIET_SECONDS if lost else QUIET_SECONDS)


def wait_until_settled(revision: Revision, folders: Collection[str]) -> None:
    """In place, a drift check reads the live files, which may be ahead of its revision."""
    root = Path(revision.in_place)
    for _ in range(_MAX_WAITS):
        if not any(_is_being_edited(revision, root, folder) for folder in folders):
            return
        time.sleep(SHRUNK_QUIET_SECONDS / 2)


def _is_being_edited(revision: Revision, root: Path, folder: str) -> bool:
    with suppress(OSError, SourceError):
        files = [root / folder / name for name in os.listdir(root / folder) if is_module_file(name)]
        newest = max(path.stat().st_ctime for path in (root / folder, *files))
        if 0 <= time.time() - newest < SHRUNK_QUIET_SECONDS:
            store = store_of(revision.home)
            known = store.below(store.find(revision.tree, "" if folder == "." else folder))
            found = {path.name: object_id(path.read_bytes()) for path in files}
            return found != {name: one.id for name, one in known.items() if is_module_file(name)}
    return False
