"""Answers questions about a stack's inputs from a revision's tree in the store.

The store has only what the source has, so nothing that a stack generates in its checkout counts.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from reconciler.sources.base import with_folders
from reconciler.sources.store.objects import Kind, Store
from reconciler.system import globs


class StoredFiles:
    def __init__(self, store: Store, tree: str, root: Path, folder: str) -> None:
        self._store, self._tree, self._root, self._folder = store, tree, root, folder

    def digest(self, paths: Sequence[str], modules: Sequence[Path] = ()) -> str:
        """It is empty if the revision has none of them."""
        store, tree = self._store, self._tree
        named = [posixpath.join(self._folder, path) for path in paths]
        named += [
            os.path.relpath(os.path.realpath(m), os.path.realpath(self._root)) for m in modules
        ]
        reached = (match for path in self.reached(named) for match in self._matches(path))
        found = {path: entry for path in reached if (entry := store.find(tree, path))}
        return sha256(ascii(sorted(found.items())).encode()).hexdigest()[:32] if found else ""

    def reached(self, paths: Iterable[str]) -> set[str]:
        """These paths or globs, with every link on the way to them or below them, and its target.

        All are from the source's root, which is the empty path. Those that leave it are dropped.
        """
        found: set[str] = set()
        unvisited = list(paths)
        seen = set(unvisited)
        while unvisited:
            path = unvisited.pop()
            resolved = self._store.resolve(self._tree, path)
            if resolved is None:
                # A link that leaves the source may be changed into one that does not.
                found.update(self._links_on_way(path))
            else:
                found.update([resolved.path, *resolved.links])
                links = set(self.links_at(resolved.path)) - seen
                unvisited += links
                seen |= links
        return found

    def _links_on_way(self, path: str) -> Iterator[str]:
        for step in with_folders([posixpath.normpath(path)]):
            entry = self._store.find(self._tree, step)
            if entry and entry.kind is Kind.LINK:
                yield step

    def links_at(self, path: str) -> Iterator[str]:
        for match in self._matches(path):
            entry = self._store.find(self._tree, match)
            if entry and entry.kind is Kind.LINK:
                yield match
            elif entry and entry.kind is Kind.FOLDER:
                yield from (posixpath.join(match, n) for n in _links_in(self._store, entry.id))

    def _matches(self, path: str) -> Iterator[str]:
        yield path
        if globs.has_wildcard(path):
            folder = globs.fixed_folder(path)
            below = self._store.below(self._store.find(self._tree, folder))
            everything = self._store.walk(below, f"{folder}/" if folder else "")
            yield from (each for each, _ in everything if globs.captures(path, each) is not None)


@lru_cache(maxsize=8192)
def _links_in(store: Store, tree: str) -> tuple[str, ...]:
    found: list[str] = []
    for name, entry in store.tree(tree).items():
        if entry.kind is Kind.LINK:
            found.append(name)
        elif entry.kind is Kind.FOLDER:
            found += [f"{name}/{inner}" for inner in _links_in(store, entry.id)]
    return tuple(found)
