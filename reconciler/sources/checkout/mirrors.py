"""Whole copies of a source, each lent to one running stack at a time.

There are only as many as stacks have run at once, and each moves between revisions by their
difference. Since the loan is exclusive, nothing changes under a run, and whatever is found
written there afterwards belongs to the borrower.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

from reconciler.sources.base import SourceError
from reconciler.sources.store.objects import Entry, Kind, Store
from reconciler.system.files import is_folder, locked, remove


class Mirror:
    def __init__(self, store: Store, directory: Path) -> None:
        self._store = store
        self.name = directory.name
        self.files = directory / "files"
        self._tree = directory / "tree"
        self._checked = directory / "checked"
        self._writer = directory / "writer"

    @property
    def tree(self) -> str:
        return _text(self._tree)

    @property
    def writer(self) -> str:
        """The stack that may have written here. No other gets the mirror until it has checked."""
        return _text(self._writer)

    @writer.setter
    def writer(self, stack: str) -> None:
        self._writer.write_text(stack)

    def move_to(self, tree: str) -> None:
        old = self.tree if self.files.exists() else ""
        if old == tree:
            return
        # Without this file a mirror counts as empty, so an update that is cut short starts over.
        self._tree.unlink(missing_ok=True)
        with suppress(SourceError, OSError):
            if old and self._store.has(old):
                self._update(old, tree)
                return
        remove(self.files)
        self.files.mkdir()
        self._update("", tree)
        self._checked.touch()

    def _update(self, old: str, new: str) -> None:
        store = self._store
        for path, before, after in store.differences(store.tree(old), store.tree(new)):
            target = f"{self.files}/{path}"
            if after and after.kind is Kind.FOLDER and before and is_folder(target):
                continue
            # What lay in a folder went with it, and a link may stand in its place by now.
            folder = store.find(new, os.path.dirname(path)) if after is None else None
            if old and (after or (folder and folder.kind is Kind.FOLDER)):
                remove(target)
            if after:
                store.write_out(after, target)
        self._tree.write_text(new)

    def written(self) -> list[str]:
        """The paths that are not as the revision has them: new, changed or gone."""
        since, found = self._checked.stat().st_ctime_ns, []
        prefix = f"{self.files}/"
        for path, entry in _paths(self._store, self.tree):
            try:
                if os.lstat(prefix + path).st_ctime_ns >= since:
                    found += self._differences(path, entry)
            except OSError:
                found.append(path)
        return found

    def _differences(self, path: str, entry: Entry) -> list[str]:
        target = self.files / path
        if entry.kind is Kind.FOLDER:
            extra = set(os.listdir(target)) - self._store.tree(entry.id).keys()
            return [os.path.join(path, name) for name in extra] if is_folder(target) else [path]
        if entry.kind is Kind.LINK:
            same = os.fsencode(os.readlink(target)) == self._store.read(entry.id)
        else:
            runs = bool(target.lstat().st_mode & 0o100)
            same = runs == (entry.kind is Kind.PROGRAM)
            same = same and target.read_bytes() == self._store.read(entry.id)
        return [] if same else [path]

    def release(self, modified: bool) -> None:
        if modified:
            self._tree.unlink(missing_ok=True)
        self._checked.touch()
        self._writer.unlink(missing_ok=True)


@contextmanager
def borrow_mirror(store: Store, home: Path, stack: str, previous: str) -> Iterator[Mirror]:
    for name in chain([previous] if previous else [], map(str, count())):
        directory = home / "mirrors" / name
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(locked(directory / "lock", wait=False))
            except BlockingIOError:
                continue
            mirror = Mirror(store, directory)
            if mirror.writer in ("", stack):
                yield mirror
                return


@lru_cache(maxsize=2)
def _paths(store: Store, tree: str) -> list[tuple[str, Entry]]:
    return [("", Entry(Kind.FOLDER, tree)), *store.walk(store.tree(tree))]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""
