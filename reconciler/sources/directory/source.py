"""A directory as a source.

Events only say when to look. Each fetch compares what is there with what was, so a mount that
sends no events works as well, at the pace of the polls.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from reconciler.sources.base import (
    Author,
    CommitSummary,
    DirectorySettings,
    Revision,
    SourceError,
    Trailer,
    with_folders,
)
from reconciler.sources.directory import settling
from reconciler.sources.directory.own_writes import InputFilter
from reconciler.sources.directory.scan import DirectoryScan, Stamp, can_work_in, current_root
from reconciler.sources.store.objects import Entry, Kind, check_limits, object_id
from reconciler.sources.store.source import StoredSource
from reconciler.system.file_names import is_configuration, is_script

if TYPE_CHECKING:
    from reconciler.sources.directory.watching import Watcher

_MAX_SCANS = 30


class DirectorySource(StoredSource):
    def __init__(self, settings: DirectorySettings, home: Path) -> None:
        self._path = Path(os.path.abspath(settings.path))
        super().__init__(str(self._path), home)
        self._setting = settings.in_place
        self._kept_in = settings.kept_in or home
        self._settle, self._changed_at = settings.settle, 0.0
        self._inputs: InputFilter | None = None
        self._known: dict[str, tuple[Stamp, Entry]] = {}
        self._names: set[str] | None = None
        self._watcher: Watcher | None = None

    def _forget_stored(self) -> None:
        self._known = {}

    def _works_in_place(self) -> bool:
        """Decided once: the state's place must not move because a mount turned read-only."""
        if self._setting is not None:
            return self._setting
        last = self.last()
        return bool(last.in_place) if last else can_work_in(self._path)

    def _read(self) -> Revision:
        for _ in range(_MAX_SCANS):
            root, in_place = current_root(self._path), self._works_in_place()
            if self._watcher:
                self._watcher.follow(root)
            with suppress(FileNotFoundError):  # A file was deleted during the scan.
                if revision := self._read_if_settled(root, in_place):
                    return revision
            time.sleep(settling.QUIET_SECONDS)
        raise SourceError(
            f"The files in {self._path} keep changing",
            "They will be read as soon as they stop changing.",
        )

    def _read_if_settled(self, root: str, in_place: bool) -> Revision | None:
        scan, last = self._scan(root, in_place), self.last()
        if not (os.listdir(root) if in_place else scan.names):
            raise SourceError(
                f"The directory {self._path} is empty",
                "A volume that is not mounted looks the same, so nothing is changed. If the "
                "directory is meant to be empty, put any file in it.",
            )
        for path in scan.unreadable:
            if last and self.store.find(last.tree, path):
                raise SourceError(f"Cannot read {self._path / path}", "Restore its permissions.")
        before = {path: stamp for path, (stamp, _) in self._known.items()}
        if last and before and scan.files == before:
            return last
        settling.pause_after(before, scan.files)
        known = {path: self._entry(root, path, s, in_place) for path, s in scan.files.items()}
        if current_root(self._path) != root or self._scan(root, in_place).files != scan.files:
            return None
        tree = self._put_tree({path: entry for path, (_, entry) in known.items()})
        revision = Revision(
            id=tree[:40],
            tree=tree,
            home=str(self.home),
            time=datetime.now(UTC),
            in_place=str(self._path) if in_place else "",
        )
        if (
            last
            and last.in_place == revision.in_place
            and not self._is_new_revision(last, revision)
        ):
            revision = structs.replace(last, tree=tree)
        elif last and last.id == revision.id:  # An input is gone that the id never covered.
            revision = structs.replace(revision, id=object_id(f"{last.tree}{tree}".encode())[:40])
        self._changed_at = self._last_change(root, scan, last, tree)
        self._known = known
        return revision

    def _is_new_revision(self, last: Revision, revision: Revision) -> bool:
        changed = self.changed(last, revision)
        return (
            bool(changed)
            if changed is not None and revision.in_place
            else last.tree != revision.tree
        )

    def changed(self, old: Revision, new: Revision) -> frozenset[str] | None:
        """In place, a file that merely starts or stops counting as an input has not changed."""
        found = super().changed(old, new)
        if found is None or not (old.in_place and new.in_place):
            return found
        return frozenset(path for path in found if self._was_edited(path, old, new))

    def _was_edited(self, path: str, old: Revision, new: Revision) -> bool:
        if not self.store.find(new.tree, path):
            return not os.path.lexists(self._path / path) or _always_counts(path)
        is_own_script = is_script(path) and not path.startswith("../")
        if self.store.find(old.tree, path) or _always_counts(path) or is_own_script:
            return True
        try:
            times = (look(self._path / path).st_ctime for look in (os.lstat, os.stat))
            return max(times) > old.time.timestamp()
        except OSError:
            return True

    def _scan(self, root: str, in_place: bool) -> DirectoryScan:
        skip = _own_folder(root, self._kept_in)
        if not in_place:
            scan = DirectoryScan(root, skip, None)
            scan.add_folder("")
            return scan
        inputs = self._inputs = self._inputs or InputFilter(self.home)
        inputs.refresh()
        scan = DirectoryScan(root, skip, inputs.includes)
        scan.add_folder("")
        for path in inputs.folders:
            if path.startswith("../") and os.path.isdir(f"{root}/{path}"):
                scan.add_folder(path + "/")
        for path in inputs.reads:
            if path.startswith("../") and os.path.isfile(f"{root}/{path}"):
                scan.names.add(path)
                scan.add_file(path)
        # An apply that began during the scan has announced itself by now.
        inputs.refresh()
        touched = [p for p, (stamp, _) in self._known.items() if scan.files.get(p) != stamp]
        new = () if self._names is None else scan.names - self._names
        inputs.learn(root, scan.names, new, touched)
        self._names = scan.names
        scan.files = {path: stamp for path, stamp in scan.files.items() if inputs.includes(path)}
        return scan

    def _entry(self, root: str, path: str, stamp: Stamp, in_place: bool) -> tuple[Stamp, Entry]:
        if (known := self._known.get(path)) and known[0] == stamp:
            return known
        check_limits(path, size=stamp.size)
        whole = Path(root, path)
        if stamp.kind is Kind.LINK:
            # A link that leaves the source has to lead to the same place from the copy.
            target = os.path.realpath(whole)
            inside = Path(target).is_relative_to(root)
            content = os.fsencode(os.path.relpath(target, whole.parent) if inside else target)
        else:
            content = whole.read_bytes()
        return stamp, Entry(stamp.kind, object_id(content) if in_place else self.store.put(content))

    def _put_tree(self, files: Mapping[str, Entry]) -> str:
        tree: dict[str, Entry] = {}
        folders: dict[str, dict[str, Entry]] = {}
        for path, entry in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = entry
            else:
                tree[name] = entry
        for name, inner in folders.items():
            tree[name] = Entry(Kind.FOLDER, self._put_tree(inner))
        return self.store.put_tree(tree)

    def own_writes(self, files: Collection[str]) -> Mapping[str, frozenset[str]]:
        with self._lock:
            inputs = self._inputs or InputFilter(self.home)
            inputs.refresh()
            return inputs.own_writes(str(self._path), files)

    def trailers(self, since: str | None, revision: Revision) -> tuple[Trailer, ...]:
        return ()

    def commits(self, since: str, revision: Revision) -> tuple[CommitSummary, ...]:
        return ()

    def authors(
        self, since: str, revision: Revision, own: str, inputs: tuple[str, ...]
    ) -> tuple[Author, ...]:
        raise SourceError(f"The directory {self._path} has no commits")

    def revision_at(self, commit: str) -> Revision:
        raise SourceError(f"The directory {self._path} has no commits")

    def ancestor(self, commit: str, tip: Revision) -> Revision:
        return self.revision_at(commit)

    def restore(self, revision: Revision) -> Revision:
        return self.revision_at(revision.id)

    def contains(self, revision: str, commit: str) -> bool:
        return False

    def settles_in(self) -> float:
        return max(0.0, min(self._changed_at - time.time(), 0.0) + self._settle)

    def _last_change(
        self, root: str, scan: DirectoryScan, last: Revision | None, tree: str
    ) -> float:
        """Before the first read, the files date an edit, and their folder dates a deletion."""
        if self._known:
            return time.time()
        edited = self.changed(last, structs.replace(last, tree=tree)) if last else None
        times = [stamp.changed / 1e9 for stamp in scan.files.values()]
        for path in with_folders({*scan.files, *(edited or ())}).difference(scan.files):
            with suppress(OSError):
                times.append(os.stat(os.path.join(root, path)).st_ctime)
        return min(max(times, default=0.0), time.time())

    def watch(self, wake: Callable[[], None]) -> None:
        from reconciler.sources.directory.watching import Watcher

        with self._lock:
            self._watcher = Watcher(self._path, self.home, self._is_input, wake)
            with suppress(OSError):
                self._watcher.follow(current_root(self._path))

    def _is_input(self, path: str) -> bool:
        return self._inputs is None or self._inputs.includes(path)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()


def _always_counts(path: str) -> bool:
    """Outside the directory, a module's files count only from when a plan has loaded it."""
    return is_configuration(path) and not path.startswith("../")


def _own_folder(root: str, home: Path) -> str:
    """The data directory, if it lies inside the source."""
    real = Path(os.path.realpath(home))
    data = real.parent.parent if real.parent.name == "sources" else real
    return str(real if str(data) == root else data)
