"""Which files of a revision a stack has its own copy of, between its runs as well."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable
from functools import lru_cache

from reconciler.sources.store.objects import Entry, Kind, Store
from reconciler.system.limits import MIB

FOLDER = Entry(Kind.FOLDER, "")
_SMALL_SOURCE_PATHS = 100
_SMALL_SOURCE_BYTES = MIB


@lru_cache(maxsize=16)
def is_small(store: Store, tree: str) -> bool:
    """Whether a whole copy for each stack costs too little to be worth sharing."""
    size = 0
    for count, (_, entry) in enumerate(store.walk(store.tree(tree))):
        size += store.size(entry.id)
        if count >= _SMALL_SOURCE_PATHS or size > _SMALL_SOURCE_BYTES:
            return False
    return True


def lay_out(store: Store, tree: str, owned: Iterable[str]) -> dict[str, Entry]:
    """Lists what the revision has at, below and above these paths, parents first."""
    layout: dict[str, Entry] = {}
    for top in sorted(outermost(owned)):
        if found := store.find(tree, top):
            layout |= dict.fromkeys(folders_above(top), FOLDER)
            for path, entry in [(top, found), *store.walk(store.below(found), top and top + "/")]:
                layout[path] = FOLDER if entry.kind is Kind.FOLDER else entry
    layout.pop("", None)
    return layout


def folders_above(path: str) -> list[str]:
    """Starts with the root, which is the empty path."""
    steps = path.split("/") if path else []
    return ["/".join(steps[:depth]) for depth in range(len(steps))]


def is_within(path: str, tops: Collection[str]) -> bool:
    while path and path not in tops:
        path = posixpath.dirname(path)
    return path in tops


def outermost(paths: Iterable[str]) -> set[str]:
    """Leaves out each path that lies below another."""
    every = set(paths)
    return {path for path in every if every.isdisjoint(folders_above(path))}
