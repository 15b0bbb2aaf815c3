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
from reconciler.sources.checkout.layout import outermost
from reconciler.sources.checkout.links_on_disk import LinkFollower
from reconciler.sources.checkout.loan import Loan, has_loan, is_serving
from reconciler.sources.checkout.named_paths import paths_named_in
from reconciler.sources.checkout.stored_files import StoredFiles
from reconciler.sources.checkout.upgrading import upgrade_tree
from reconciler.sources.checkout.working_tree import WorkingTree
from reconciler.sources.directory.settling import wait_until_settled
from reconciler.sources.store.notes import Activity, read_note, write_note
from reconciler.sources.store.objects import Kind, Resolved, Store, store_of
from reconciler.system.files import locked, unlock_folders

if TYPE_CHECKING:
    from reconciler.engine.stack import FileHistory, SourceFiles
    from reconciler.state.model import State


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
    """The caller has locked the stack's home."""
    folder = posixpath.normpath(path)
    if folder.startswith("/") or folder.split("/")[0] == "..":
        raise SourceError(f"The path {path!r} leaves the source", "Name a folder inside it.")
    kind = _InPlace if revision.in_place else _Copy
    checkout = kind(revision, stack_home, "" if folder == "." else folder)
    with _preparing():
        checkout.enter(cleanup)
    return checkout


def open_working_tree(source_home: str, stack_home: Path) -> WorkingTree:
    """Leaves only the stack's own files in it. The caller holds the lock."""
    store = store_of(source_home)
    working = WorkingTree(store, stack_home)
    _finish_earlier_run(store, working)
    return working


def real_folder(revision: Revision, path: str) -> Resolved:
    if (resolved := store_of(revision.home).resolve(revision.tree, path)) is None:
        summary = f"The path {path!r} has a link that leaves the source or forms a cycle"
        raise SourceError(summary, "Name a folder inside the source.")
    return resolved


def _finish_earlier_run(store: Store, working: WorkingTree) -> bool:
    """Returns whether a kill, a service or an earlier release had left anything to do."""
    if needs_upgrade := working.needs_upgrade:
        upgrade_tree(store, working)
    if is_lent := has_loan(working.stack_home):
        Loan(store, working).recover()
    return needs_upgrade or is_lent


@contextmanager
def _preparing() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise SourceError("Cannot prepare the stack's files", str(failure)) from None


class Checkout:
    folder_gone = False
    file_history: FileHistory | None = None
    source_files: SourceFiles | None = None

    def __init__(self, revision: Revision, stack_home: Path, path: str) -> None:
        self._revision, self._stack_home, self._path = revision, stack_home, path
        self.in_place = bool(revision.in_place)
        self.root = Path(revision.in_place) if self.in_place else stack_home / "tree"
        self.directory = self.root / path

    def enter(self, cleanup: ExitStack) -> None:
        raise NotImplementedError

    def will_write(self, runs_programs: bool = True) -> None:
        """Says that files written from now on are the stack's own.

        A program may also make hard links, which only a look at every file of the source finds.
        """
        raise NotImplementedError

    def keep_paths_in(self, state: State, searched: State | None = None) -> None:
        """Keeps between runs the files that the state names by absolute path, as for a mount.

        `searched` is a state that this was called with before.
        """

    def keep(self, paths: Iterable[str]) -> None:
        """Keeps between runs these paths, which start at the stack's folder."""

    def seed_state(self) -> bytes | None:
        """The state file that came with the source, unless that file is itself the state."""
        store = store_of(self._revision.home)
        found = store.find(self._revision.tree, f"{self._path}/terraform.tfstate")
        is_seed = found and found.kind in (Kind.FILE, Kind.PROGRAM) and not self.in_place
        return store.read(found.id) if found and is_seed else None

    def inputs(
        self, folders: Iterable[Path], reads: Iterable[Path | str], outputs: Iterable[str] = ()
    ) -> frozenset[str]:
        """The paths of the source that the stack depends on, as `touches` takes them.

        It is given the modules' folders, the paths or globs that the stack reads, and the files
        that it writes. Relative ones start at the stack's folder.
        """
        raise NotImplementedError

    def _from_root(self, paths: Iterable[Path | str]) -> Iterator[str]:
        """A path that is outside the source may stay absolute."""
        roots = f"{self.root}/", f"{os.path.realpath(self.root)}/"
        for path in paths:
            whole = f"{posixpath.join(self._path, path)}/"
            root = next((each for each in roots if whole.startswith(each)), "")
            yield whole.removeprefix(root).rstrip("/") or "."


def _outermost(paths: set[str]) -> frozenset[str]:
    """Like `outermost`, for paths that name the root as `.` and may lie above it."""
    if "." in paths:
        return frozenset({".", *[path for path in paths if path.startswith("..")]})
    return frozenset(outermost(paths))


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

    def will_write(self, runs_programs: bool = True) -> None:
        self._record_activity(writing_from=time.time_ns(), writing_until=None)

    def inputs(
        self, folders: Iterable[Path], reads: Iterable[Path | str], outputs: Iterable[str] = ()
    ) -> frozenset[str]:
        follower = LinkFollower(str(self.root))
        modules = set[str]().union(*map(follower.names_of, self._from_root(folders)))
        files = set[str]().union(*map(follower.names_of, self._from_root(reads)))
        stored = StoredFiles(store_of(self._revision.home), self._revision.tree, self.root, "")
        for link in [link for path in files for link in stored.links_at(path)]:
            files.update(name for name in follower.names_of(link) if not name.startswith(".."))
        files |= follower.links
        # A configuration that did not load names no folders, yet a fix to it must be seen.
        kept = tuple(sorted(modules)) or self._activity.folders
        written = tuple(sorted(map(posixpath.normpath, self._from_root(outputs))))
        self._record_activity(folders=kept, reads=tuple(sorted(files)), outputs=written)
        return _outermost({self._path or ".", *kept, *files})


class _Copy(Checkout):
    def enter(self, cleanup: ExitStack) -> None:
        self._store = store_of(self._revision.home)
        self._loan: Loan | None = None
        self._follow_links()
        self.folder_gone = self._is_gone()
        try:
            self._borrow(cleanup)
        except PermissionError:  # A command has locked a folder. Each step can be repeated.
            unlock_folders(self._stack_home)
            self._borrow(cleanup)
        self.file_history = StoredHistory(self._revision, self.root, self._path)
        self._files = StoredFiles(self._store, self._revision.tree, self.root, self._path)
        self.source_files = self._files

    def _borrow(self, cleanup: ExitStack) -> None:
        """Brings the stack's own files to the revision, and adds the rest for the run."""
        working = WorkingTree(self._store, self._stack_home)
        if is_serving(self._stack_home) and working.is_at(self._revision.tree, self._path):
            self._loan = Loan(self._store, working)
            cleanup.callback(self._loan.extend)
            return
        may_have_service = _finish_earlier_run(self._store, working)
        working.move_to(self._revision.tree, self._path)
        working.make_folder(self._path)
        if "" not in working.owned:
            self._loan = Loan(self._store, working)
            self._loan.runs_programs = may_have_service
            self._loan.begin()
            cleanup.callback(self._loan.end)

    def _follow_links(self) -> None:
        """The stack works in the real folder, where `..` means the same to us and to any tool."""
        self._path, self._links = real_folder(self._revision, self._path)
        self.directory = self.root / self._path

    def _is_gone(self) -> bool:
        path = self._path
        while (found := self._store.find(self._revision.tree, path)) is None:
            path = posixpath.dirname(path)
        if found.kind is not Kind.FOLDER:
            raise SourceError(f"{path!r} is a file", "A stack's path has to name a folder.")
        return path != self._path

    def will_write(self, runs_programs: bool = True) -> None:
        if self._loan:
            self._loan.runs_programs |= runs_programs

    def inputs(
        self, folders: Iterable[Path], reads: Iterable[Path | str], outputs: Iterable[str] = ()
    ) -> frozenset[str]:
        """A commit to a file that the stack writes replaces that file, so outputs count too."""
        own, paths = f"{self._path}/", self._from_root([*folders, *reads, *outputs])
        others = (p for p in paths if p[0] != "/" and (".." in p or not p.startswith(own)))
        reached = self._files.reached({self._path, *others} if self._path else [""])
        return _outermost({path or "." for path in (*reached, *self._links)})

    def keep_paths_in(self, state: State, searched: State | None = None) -> None:
        if self._loan and state is not searched:
            self._keep_from_root(paths_named_in(state, searched, str(self.root)))

    def keep(self, paths: Iterable[str]) -> None:
        self._keep_from_root(posixpath.join(self._path, path) for path in paths)

    def _keep_from_root(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self._loan and (resolved := self._store.resolve(self._revision.tree, path)):
                self._loan.in_use.update([resolved.path, *resolved.links])
