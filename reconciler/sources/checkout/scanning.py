"""Finds what a run has done to a checkout by looking at every file."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator, Mapping

from reconciler.sources.store.objects import Entry, Kind, Store, Tree

_FOLDER = Kind.FOLDER
"""Looking a member up in its enum for each file would slow a scan down by a tenth."""


def folder_inodes(store: Store, tree: str, root: str) -> dict[str, int]:
    """A folder that is renamed into another's place brings files whose times have not changed."""
    folders = [path for path, entry in store.walk(store.tree(tree)) if entry.kind is Kind.FOLDER]
    return {path: os.lstat(f"{root}/{path}").st_ino for path in folders}


class Scan:
    """`start` is the status of a folder that was made with the checkout, and touched at the start.

    It gives the time by the file system's own clock, and the mode and owner that files were given.
    """

    def __init__(
        self,
        store: Store,
        root: str,
        start: os.stat_result,
        skipped: Collection[str],
        inodes: Mapping[str, int],
    ) -> None:
        self._store, self._root, self._start = store, root, start
        self._skipped, self._inodes = skipped, inodes

    def written(self, entry: Entry, path: str = "") -> Iterator[str]:
        """The outermost paths that are not as the revision has them: new, changed or gone."""
        target, since = f"{self._root}/{path}", self._start.st_ctime_ns
        try:
            found = os.lstat(target)
        except FileNotFoundError:
            yield path
            return
        if entry.kind is not Kind.FOLDER:
            # Within one tick of the clock, only the content can tell who wrote last.
            if found.st_ctime_ns > since or self._differs(entry, target, found):
                yield path
            return
        is_replaced = self._inodes.get(path, found.st_ino) != found.st_ino
        if is_replaced or self._differs(entry, target, found):
            yield path
            return
        prefix, children = path and path + "/", self._store.tree(entry.id)
        if found.st_ctime_ns >= since:
            yield from (prefix + name for name in os.listdir(target) if name not in children)
        for name in _suspects(target, children, since):
            if prefix + name not in self._skipped:
                yield from self.written(children[name], prefix + name)

    def _differs(self, entry: Entry, target: str, found: os.stat_result) -> bool:
        start = self._start
        if (found.st_uid, found.st_gid) != (start.st_uid, start.st_gid):
            return True
        if entry.kind is Kind.FOLDER:
            return found.st_mode != start.st_mode
        if entry.kind is Kind.LINK:
            is_link = stat.S_ISLNK(found.st_mode)
            return not is_link or os.fsencode(os.readlink(target)) != self._store.read(entry.id)
        mode = start.st_mode & (0o777 if entry.kind is Kind.PROGRAM else 0o666)
        if found.st_mode != stat.S_IFREG | mode or found.st_nlink > 1:
            return True
        with open(target, "rb") as file:
            return file.read() != self._store.read(entry.id)


def _suspects(folder: str, children: Tree, since: int) -> list[str]:
    """All but the files that are older than the run. A scan spends its time in this loop."""
    found, descriptor = [], os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name, entry in children.items():
            try:
                if entry.kind is _FOLDER or os.lstat(name, dir_fd=descriptor).st_ctime_ns >= since:
                    found.append(name)
            except FileNotFoundError:
                found.append(name)
    finally:
        os.close(descriptor)
    return found
