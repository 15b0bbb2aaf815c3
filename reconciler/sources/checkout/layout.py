"""Which files of a revision a stack gets its own copy of.

A copy of a whole monorepo for each of its stacks would grow with the square of their number. So
a stack owns its folder and whatever its files name by a relative path, such as `../modules/x`,
and so on from there. The folders above those are real too. All else is borrowed: a link into a
mirror of the same revision. A path that is only worked out at run time therefore reads the same.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice

from reconciler.sources.base import with_folders
from reconciler.sources.store.objects import Entry, Kind, Store, Tree
from reconciler.system.file_names import is_configuration, is_script

FOLDER = Entry(Kind.FOLDER, "")
BORROWED = Entry(Kind.BORROWED, "")
_SMALL_SOURCE = 100
"""A source with up to this many files and folders is copied whole."""
_MENTION = re.compile(r"(?<![\w.])\.\.(?![\w.])(?:/[\w.@+-]+)*(?:/?[$%*])?")


def lay_out(
    store: Store, root: str, wanted: Iterable[str], stack: str, is_real: Callable[[str], bool]
) -> dict[str, Entry]:
    """Lists the working tree, parents first. A folder for which `is_real` holds stays one."""
    owned = {""} if _is_small(store, root) else _referenced_paths(store, root, stack) | set(wanted)
    opened = with_folders(owned)
    layout: dict[str, Entry] = {}

    def add(tree: Tree, prefix: str, owning: bool) -> None:
        for name, entry in tree.items():
            path = prefix + name
            mine = owning or path in owned
            if entry.kind is not Kind.FOLDER:
                layout[path] = entry if mine or entry.kind is Kind.LINK else BORROWED
            elif mine or path in opened or is_real(path):
                layout[path] = FOLDER
                add(store.tree(entry.id), path + "/", mine)
            else:
                layout[path] = BORROWED

    add(store.tree(root), "", "" in owned)
    return layout


@lru_cache(maxsize=16)
def _is_small(store: Store, root: str) -> bool:
    return next(islice(store.walk(store.tree(root)), _SMALL_SOURCE, None), None) is None


def _referenced_paths(store: Store, root: str, stack: str) -> set[str]:
    owned: set[str] = set()
    pending = [stack]
    while pending and "" not in owned:
        if (top := pending.pop()) in owned:
            continue
        owned.add(top)
        if top and (found := store.find(root, top)):
            for path, entry in [(top, found), *store.walk(store.below(found), top + "/")]:
                if entry.kind is Kind.LINK or (
                    entry.kind is not Kind.FOLDER and (is_configuration(path) or is_script(path))
                ):
                    pending += _targets(_mentions(store, entry), {stack, posixpath.dirname(path)})
    return owned


def _targets(mentions: Iterable[str], bases: set[str]) -> list[str]:
    """A relative path starts at its own file's folder, or where commands run."""
    paths = [posixpath.normpath(posixpath.join(b, text)) for b in bases for text in mentions]
    return ["" if path == "." else path for path in paths if not path.startswith(("..", "/"))]


@lru_cache(maxsize=8192)
def _mentions(store: Store, entry: Entry) -> frozenset[str]:
    text = os.fsdecode(store.read(entry.id))
    if entry.kind is Kind.LINK:
        return frozenset([text])
    # Where a path goes on with an expression, no such name exists: only its folder becomes real.
    return frozenset(match[0] for match in _MENTION.finditer(text))
