"""Converts a working tree of release 0.1.0, in which most paths were links into a shared mirror."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.working_tree import WorkingTree
from reconciler.sources.store.objects import Store
from reconciler.system.files import remove


def upgrade_tree(store: Store, working: WorkingTree) -> None:
    """Each step can be repeated after a kill."""
    home, link = working.stack_home.parent.parent, working.stack_home / "mirror"
    working.remove_mirror_links()
    if link.is_symlink():
        mirror = home / "mirrors" / link.readlink().parent.name
        if _text(mirror / "writer") == working.stack_home.name:
            with suppress(SourceError):
                _take_generated(store, mirror, working)
            remove(mirror / "writer")
        link.unlink()
    with suppress(OSError):  # Other stacks are doing the same.
        for mirror in home.glob("mirrors/*"):
            if not _text(mirror / "writer"):
                remove(mirror)
        remove(home / "links")
        os.rmdir(home / "mirrors")
    working.mark_upgraded()


def _take_generated(store: Store, mirror: Path, working: WorkingTree) -> None:
    """An apply that was killed has left in the mirror what it wrote through the links."""
    tree, files = _text(mirror / "tree"), mirror / "files"
    for parent, folders, names in os.walk(files) if tree else ():
        folder = parent.removeprefix(str(files)).lstrip("/")
        for name in {*folders, *names} - store.below(store.find(tree, folder)).keys():
            working.make_folder(folder)
            if not os.path.lexists(target := working.root / folder / name):
                os.rename(files / folder / name, target)
            if name in folders:
                folders.remove(name)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""
