"""The whole checkouts of a source that no stack is using.

A checkout is taken and given back by renaming its folder, so it needs no lock, and one that is in
the pool is always exactly the revision in its name. There are at most as many as stacks have
lately run at once, and each moves between revisions by their difference.
"""

from __future__ import annotations

import os
import posixpath
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reconciler.sources.base import SourceError
from reconciler.sources.store.objects import Entry, Kind, Store
from reconciler.system.files import locked, remove

POOL = "pool"
FILES = "files"
"""The folder of a checkout that holds the revision's files."""
_IDLE_SECONDS = 600
_POLL_SECONDS = 0.01


class _Name(NamedTuple):
    boot: str
    """The files are never synced to disk, so they are not trusted after the machine restarts."""
    id: str
    tree: str


def new_checkout_id() -> str:
    """An id stands for one set of folders, and changes when one leaves the checkout."""
    return os.urandom(8).hex()


class CheckoutPool:
    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._directory = f"{home}/{POOL}"

    def take(self, tree: str, target: str) -> str:
        """Puts a checkout of the revision at `target`, and returns its id.

        One checkout is built at a time. A stack that waits meanwhile takes the first to come back,
        so a burst of short runs shares a few checkouts, and long runs each get their own.
        """
        while (found := self._take_idle(tree, target)) is None:
            os.makedirs(self._directory, exist_ok=True)
            with suppress(BlockingIOError), locked(Path(self._directory), wait=False):
                os.mkdir(target)
                return self._build(tree, f"{target}/{FILES}")
            time.sleep(_POLL_SECONDS)
        if found.tree == tree:
            return found.id
        with suppress(SourceError, OSError):
            if self._store.has(found.tree):
                self._update(found.tree, tree, f"{target}/{FILES}")
                return found.id
        return self._build(tree, f"{target}/{FILES}")

    def give_back(self, checkout: str, checkout_id: str, tree: str) -> None:
        os.rename(checkout, self._path(_Name(_boot_id(), checkout_id, tree)))

    def _path(self, name: _Name) -> str:
        return f"{self._directory}/{'.'.join(name)}"

    def _take_idle(self, tree: str, target: str) -> _Name | None:
        """The order is fixed, so that checkouts which are not needed stay idle and expire."""
        try:
            listed = [name.split(".") for name in os.listdir(self._directory)]
        except FileNotFoundError:
            return None
        names = [_Name(*parts) for parts in listed if len(parts) == len(_Name._fields)]
        taken = None
        for name in sorted(names, key=lambda name: (name.tree != tree, name.id)):
            path, is_trusted = self._path(name), name.boot == _boot_id()
            with suppress(FileNotFoundError):  # Another stack was quicker.
                if is_trusted and taken is None:
                    os.rename(path, target)
                    taken = name
                elif not is_trusted or time.time() - os.stat(path).st_mtime > _IDLE_SECONDS:
                    os.rename(path, expired := f"{target}/expired" if taken else target)
                    remove(expired)
        return taken

    def _build(self, tree: str, files: str) -> str:
        remove(files)
        self._store.write_all(Entry(Kind.FOLDER, tree), files)
        return new_checkout_id()

    def _update(self, old: str, new: str, files: str) -> None:
        store = self._store
        for path, before, after in store.differences(store.tree(old), store.tree(new)):
            if before and after and before.kind is after.kind is Kind.FOLDER:
                continue
            # What lay in a folder went with it, and a link may stand in its place by now.
            parent = store.find(new, posixpath.dirname(path))
            if before and parent and parent.kind is Kind.FOLDER:
                remove(f"{files}/{path}")
            if after:
                store.write_out(after, f"{files}/{path}")


@cache
def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return str(round((time.time() - time.monotonic()) / 10))
