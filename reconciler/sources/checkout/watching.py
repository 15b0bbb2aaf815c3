"""Learns from inotify which paths of a checkout a run has written, at no cost for each file.

A watch belongs to a folder and not to its path, so it lasts while the checkout moves from stack
to stack. The kernel queues an event before the write returns, so none is still under way when a
run ends. No thread reads the events; they wait in the queue.
"""

from __future__ import annotations

import posixpath
import sys
import threading
from typing import TYPE_CHECKING

from reconciler.sources.base import SourceError
from reconciler.sources.store.objects import Kind, Store

if TYPE_CHECKING:
    from inotify_simple import INotify

_MAX_IDLE_WATCHES = 16
_idle: dict[str, Watch] = {}
"""This process's watches by the id of their checkout, the least recently used first."""
_idle_lock = threading.Lock()


class Watch:
    def __init__(self) -> None:
        self.is_available = sys.platform == "linux"
        """False also if the system's limits leave no room to watch every folder."""
        self._inotify: INotify | None = None
        self._folders: dict[int, str] = {}
        self._tree = ""

    def start(self, store: Store, tree: str, files: str) -> None:
        """Drops the events so far, and watches the folders that the checkout has gained."""
        if self.is_available:
            try:
                self._add_missing(store, tree, files)
            except (OSError, SourceError) as failure:
                self.close()
                # A revision that was last watched may have left the store since.
                self.is_available = isinstance(failure, SourceError) and bool(self._tree)
                self._tree = ""
                self.start(store, tree, files)

    def _add_missing(self, store: Store, tree: str, files: str) -> None:
        from inotify_simple import INotify, flags

        self._inotify = self._inotify or INotify()
        missing = set() if self._tree else {""}
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                self._tree = ""
                missing.add("")
            elif event.mask & flags.IGNORED and event.wd in self._folders:
                missing.add(self._folders.pop(event.wd))  # It may have been made again since.
        if self._tree != tree:
            found = store.differences(store.tree(self._tree), store.tree(tree))
            missing.update(path for path, _, new in found if new and new.kind is Kind.FOLDER)
        mask = flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.CREATE | flags.DELETE
        mask |= flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW
        for path in missing:
            if (entry := store.find(tree, path)) and entry.kind is Kind.FOLDER:
                self._folders[self._inotify.add_watch(f"{files}/{path}", mask)] = path
        self._tree = tree

    def written(self) -> set[str] | None:
        """The paths written since the last call, or None if the queue has overflowed."""
        from inotify_simple import flags

        assert self._inotify
        found = set()
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                return None
            if not event.mask & flags.IGNORED and event.wd in self._folders:
                found.add(posixpath.join(self._folders[event.wd], event.name).rstrip("/"))
        return found

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify, self._folders = None, {}


def take_watch(checkout_id: str) -> Watch:
    with _idle_lock:
        return _idle.pop(checkout_id, None) or Watch()


def keep_watch(checkout_id: str, watch: Watch) -> None:
    with _idle_lock:
        _idle[checkout_id] = watch
        if len(_idle) > _MAX_IDLE_WATCHES:
            _idle.pop(next(iter(_idle))).close()
