"""Gives a worker one stack's files at one revision, for the length of a run."""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec import structs

from reconciler.sources.base import Revision, SourceError
from reconciler.sources.checkout.history import StoredHistory
from reconciler.sources.checkout.mirrors import Mirror, borrow_mirror
from reconciler.sources.checkout.working_tree import MIRROR_LINK, WorkingTree
from reconciler.sources.directory.settling import wait_until_settled
from reconciler.sources.store.notes import Activity, read_note, write_note
from reconciler.sources.store.objects import Kind, store_of
from reconciler.system.files import locked, remove

if TYPE_CHECKING:
    from reconciler.engine.stack import FileHistory


@contextmanager
def check_out(revision: Revision, stack: str, path: str) -> Iterator[Checkout]:
    """Prepares the stack's files, after waiting for any other run of the same stack."""
    stack_home = stack_home_of(Path(revision.home), stack)
    with ExitStack() as cleanup:
        lock_stack_home(stack_home, cleanup)
        yield open_checkout(revision, stack_home, path, cleanup)


def stack_home_of(home: Path, stack: str) -> Path:
    """The folder with a stack's working tree, its lock and its notes."""
    return home / "stacks" / quote(stack, safe="").replace("..", "%2E%2E")


def lock_stack_home(stack_home: Path, cleanup: ExitStack) -> None:
    with _preparing():
        stack_home.mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(locked(stack_home / "lock"))


def open_checkout(revision: Revision, stack_home: Path, path: str, cleanup: ExitStack) -> Checkout:
    """The caller has locked the place."""
    folder = posixpath.normpath(path)
    if folder.startswith("/") or folder.split("/")[0] == "..":
        raise SourceError(f"The path {path!r} leaves the source", "Name a folder inside it.")
    kind = _InPlace if revision.in_place else _Copy
    checkout = kind(revision, stack_home, "" if folder == "." else folder)
    with _preparing():
        checkout.enter(cleanup)
    return checkout


@contextmanager
def _preparing() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise SourceError("Cannot prepare the stack's files", str(failure)) from None


class Checkout:
    folder_gone = False
    file_history: FileHistory | None = None

    def __init__(self, revision: Revision, stack_home: Path, path: str) -> None:
        self._revision, self._stack_home, self._path = revision, stack_home, path
        self.in_place = bool(revision.in_place)
        self.root = Path(revision.in_place) if self.in_place else stack_home / "tree"
        self.directory = self.root / path

    def enter(self, cleanup: ExitStack) -> None:
        raise NotImplementedError

    def will_write(self) -> None:
        """Says that files written from now on are the stack's own."""
        raise NotImplementedError

    def seed_state(self) -> bytes | None:
        """The state file that came with the source, unless that file is itself the state."""
        return None

    def inputs(self, folders: Iterable[Path], reads: Iterable[Path]) -> frozenset[str]:
        """The paths of the source that the stack depends on, as `touches` takes them."""
        return frozenset({self._path or ".", *self._relative({*folders, *reads})})

    def _relative(self, paths: Iterable[Path]) -> set[str]:
        """A file that is reached through a link counts under both names."""
        root, real_root = str(self.root), os.path.realpath(self.root)
        mirrors = os.path.realpath(f"{self._revision.home}/mirrors") + "/"
        found = set()
        for path in paths:
            whole = os.path.join(self.directory, path)
            real = os.path.realpath(whole)
            found.add(os.path.relpath(whole, root))
            if real.startswith(mirrors):
                found.add("/".join(real.removeprefix(mirrors).split("/")[2:]) or ".")
            else:
                found.add(os.path.relpath(real, real_root))
        return found if self.in_place else {path for path in found if not path.startswith("../")}


class _InPlace(Checkout):
    def enter(self, cleanup: ExitStack) -> None:
        if not self.root.is_dir() or not os.listdir(self.root):
            raise SourceError(f"The directory {self.root} is gone or empty", "Restore it.")
        self._activity = read_note(self._stack_home / "activity.json", Activity) or Activity()
        wait_until_settled(self._revision, {self._path or ".", *self._activity.folders})
        self.folder_gone = not self.directory.is_dir()
        self._end_writing()
        cleanup.callback(self._end_writing)

    def _record_activity(self, **changes: object) -> None:
        activity = structs.replace(self._activity, **changes)
        if activity != self._activity:
            write_note(self._stack_home / "activity.json", activity)
            self._activity = activity

    def _end_writing(self) -> None:
        if self._activity.writing_until is None:
            self._record_activity(writing_until=time.time_ns())

    def will_write(self) -> None:
        self._record_activity(writing_from=time.time_ns(), writing_until=None)

    def inputs(self, folders: Iterable[Path], reads: Iterable[Path]) -> frozenset[str]:
        modules, files = self._relative(folders), self._relative(reads)
        # A configuration that did not load names no folders, yet a fix to it must be seen.
        kept = tuple(sorted(modules)) or self._activity.folders
        self._record_activity(folders=kept, reads=tuple(sorted(files)))
        return frozenset({self._path or ".", *kept, *files})


class _Copy(Checkout):
    def enter(self, cleanup: ExitStack) -> None:
        self._store = store = store_of(self._revision.home)
        self._mirror: Mirror | None = None
        tree = self._revision.tree
        self.folder_gone = self._is_gone()
        self._tree = WorkingTree(store, self._stack_home)
        self._tree.move_to(tree, self._path)
        if self._tree.borrows:
            self._borrow(cleanup)
        self._tree.make_folder(self._path)
        self.file_history = StoredHistory(self._revision, self.root, self._path)

    def _is_gone(self) -> bool:
        path = self._path
        while (found := self._store.find(self._revision.tree, path)) is None:
            path = posixpath.dirname(path)
        if found.kind is not Kind.FOLDER:
            what = "a link" if found.kind is Kind.LINK else "a file"
            raise SourceError(f"{path!r} is {what}", "A stack's path has to name a real folder.")
        return path != self._path

    def _borrow(self, cleanup: ExitStack) -> None:
        link = self._stack_home / MIRROR_LINK
        previous = link.readlink().parent.name if link.is_symlink() else ""
        home = Path(self._revision.home)
        mirror = cleanup.enter_context(
            borrow_mirror(self._store, home, self._stack_home.name, previous)
        )
        self._mirror = mirror
        if mirror.name != previous:
            remove(link)
            link.symlink_to(f"../../mirrors/{mirror.name}/files")
        self._collect_writes(mirror)  # A run that was killed may have left some.
        mirror.move_to(self._revision.tree)
        cleanup.callback(self._collect_writes, mirror)

    def _collect_writes(self, mirror: Mirror) -> None:
        if not mirror.writer:
            return
        tree = mirror.tree if self._store.has(mirror.tree) else ""
        written = mirror.written() if tree else []
        if written:
            self._tree.adopt(mirror.files, written)
        mirror.release(modified=any(self._store.find(tree, path) for path in written))

    def will_write(self) -> None:
        if self._mirror:
            self._mirror.writer = self._stack_home.name

    def seed_state(self) -> bytes | None:
        found = self._store.find(self._revision.tree, f"{self._path}/terraform.tfstate")
        is_file = found and found.kind in (Kind.FILE, Kind.PROGRAM)
        return self._store.read(found.id) if found and is_file else None
