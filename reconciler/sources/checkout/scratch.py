"""Lets a command read a source and a stack's files without changing what the daemon keeps of them.

The command works in a scratch copy of the source's home. There it may fetch, and move a working
tree to any revision.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from reconciler.sources.base import Revision, SourceError, touches, with_folders
from reconciler.sources.checkout.checkout import (
    Checkout,
    check_out,
    lock_stack_home,
    open_checkout,
    stack_home_of,
)
from reconciler.sources.checkout.pool import POOL
from reconciler.sources.store.notes import Manifest, read_note
from reconciler.sources.store.objects import store_of

_CONTENT_ADDRESSED = ("store-1/[0-9a-f]*", "objects/??/*", "objects/pack/*", "lfs/objects/*/*/*")
_CHECKOUTS = (POOL, "mirrors", "links", "states", "stacks")


def copy_home(home: Path, scratch: Path) -> None:
    """Copies all but the checkouts. Files that never change are linked to instead."""

    def copy(source: str, target: str) -> None:
        if any(map(Path(source).match, _CONTENT_ADDRESSED)):
            os.symlink(source, target)
        else:
            _copy_file(source, target)

    def skipped(folder: str, _names: list[str]) -> Collection[str]:
        return _CHECKOUTS if Path(folder) == home else ()

    if not home.is_dir():
        return
    scratch.mkdir(mode=0o700, parents=True)
    # A running daemon names a revision only once its files are stored, so the note goes first.
    for note in (home / "fetched.json", *home.glob("stacks/*/activity.json")):
        (scratch / note.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
        _copy_file(str(note), str(scratch / note.relative_to(home)))
    shutil.copytree(home, scratch, ignore=skipped, copy_function=copy, dirs_exist_ok=True)


@contextmanager
def check_out_to_read(
    revision: Revision, stack: str, path: str, home: Path, inputs: Collection[str] | None
) -> Iterator[Checkout]:
    """`revision` is in a scratch copy of `home`, and `inputs` are the paths that the stack reads.

    The stack's own working tree is used if it has those inputs already, since a configuration can
    see the tree's absolute path. Otherwise that tree is copied, with its generated files.
    """
    place = stack_home_of(home, stack)
    with ExitStack() as held:
        if not revision.in_place and (place / "tree").is_dir():
            lock_stack_home(place, held)
            manifest = read_note(place / "manifest.json", Manifest) or Manifest()
            if inputs is not None and _has_inputs(manifest.tree, revision, inputs):
                kept = replace(revision, home=str(home), tree=manifest.tree)
                yield open_checkout(kept, place, path, held)
                return
            copy = stack_home_of(Path(revision.home), stack)
            shutil.copytree(place, copy, symlinks=True, copy_function=_copy_file)
    with check_out(revision, stack, path) as checkout:
        yield checkout


def _has_inputs(tree: str, revision: Revision, inputs: Collection[str]) -> bool:
    store = store_of(revision.home)
    with suppress(SourceError):
        if tree and store.has(tree):
            found = store.differences(store.tree(tree), store.tree(revision.tree))
            return not touches(with_folders(path for path, *_ in found), inputs)
    return False


def _copy_file(source: str, target: str) -> None:
    """Leaves out sockets and pipes, files that are there already, and those that went meanwhile."""
    with suppress(FileNotFoundError):
        if os.path.isfile(source) and not os.path.lexists(target):
            shutil.copy2(source, target)
