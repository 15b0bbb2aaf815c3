"""The write-ahead journal, which holds a run's intents and results until the backend has them.

A journal is a list of groups, each durable as a whole or not at all. What is in them is the
business of `entries`. One run at a time claims a journal, and the claim ends when the run's process
does. So groups without a claim are a dead run's, and a backend lock that carries the journal's
token is a dead run's too, once we hold the claim ourselves.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Protocol
from zlib import crc32

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.state import files
from reconciler.state.errors import storage_error
from reconciler.state.locks import random_id
from reconciler.system.files import PRIVATE, sync, write_at, write_new
from reconciler.system.limits import MIB
from reconciler.system.private_files import STATE_FOLDER

_MAGIC = b"reconciler journal "
_HEADER = _MAGIC + b"2\n"
_READABLE = (_MAGIC + b"1\n", _HEADER)
"""Format 2 only adds a kind of entry, and a field to records."""
_RESERVE = MIB
"""Disk space held ahead, so that operations under way can be recorded after the disk fills up."""


class Journal(Protocol):
    """Any method may raise `StorageError`, and a write `LostLockError` if the claim is gone."""

    identity: str
    """Where it is, for messages."""

    def claim(self) -> str | None:
        """Returns a token that is the same for all runs on this journal and for no other journal.

        Returns None while a live run holds the claim.
        """

    def confirm(self) -> None:
        """Raises unless this run still holds its claim on the journal."""

    def exists(self) -> bool:
        """Whether any run, live or dead, has something in it."""

    def read(self) -> Sequence[bytes]:
        """Returns the groups, or none while another live run has the claim. Creates nothing."""

    def append(self, group: bytes) -> None:
        """Appends a group durably. After a failure, the caller offers the same group again."""

    def reserve(self) -> None:
        """Raises unless the results of the operations that are about to start can be kept."""

    def replace(self, groups: Sequence[bytes]) -> None:
        """Swaps the whole content at once."""

    def release(self) -> None: ...


def journal_path(private_directory: Path, location: str, workspace: str) -> Path:
    name = sha256(f"{location}\0{workspace}".encode()).hexdigest()[:16]
    return private_directory / STATE_FOLDER / f"{name}.journal"


class FileJournal:
    """A header line, then a line for each group: its CRC-32 and its text."""

    def __init__(self, path: Path) -> None:
        self.identity = str(path)
        self._path = path
        self._claim_path = path.with_suffix(".claim")
        self._claim: int | None = None
        self._file: int | None = None
        self._end = self._reserved = 0

    def claim(self) -> str | None:
        with files.reporting(f"open the journal {self._path}"):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self._claim_path, os.O_RDWR | os.O_CREAT, PRIVATE)
            try:
                token = _token(descriptor) if files.try_lock(descriptor) else None
            except OSError:
                os.close(descriptor)
                raise
        if token is None:
            os.close(descriptor)
        else:
            self._claim = descriptor
        return token

    def confirm(self) -> None:
        """Does nothing, since a claim on a file lasts until its process ends."""

    def exists(self) -> bool:
        return self._path.exists()

    def read(self) -> Sequence[bytes]:
        with files.reporting(f"read the journal {self._path}"):
            if not self._path.exists() or self._claimed_by_another():
                return ()
            try:
                data = self._path.read_bytes()
            except FileNotFoundError:
                return ()
            return () if self._claimed_by_another() else _groups(data, self.identity)

    def _claimed_by_another(self) -> bool:
        return self._claim is None and files.is_locked(self._claim_path)

    def append(self, group: bytes) -> None:
        if self._file is None:
            self.replace([*self.read(), group])
            return
        with files.reporting(f"write the journal {self._path}"):
            line = _line(group)
            write_at(self._file, line, self._end)
            os.fsync(self._file)
            self._end += len(line)

    def reserve(self) -> None:
        if self._file is None or self._reserved - self._end >= _RESERVE:
            return
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file, self._end, 2 * _RESERVE)
        except OSError as cause:
            # Any other error says that this file system cannot hold space ahead.
            if cause.errno in (errno.ENOSPC, errno.EDQUOT):
                raise storage_error(f"make room in the journal {self._path}", cause) from None
        self._reserved = self._end + 2 * _RESERVE

    def replace(self, groups: Sequence[bytes]) -> None:
        with files.reporting(f"write the journal {self._path}"):
            if not groups:
                self._path.unlink(missing_ok=True)
                self._close_file()
                return
            data = b"".join([_HEADER, *map(_line, groups)])
            staged = files.beside(self._path, "new")
            os.close(write_new(staged, data))
            self._close_file()
            staged.replace(self._path)
            sync(self._path.parent)
            self._file = os.open(self._path, os.O_RDWR)
            self._end = self._reserved = len(data)

    def _close_file(self) -> None:
        descriptor, self._file = self._file, None
        if descriptor is not None:
            os.close(descriptor)

    def release(self) -> None:
        self._close_file()
        descriptor, self._claim = self._claim, None
        if descriptor is not None:
            files.release(descriptor)


def _token(claim: int) -> str:
    name = os.pread(claim, 64, 0)
    if not name:
        name = random_id().encode()
        write_at(claim, name)
        os.fsync(claim)
    # A copy of the directory has the same name in it, and its runs do not exclude ours.
    return f"{name.decode(errors='replace')}-{os.fstat(claim).st_ino}"


def _line(group: bytes) -> bytes:
    return b"%08x %b\n" % (crc32(group), group)


def _groups(data: bytes, where: str) -> list[bytes]:
    header, *lines = data.rstrip(b"\0").split(b"\n")
    if header + b"\n" not in _READABLE:
        if header.startswith(_MAGIC) and header.removeprefix(_MAGIC).isdigit():
            raise error(
                "The journal is in a newer format",
                f"A later release left {where} behind. Run that release again to recover it.",
            )
        raise damaged_journal(where, "it has no header")
    intact = [_line(line[9:]) == line + b"\n" for line in lines]
    whole = intact.index(False) if False in intact else len(lines)
    # A kill tears only the last group, and nothing relied on that one yet.
    if any(intact[whole:]) or len(lines) - whole > 2:
        raise damaged_journal(where, f"line {whole + 2} fails its checksum")
    return [line[9:] for line in lines[:whole]]


def damaged_journal(where: str, why: object) -> DiagnosticError:
    return error(
        "The journal is damaged",
        f"{where} holds the results of an interrupted run, and {why}. Move it away, and import "
        "the objects that it names and the state lacks.",
    )
