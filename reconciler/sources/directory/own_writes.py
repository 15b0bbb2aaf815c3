"""Decides which files of a directory that is used in place are inputs.

Stacks write there too, and a run that started the next would never end. So inputs are only the
configuration, scripts, and the files that plans have read, less what stacks generate: a file that
first appears during an apply, or that changes during two applies with no edit between.

A generated file of configuration or variables stays an input, since it can change a plan. Writing
it starts a run, but for the stack that wrote it that is no new revision.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from reconciler.sources.store.notes import Activity, read_note, write_note
from reconciler.system.file_names import is_configuration, is_log, is_module_file, is_script
from reconciler.system.globs import covers, has_wildcard

_CLOCK_TICK = 10_000_000
"""Files get their times from a coarser clock than ours."""


class Generated(Struct, frozen=True):
    paths: frozenset[str] = frozenset()


class InputFilter:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._note = home / "generated.json"
        self._generated = (read_note(self._note, Generated) or Generated()).paths
        self._changed_by_apply: dict[str, int] = {}
        self._activities: dict[Path, tuple[tuple[int, int], Activity]] = {}
        self.reads: set[str] = set()
        self.folders: set[str] = set()
        self._globs: list[str] = []

    def refresh(self) -> None:
        known, self._activities = self._activities, {}
        for path in self._home.glob("stacks/*/activity.json"):
            status = path.stat()
            stamp = status.st_ino, status.st_ctime_ns
            if path in known and known[path][0] == stamp:
                self._activities[path] = known[path]
            else:
                self._activities[path] = stamp, read_note(path, Activity) or Activity()
        self.reads = {path for _, one in self._activities.values() for path in one.reads}
        self.folders = {path for _, one in self._activities.values() for path in one.folders}
        self._globs = list(filter(has_wildcard, self.reads))

    def includes(self, path: str) -> bool:
        if is_configuration(path):
            return True
        if path in self._generated:
            return False
        if is_log(path):
            return path in self.reads
        if any(covers(glob, path) for glob in self._globs):
            return True
        if (is_script(path) and "node_modules/" not in path) or "." in self.reads:
            return True
        while path and path not in self.reads:
            path = path.rpartition("/")[0]
        return bool(path)

    def _apply_during(self, changed: int) -> int | None:
        """Gives the start of the apply that was running at that time, if there was one."""
        activities = (one for _, one in self._activities.values())
        return next((one.writing_from for one in activities if _was_applying(one, changed)), None)

    def own_writes(self, root: str, files: Collection[str]) -> dict[str, frozenset[str]]:
        """A file that is not known as an output may have been edited while an apply ran."""
        return {
            unquote(note.parent.name): frozenset(
                path
                for path in self._generated.union(one.outputs).intersection(files)
                if _was_applying(one, _changed_at(f"{root}/{path}"))
            )
            for note, (_, one) in self._activities.items()
        }

    def learn(self, root: str, names: set[str], new: Iterable[str], changed: Iterable[str]) -> None:
        generated = set(self._generated)
        for is_new, paths in ((True, new), (False, changed)):
            for path in paths:
                changed_at = _changed_at(f"{root}/{path}")
                if changed_at is None or is_module_file(os.path.basename(path)):
                    continue
                apply = self._apply_during(changed_at)
                if apply is None:
                    self._changed_by_apply.pop(path, None)
                elif is_new or self._changed_by_apply.setdefault(path, apply) != apply:
                    generated.add(path)
        # Names of files that are gone are dropped only when the list is written anyway.
        if generated != self._generated:
            self._generated = frozenset(generated & names)
            write_note(self._note, Generated(self._generated))


def _was_applying(activity: Activity, time: int | None) -> bool:
    if time is None or time < activity.writing_from - _CLOCK_TICK:
        return False
    return activity.writing_until is None or time <= activity.writing_until


def _changed_at(path: str) -> int | None:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None
