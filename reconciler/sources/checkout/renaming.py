"""Gives a renamed stack the generated files and the pinned revisions of its old working tree."""

from __future__ import annotations

import posixpath
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.checkout import open_working_tree, stack_home_of
from reconciler.sources.checkout.working_tree import WorkingTree
from reconciler.system.files import locked, remove


class StackTree(Struct, frozen=True):
    source_home: Path
    stack: str
    folder: str

    @property
    def stack_home(self) -> Path:
        return stack_home_of(self.source_home, self.stack)

    def open(self) -> WorkingTree:
        return open_working_tree(str(self.source_home), self.stack_home)


@contextmanager
def locked_trees(*trees: StackTree) -> Iterator[None]:
    """Takes the locks that a checkout holds, without waiting for them."""
    with ExitStack() as locks:
        for tree in trees:
            try:
                tree.stack_home.mkdir(parents=True, exist_ok=True)
                locks.enter_context(locked(tree.stack_home / "lock", wait=False))
            except BlockingIOError:
                summary = f"A command is using the stack {tree.stack}"
                raise SourceError(summary, "Try again once it has ended.") from None
            except OSError as failure:
                raise SourceError("Cannot lock the stack's files", str(failure)) from None
        yield


@contextmanager
def carrying_tree(old: StackTree, new: StackTree) -> Iterator[None]:
    """The body records the rename.

    The old files stay where they are, since a state or a teardown may name them by absolute paths.
    """
    pins = old.stack_home / "history"
    try:
        _copy_generated(old, new)
        if pins.is_dir():
            shutil.copytree(pins, new.stack_home / pins.name, dirs_exist_ok=True)
    except OSError as failure:
        raise SourceError("Cannot copy the stack's generated files", str(failure)) from None
    yield
    shutil.rmtree(pins, ignore_errors=True)


def _copy_generated(old: StackTree, new: StackTree) -> None:
    """Each file keeps its path relative to the stack's folder, which is how a state names it."""
    source, target = old.open(), new.open()
    if not (generated := source.generated()):
        return
    target.reset()
    for path in generated:
        relative = posixpath.relpath(f"/{path}", f"/{old.folder}")
        moved = posixpath.normpath(posixpath.join(new.folder, relative))
        if not moved.startswith("../"):
            target.make_folder(posixpath.dirname(moved))
            remove(target.root / moved)
            shutil.copy2(source.root / path, target.root / moved, follow_symlinks=False)
