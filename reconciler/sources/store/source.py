"""The base class of both kinds of source, which answers questions from the stored files."""

from __future__ import annotations

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from reconciler.sources.base import Revision, SourceError, with_folders
from reconciler.sources.store.notes import LOAN, LastFetch, Manifest, Pin, read_note, write_note
from reconciler.sources.store.objects import Entry, Kind, Tree, store_of
from reconciler.system.file_names import is_module_file

_SWEEP_SECONDS = 3600.0
"""The time between sweeps, and so how long a superseded revision can still be checked out."""


class StoredSource(ABC):
    def __init__(self, identity: str, home: Path) -> None:
        self.identity = identity
        self.clone: Path | None = None
        self.home = home
        self.store = store_of(str(home))
        self._lock = threading.RLock()
        self._last: Revision | None = None
        self._recent: set[str] = set()
        self._swept = time.monotonic()
        self._changed = lru_cache(maxsize=64)(self._changed_between)
        self._module_files = lru_cache(maxsize=4096)(self._module_files_in)

    @abstractmethod
    def _read(self) -> Revision:
        """Puts the newest revision into the store."""

    @abstractmethod
    def _forget_stored(self) -> None:
        """Called when the store may no longer hold what was put into it."""

    def fetch(self) -> Revision:
        with self._lock:
            try:
                self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not self.store.prepare():
                    self._forget_stored()
                last = self.last()
                revision = self._read()
                self._recent.add(revision.tree)
                if revision != last:
                    write_note(self.home / "fetched.json", LastFetch(self.identity, revision))
                    self._last = revision
                    self._recent.update([last.tree] if last else [])
                    if time.monotonic() - self._swept > _SWEEP_SECONDS:
                        self.sweep()
            except OSError as failure:
                raise SourceError(f"Cannot read {self.identity}", str(failure)) from None
            return revision

    def sweep(self) -> None:
        """Deletes the files that no recent revision, no running stack and no teardown needs."""
        with self._lock:
            current = {self._last.tree} if self._last else set()
            pins = (read_note(path, Pin) for path in self.home.glob("stacks/*/history/*"))
            pinned = [tree for pin in pins if pin for tree in (pin.first, pin.latest)]
            loans = self.home.glob(f"stacks/*/{LOAN}")
            manifests = (read_note(loan.with_name("manifest.json"), Manifest) for loan in loans)
            lent = [manifest.tree for manifest in manifests if manifest and manifest.tree]
            self.store.keep_only({*current, *self._recent, *pinned, *lent})
            self._forget_stored()
            self._recent, self._swept = current, time.monotonic()

    def last(self) -> Revision | None:
        if self._last is None:
            fetched = read_note(self.home / "fetched.json", LastFetch)
            if fetched and fetched.identity == self.identity:
                return fetched.revision
        return self._last

    def changed(self, old: Revision, new: Revision) -> frozenset[str] | None:
        try:
            return self._changed(old.tree, new.tree) if self.store.has(old.tree) else None
        except SourceError:
            return None

    def own_writes(self, files: Collection[str]) -> Mapping[str, frozenset[str]]:
        """Only a stack that works in place writes into its source."""
        return {}

    def _changed_between(self, old: str, new: str) -> frozenset[str]:
        found = self.store.differences(self.store.tree(old), self.store.tree(new))
        return frozenset(
            path
            for path, *sides in found
            if any(side and side.kind is not Kind.FOLDER for side in sides)
        )

    def configuration(self, revision: Revision, folder: str) -> dict[str, bytes | None]:
        names = self._module_files(revision.tree, folder)
        return {name: self._content(revision, f"{folder}/{name}") for name in names}

    def _content(self, revision: Revision, path: str) -> bytes | None:
        if revision.in_place:  # The store has only the digests of such files.
            file = Path(revision.in_place, path)
            return file.read_bytes() if file.is_file() and os.access(file, os.R_OK) else None
        entry = self._follow(revision.tree, path)
        return self.store.read(entry.id) if entry and entry.kind is not Kind.FOLDER else None

    def _follow(self, tree: str, path: str) -> Entry | None:
        resolved = self.store.resolve(tree, path)
        return resolved and self.store.find(tree, resolved.path)

    def has_configuration(self, revision: Revision, folder: str) -> bool:
        return bool(self._module_files(revision.tree, folder)) or self._has_link(revision, folder)

    def has_file(self, revision: Revision, path: str) -> bool:
        is_there = self.store.find(revision.tree, path) or self._follow(revision.tree, path)
        return bool(is_there) or self._has_link(revision, path)

    def _has_link(self, revision: Revision, path: str) -> bool:
        if not revision.in_place:
            return False
        # The store does not know what is behind a link, and a stack that works in place follows it.
        steps = (self.store.find(revision.tree, step) for step in with_folders([path]))
        return any(step and step.kind is Kind.LINK for step in steps)

    def _module_files_in(self, tree: str, folder: str) -> Tree:
        entries = self.store.below(self._follow(tree, folder)).items()
        return {n: one for n, one in entries if is_module_file(n) and one.kind is not Kind.FOLDER}

    def predates(self, folder: str, revision: Revision, first: str, moment: datetime) -> bool:
        """Only a repository has a history."""
        return False

    def discover(self, revision: Revision, pattern: str, files: bool = False) -> list[str]:
        steps = [step for step in pattern.split("/") if step not in ("", ".")]
        if pattern.startswith("/") or ".." in steps:
            raise SourceError(
                f"The pattern {pattern!r} leaves the source",
                'Write a path relative to the source\'s root, without "..".',
            )
        root = self.store.tree(revision.tree)
        if not files:
            folders = self._matches(root, steps, "")
            return sorted(
                {at.rstrip("/") or "." for at, tree in folders if any(map(is_module_file, tree))}
            )
        *above, last = [*steps, "*"] if steps[-1:] == ["**"] else steps
        return sorted(
            {
                at + name
                for at, tree in self._matches(root, above, "")
                for name, entry in tree.items()
                if entry.kind is not Kind.FOLDER and _is_match(name, last)
            }
        )

    def _matches(self, tree: Tree, steps: list[str], prefix: str) -> Iterator[tuple[str, Tree]]:
        """Each folder that matches, with a slash at the end of its path."""
        if not steps:
            yield prefix, tree
            return
        step, *rest = steps
        if step == "**":
            yield from self._matches(tree, rest, prefix)
            rest = steps
        for name, entry in tree.items():
            if entry.kind is Kind.FOLDER and _is_match(name, step):
                yield from self._matches(self.store.tree(entry.id), rest, f"{prefix}{name}/")


def _is_match(name: str, step: str) -> bool:
    is_hidden = name == ".." or (name.startswith(".") and not step.startswith("."))
    return not is_hidden and fnmatchcase(name, step)
