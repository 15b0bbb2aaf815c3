"""File system events, which tell the daemon to read a directory before the next poll."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import structlog
from watchdog import events
from watchdog.observers import Observer

from reconciler.system.file_names import is_ignored

_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]


class Watcher(events.FileSystemEventHandler):
    def __init__(
        self, path: Path, home: Path, is_input: Callable[[str], bool], wake: Callable[[], None]
    ) -> None:
        self._path, self._home, self._is_input, self._wake = path, home, is_input, wake
        self._followed = ("", 0)
        self._links: list[str] = []
        self._failed = False
        self._observer = Observer()
        self._observer.start()

    def follow(self, root: str) -> None:
        """Watches the real directory, and each link on the way to it. Every fetch calls this."""
        followed = root, os.stat(root).st_ino
        if followed == self._followed and not self._failed:
            return
        self._followed = followed
        self._observer.unschedule_all()
        candidates = (self._path / "..data", self._path, *self._path.parents)
        self._links = [str(path) for path in candidates if path.is_symlink()]
        try:
            for link in self._links:
                self._observer.schedule(self, os.path.dirname(link), event_filter=_WRITES)
            self._observer.schedule(self, root, recursive=True, event_filter=_WRITES)
            self._failed = False
        except OSError as failure:
            if not self._failed:
                message = "cannot watch the directory; until that works, only polls find changes"
                structlog.get_logger().warning(message, path=root, reason=failure.strerror)
            self._failed = True

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = (os.fsdecode(event.src_path), os.fsdecode(event.dest_path))
        if any(self._concerns(path, event.is_directory) for path in paths):
            self._wake()

    def _concerns(self, path: str, is_folder: bool) -> bool:
        root = self._followed[0]
        if path in self._links or path == root:
            return True
        if not path.startswith(root + "/") or path.startswith(str(self._home)):
            return False
        inner = path.removeprefix(root + "/")
        return not any(map(is_ignored, inner.split("/"))) and (is_folder or self._is_input(inner))

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
