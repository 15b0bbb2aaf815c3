"""Lends a stack a whole checkout for one run.

A whole copy of a monorepo for each of its stacks would grow with the square of their number. So
between runs a stack's tree holds only its own files. For a run, a checkout from the pool is renamed
into the tree's place, and the stack's own files are renamed into that. They keep their inodes and
their absolute paths, so a warm plugin keeps its working directory. Afterwards they are renamed
back with whatever else the run wrote, and the checkout is repaired before another stack gets it.

    STACK/tree           the checkout, with the stack's own files in it
    STACK/loan/own       the stack's tree, emptied of all but the folders above those files
    STACK/loan/HEX       what the checkout has at the path of one of those files
    STACK/loan/start     touched when the loan starts
    STACK/loan/extended  says that the loan has outlasted its run

Each of the stack's files is at its path in `tree` or in `own` at every moment. After a kill, the
next run can therefore finish moving them in, and end the loan as usual.

Nobody knows which files a service reads, so a run that leaves one behind extends its loan. Later
runs work in that checkout as it is, until the revision changes or the service has ended. Then the
loan is ended like one that a kill has left.
"""

from __future__ import annotations

import os
import posixpath
import stat
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.layout import is_within, outermost
from reconciler.sources.checkout.pool import FILES, CheckoutPool, new_checkout_id
from reconciler.sources.checkout.processes import has_service, working_directories
from reconciler.sources.checkout.scanning import Scan, folder_inodes
from reconciler.sources.checkout.watching import Watch, keep_watch, take_watch
from reconciler.sources.checkout.working_tree import WorkingTree
from reconciler.sources.store.notes import LOAN
from reconciler.sources.store.objects import Entry, Kind, Store, Tree
from reconciler.system.files import is_folder, remove

_EXTENDED = "extended"
_MAX_MOVES_IN_FOLDER = 100
"""A stack with more files than this in a folder of the source gets the folder, to move as one."""


class Loan:
    def __init__(self, store: Store, working: WorkingTree) -> None:
        self.runs_programs = False
        """Whether a program may have made hard links, or may still be working in the tree."""
        self.in_use: set[str] = set()
        """Paths that something outside the run refers to, and that the stack has to keep."""
        self._store, self._working, self._tree = store, working, working.tree
        self._pool = CheckoutPool(store, working.stack_home.parent.parent)
        self._root = str(working.root)
        self._directory = f"{working.stack_home}/{LOAN}"
        self._own, self._files = f"{self._directory}/own", f"{self._directory}/{FILES}"
        self._start = f"{self._directory}/start"
        self._owned = working.owned
        self._id = ""
        self._watch = Watch()
        self._inodes: dict[str, int] = {}
        self._moved: set[str] = set()
        self._originals: dict[str, str] = {}

    def begin(self) -> None:
        self._id = self._pool.take(self._tree, self._directory)
        try:
            os.utime(self._start)
        except FileNotFoundError:
            os.mkdir(self._start)
        self._watch = take_watch(self._id)
        self._watch.start(self._store, self._tree, self._files)
        if not self._watch.is_available:
            self._inodes = folder_inodes(self._store, self._tree, self._files)
        os.rename(self._root, self._own)
        os.rename(self._files, self._root)
        self._move_in(self._store.tree(self._tree), "")

    def end(self) -> None:
        """A failure must not hide the run's result. The next run recovers, or reports it."""
        is_kept = False
        with suppress(OSError, SourceError):
            processes = working_directories(self._root) if self.runs_programs else {}
            self.in_use.update(processes.values())
            if has_service(processes):
                self.extend()
            else:
                is_kept = self._take_back()
        if not is_kept:
            self._watch.close()

    def extend(self) -> None:
        """Leaves the whole checkout with the stack."""
        with suppress(OSError, SourceError):
            if kept := self._newly_kept():
                self._working.adopt(kept, kept, ())
            Path(self._directory, _EXTENDED).touch()

    def _take_back(self) -> bool:
        """Returns whether the watch is still of use."""
        watch = self._watch
        seen = watch.written() if watch.is_available else set()
        written = set(seen or ())
        # No event tells of a hard link, through which the file could be written later.
        if seen is None or self.runs_programs or not watch.is_available:
            written.update(self._scan())
        written = set(filter(self._matters, written))
        if written and not self.runs_programs:
            self.in_use.update(working_directories(self._root).values())
        taken = self._move_out(written)
        if taken is not None and seen is not None and self._is_quiet_outside(taken):
            return self._give_back(outermost(taken))
        remove(self._directory)
        return False

    def recover(self) -> None:
        """Ends a loan that has outlasted its run. Its checkout is not used again."""
        remove(f"{self._directory}/{_EXTENDED}")
        if os.path.isdir(self._own):
            if not os.path.isdir(self._root):
                os.rename(self._own, self._root)
            elif "" in self._owned:
                _merge(self._own, self._root)
            else:
                self._recover_files()
        remove(self._directory)

    def _recover_files(self) -> None:
        try:
            self._move_in(self._store.tree(self._tree), "")
            self._moved |= self._owned
            self._move_out(set(self._scan()))
        except SourceError:  # The store has lost the revision, so the stack keeps all there is.
            _merge(self._own, self._root)
            self._working.forget_manifest()

    def _move_in(self, entries: Tree, prefix: str) -> None:
        for name in os.listdir(f"{self._own}/{prefix}"):
            path, entry = prefix + name, entries.get(name)
            source, target = f"{self._own}/{path}", f"{self._root}/{path}"
            if entry is None or path in self._owned:
                if os.path.lexists(target):
                    self._originals[path] = f"{self._directory}/{os.urandom(8).hex()}"
                    os.rename(target, self._originals[path])
                _move(source, target)
                self._moved.add(path)
            elif entry.kind is Kind.FOLDER and is_folder(source):
                self._move_in(self._store.tree(entry.id), path + "/")
            elif entry.kind is Kind.FOLDER or is_folder(source):
                self._working.set_aside(source)
            else:
                os.unlink(source)  # The source now has a file that the stack used to generate.

    def _scan(self) -> Iterable[str]:
        scan = Scan(self._store, self._root, os.stat(self._start), self._moved, self._inodes)
        return scan.written(Entry(Kind.FOLDER, self._tree))

    def _matters(self, path: str) -> bool:
        """The stack's own files move anyway, and a temporary file is gone again."""
        if is_within(path, self._moved):
            return False
        return os.path.lexists(f"{self._root}/{path}") or bool(self._store.find(self._tree, path))

    def _newly_kept(self) -> set[str]:
        return {
            path
            for path in self.in_use
            if not is_within(path, self._working.kept) and self._store.find(self._tree, path)
        }

    def _move_out(self, written: set[str]) -> set[str] | None:
        """Returns the paths that left the checkout, or None if the stack has kept all of it."""
        kept = self._newly_kept()
        tops = outermost(self._moved | written | kept)
        present = {path for path in tops if os.path.lexists(f"{self._root}/{path}")}
        if written or kept or present != self._moved:
            counts = Counter(map(posixpath.dirname, present))
            kept.update(folder for folder, count in counts.items() if count > _MAX_MOVES_IN_FOLDER)
            present = outermost(present | kept)
            # Recovery would take an empty folder at an owned path for the stack's own.
            _remove_empty_folders(self._own)
            self._working.adopt(present - self._moved, kept, written)
            if "" in present:
                return None
        for path in present:
            if not os.path.isdir(parent := posixpath.dirname(f"{self._own}/{path}")):
                os.makedirs(parent)
            _move(f"{self._root}/{path}", f"{self._own}/{path}")
        os.rename(self._root, self._files)
        os.rename(self._own, self._root)
        return present | tops

    def _is_quiet_outside(self, paths: Collection[str]) -> bool:
        """A process that outlives the run may have written while the files were being moved."""
        late = self._watch.written() if self._watch.is_available else ()
        return late is not None and all(is_within(path, paths) for path in late)

    def _give_back(self, missing: Iterable[str]) -> bool:
        """Puts back what the stack took or deleted. Returns whether the watch is still of use."""
        has_same_folders = True
        for path in missing:
            if original := self._originals.pop(path, None):
                os.rename(original, f"{self._files}/{path}")
            elif entry := self._store.find(self._tree, path):
                self._store.write_all(entry, f"{self._files}/{path}")
                has_same_folders &= entry.kind is not Kind.FOLDER
        for original in self._originals.values():
            remove(original)
        if has_same_folders:
            keep_watch(self._id, self._watch)
        checkout_id = self._id if has_same_folders else new_checkout_id()
        self._pool.give_back(self._directory, checkout_id, self._tree)
        return has_same_folders


def has_loan(stack_home: Path) -> bool:
    return os.path.lexists(f"{stack_home}/{LOAN}")


def is_serving(stack_home: Path) -> bool:
    """Whether the stack has an extended loan, and the service is still there."""
    is_extended = os.path.lexists(f"{stack_home}/{LOAN}/{_EXTENDED}")
    return is_extended and has_service(working_directories(f"{stack_home}/tree"))


def _move(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except PermissionError:  # Only root may move a read-only folder to another parent.
        if not is_folder(source):
            raise
        mode = stat.S_IMODE(os.lstat(source).st_mode)
        os.chmod(source, mode | stat.S_IWUSR)
        os.rename(source, target)
        os.chmod(target, mode)


def _merge(source: str, target: str) -> None:
    """Moves a folder's content into another, where it replaces what has the same path."""
    for name in os.listdir(source):
        if is_folder(f"{source}/{name}") and is_folder(f"{target}/{name}"):
            _merge(f"{source}/{name}", f"{target}/{name}")
        else:
            remove(f"{target}/{name}")
            _move(f"{source}/{name}", f"{target}/{name}")


def _remove_empty_folders(root: str) -> None:
    for parent, folders, _ in os.walk(root, topdown=False):
        for name in folders:
            with suppress(OSError):
                os.rmdir(f"{parent}/{name}")
