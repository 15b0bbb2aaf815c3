"""Stores the files of a source's revisions, each under the hash of its content.

Git and directory sources both fill one, and all that follows (working trees, differences,
discovery, the files of a teardown) is written once, against it. It is a cache: nothing is synced
to disk, every read is checked, and a failed check asks the source to fill it again.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from reconciler.sources.base import SourceError
from reconciler.system import limits
from reconciler.system.files import replace_file

_MAX_LINKS = 40


class Kind(StrEnum):
    FILE = "f"
    PROGRAM = "x"
    LINK = "l"
    FOLDER = "d"


class Entry(NamedTuple):
    kind: Kind
    id: str


class Resolved(NamedTuple):
    path: str
    """Has no link in it, and need not exist."""
    links: tuple[str, ...]
    """The links that were followed."""


Tree: TypeAlias = Mapping[str, Entry]


def object_id(content: bytes, length: int = 64, kind: bytes = b"blob") -> str:
    """Hashes content as git does, so that a repository's files keep their ids in the store."""
    digest = hashlib.sha1(usedforsecurity=False) if length == 40 else hashlib.sha256()
    digest.update(b"%s %d\0" % (kind, len(content)))
    digest.update(content)
    return digest.hexdigest()


def check_limits(path: str, *, files: int = 0, size: int = 0) -> None:
    if files > limits.MAX_SOURCE_FILES:
        excess = f"It has more than {limits.MAX_SOURCE_FILES:,} files and folders."
    elif size > limits.MAX_SOURCE_FILE_BYTES:
        excess = f"{path!r} has more than {limits.MAX_SOURCE_FILE_BYTES // limits.MIB} MiB."
    elif path.count("/") > limits.MAX_SOURCE_DEPTH:
        excess = f"{path[:80]!r} is nested more than {limits.MAX_SOURCE_DEPTH} deep."
    else:
        return
    raise SourceError("The source is too large", f"{excess} Keep that elsewhere.")


class Store:
    def __init__(self, home: Path) -> None:
        self.directory = home / "store-1"
        self._intact_marker = self.directory / "whole"
        self.tree = lru_cache(maxsize=8192)(self._read_tree)

    def prepare(self) -> bool:
        """Creates or checks the store. Gives False if it may have lost earlier content."""
        if self._intact_marker.exists():
            return True
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in os.listdir(self.directory):
            with suppress(SourceError):
                self.read(name)
        self._intact_marker.touch()
        return False

    def has(self, name: str) -> bool:
        return os.path.exists(f"{self.directory}/{name}")

    def size(self, name: str) -> int:
        try:
            return os.stat(f"{self.directory}/{name}").st_size
        except FileNotFoundError:
            return len(self.read(name))  # It reports the damage.

    def put(self, content: bytes, name: str = "") -> str:
        name = name or object_id(content)
        if not self.has(name):
            replace_file(self.directory / name, content, durable=False)
        return name

    def put_tree(self, tree: Tree) -> str:
        return self.put(json.dumps(tree, sort_keys=True, separators=(",", ":")).encode())

    def read(self, name: str) -> bytes:
        with suppress(OSError), open(f"{self.directory}/{name}", "rb") as file:
            content = file.read()
            if object_id(content, len(name)) == name:
                return content
        (self.directory / name).unlink(missing_ok=True)
        self._intact_marker.unlink(missing_ok=True)
        raise SourceError("The copy of the source is damaged", "The next fetch rebuilds it.")

    def _read_tree(self, name: str) -> Tree:
        items = json.loads(self.read(name)).items() if name else ()
        return {key: Entry(Kind(kind), target) for key, (kind, target) in items}

    def below(self, entry: Entry | None) -> Tree:
        return self.tree(entry.id) if entry and entry.kind is Kind.FOLDER else {}

    def find(self, root: str, path: str) -> Entry | None:
        """Looks a path up without following links. The empty path is the root."""
        entry: Entry | None = Entry(Kind.FOLDER, root)
        for name in filter(None, path.split("/")):
            entry = self.below(entry).get(name)
        return entry

    def resolve(self, root: str, path: str) -> Resolved | None:
        """Follows the links in a path. Gives None if they leave the source or form a cycle."""
        real: list[str] = []
        links: list[str] = []
        pending = path.split("/")[::-1]
        while pending:
            step = pending.pop()
            if step == "..":
                if not real:
                    return None
                real.pop()
            elif step not in ("", "."):
                entry = self.find(root, here := "/".join([*real, step]))
                if entry is None or entry.kind is not Kind.LINK:
                    real.append(step)
                    continue
                target = os.fsdecode(self.read(entry.id))
                if target.startswith("/") or len(links) == _MAX_LINKS:
                    return None
                links.append(here)
                pending += target.split("/")[::-1]
        return Resolved("/".join(real), tuple(links))

    def walk(self, tree: Tree, prefix: str = "") -> Iterator[tuple[str, Entry]]:
        """Yields every path, each folder before what it holds."""
        for name, entry in tree.items():
            yield prefix + name, entry
            if entry.kind is Kind.FOLDER:
                yield from self.walk(self.tree(entry.id), f"{prefix}{name}/")

    def differences(
        self, old: Tree, new: Tree, prefix: str = ""
    ) -> Iterator[tuple[str, Entry | None, Entry | None]]:
        """Yields each path that differs, folders included, parents first."""
        for name in {name for name, _ in old.items() ^ new.items()}:
            before, after = old.get(name), new.get(name)
            yield prefix + name, before, after
            yield from self.differences(self.below(before), self.below(after), f"{prefix}{name}/")

    def keep_only(self, roots: Iterable[str]) -> None:
        kept, pending = {self._intact_marker.name}, [root for root in roots if self.has(root)]
        while pending:
            if (name := pending.pop()) not in kept:
                kept.add(name)
                for entry in self.tree(name).values() if self.has(name) else ():
                    if entry.kind is Kind.FOLDER:
                        pending.append(entry.id)
                    else:
                        kept.add(entry.id)
        for name in set(os.listdir(self.directory)) - kept:
            os.unlink(self.directory / name)

    def write_out(self, entry: Entry, path: str) -> None:
        """Creates a file, link or empty folder. Fails if anything is there, a link included."""
        if entry.kind is Kind.FOLDER:
            os.mkdir(path)
        elif entry.kind is Kind.LINK:
            os.symlink(self.read(entry.id), os.fsencode(path))
        else:
            content = self.read(entry.id)
            mode = 0o777 if entry.kind is Kind.PROGRAM else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)

    def write_all(self, entry: Entry, path: str) -> None:
        """Like `write_out`, but a folder gets its content."""
        self.write_out(entry, path)
        for inner, each in self.walk(self.below(entry), f"{path}/"):
            self.write_out(each, inner)


@lru_cache(maxsize=64)
def store_of(home: str) -> Store:
    """Gives the process's one store for a source, so that its stacks share the decoded trees."""
    return Store(Path(home))
