"""Keeps the files of earlier revisions, so that a teardown can have those that were deleted.

A record refers to them by a name that depends only on what the configuration's folders hold, so an
unrelated commit rewrites no record. The name still pins whole revisions, since a key or a script
may lie anywhere: the first and the latest that had that name. They are kept in the store, where a
force push cannot remove them. The name ends in the first one's commit, by which a new data
directory can fetch it again.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reconciler.sources.base import Revision, SourceError
from reconciler.sources.git.importer import import_again
from reconciler.sources.store.notes import Pin, read_note, write_note
from reconciler.sources.store.objects import Kind, object_id, store_of
from reconciler.state.model import Script

_NAME = re.compile(r"[0-9a-f]{32}-(?P<commit>[0-9a-f]{40,64})")
_MODES = {Kind.FILE: 0o644, Kind.PROGRAM: 0o755}


class StoredHistory:
    def __init__(self, revision: Revision, root: Path, path: str) -> None:
        self._revision, self._root, self._path = revision, root, path
        self._store, self._tree = store_of(revision.home), revision.tree
        self._pins = root.parent / "history"

    def remember(self, folders: Iterable[Path]) -> str:
        paths = sorted({os.path.relpath(folder, self._root) for folder in folders})
        found = [(path, self._store.find(self._tree, path.removesuffix("."))) for path in paths]
        digest = object_id(ascii([(path, one.id) for path, one in found if one]).encode())[:32]
        names = (pin.name for pin in self._pins.glob(f"{digest}-*") if _NAME.fullmatch(pin.name))
        name = next(names, f"{digest}-{self._revision.id}")
        pin = read_note(self._pins / name, Pin)
        if pin is None or pin.latest != self._tree:
            self._pins.mkdir(exist_ok=True)
            write_note(self._pins / name, Pin(pin.first if pin else self._tree, self._tree))
        return name

    def keep_only(self, revisions: Collection[str]) -> None:
        """Lets the source's next sweep delete what only other names need."""
        for pin in self._pins.glob("*"):
            if pin.name not in revisions:
                pin.unlink()

    def _trees_named(self, name: str) -> list[str]:
        if not (parts := _NAME.fullmatch(name)):
            return []
        pin = read_note(self._pins / name, Pin)
        trees = list(filter(self._store.has, dict.fromkeys((pin.latest, pin.first) if pin else ())))
        if not trees and self._revision.is_commit:
            with suppress(SourceError):
                trees.append(import_again(Path(self._revision.home), parts["commit"]))
        return trees

    def deleted_since(self, revision: str) -> Iterator[Script]:
        store, seen = self._store, set()
        for tree in self._trees_named(revision):
            with suppress(SourceError):
                for path, old, new in store.differences(store.tree(tree), store.tree(self._tree)):
                    if old and old.kind in _MODES and new is None and path not in seen:
                        seen.add(path)
                        relative = posixpath.relpath(f"/{path}", f"/{self._path}")
                        yield Script(relative, store.read(old.id), _MODES[old.kind])
