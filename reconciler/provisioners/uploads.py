"""The local side of an upload. A source is listed before connecting, and read piece by piece."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.provisioners.base import ProvisionerSession
from reconciler.provisioners.deadline import Deadline
from reconciler.system.limits import UPLOAD_ENTRIES

FILE_MODE, DIRECTORY_MODE, SCRIPT_MODE = 0o644, 0o755, 0o700


class Upload(Struct, frozen=True):
    name: str
    size: int
    content: bytes | str
    """The bytes themselves, or the path of a file that holds them."""

    @classmethod
    def of(cls, name: str, content: bytes) -> Upload:
        return cls(name, len(content), content)

    def pieces(self, length: int) -> Iterator[bytes]:
        """Yields exactly `size` bytes in all, or raises an error."""
        if isinstance(self.content, bytes):
            for at in range(0, self.size, length):
                yield self.content[at : at + length]
            return
        left = self.size
        try:
            with open(self.content, "rb", buffering=0) as file:
                while piece := file.read(length):
                    if (left := left - len(piece)) < 0:
                        break
                    yield piece
        except OSError as problem:
            raise unreadable(self.content, problem.strerror) from None
        if left:
            raise unreadable(self.content, "its size changed during the upload")


class TreeEntry(Struct, frozen=True):
    steps: tuple[str, ...]
    file: Upload | None
    """None for a directory."""

    @property
    def path(self) -> str:
        return "/".join(self.steps)


class Tree(Struct, frozen=True):
    name: str
    """Empty when the contents are wanted without the directory around them."""
    entries: list[TreeEntry]
    """Each directory is followed by all that is in it."""


def unreadable(path: object, reason: str | None) -> DiagnosticError:
    return error("Cannot read a file to upload", f"{path}: {reason}.")


def local_path(path: str, session: ProvisionerSession) -> Path:
    if "\0" in path:
        raise unreadable(repr(path), "a path cannot hold a NUL character")
    if path.partition("/")[0] == "~" and "HOME" in session.environment:
        path = session.environment["HOME"] + path[1:]
    return session.directory / path


def find_source(path: str, session: ProvisionerSession, deadline: Deadline) -> Upload | Tree:
    """Lists what to upload. It follows links, whose targets the other machine may lack."""
    root = str(local_path(path, session))
    name = path.rpartition("/")[2]
    entries: list[TreeEntry] = []
    pending: list[tuple[tuple[str, ...], frozenset[tuple[int, int]]]] = [((), frozenset())]
    while pending:
        deadline.check()
        if len(entries) + len(pending) > UPLOAD_ENTRIES:
            raise unreadable(root, f"it has over {UPLOAD_ENTRIES:,} entries. Send an archive of it")
        steps, above = pending.pop()
        place = os.path.join(root, *steps)
        try:
            status = os.stat(place)
            names = os.listdir(place) if stat.S_ISDIR(status.st_mode) else None
        except OSError as problem:
            broken = "it is a symbolic link to nothing" if os.path.islink(place) else None
            raise unreadable(place, broken or problem.strerror) from None
        if names is not None:
            if (identity := (status.st_dev, status.st_ino)) in above:
                raise unreadable(place, "it is a symbolic link to a directory that holds it")
            inside = above | {identity}
            pending += [((*steps, child), inside) for child in sorted(names, reverse=True)]
            entries.append(TreeEntry(steps, None))
        elif stat.S_ISREG(status.st_mode):
            entries.append(TreeEntry(steps, Upload(os.path.basename(place), status.st_size, place)))
        else:
            raise unreadable(place, "it is neither a regular file nor a directory")
    return entries[0].file or Tree("" if name in (".", "..", "~") else name, entries[1:])
