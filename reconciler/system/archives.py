"""Unpacks untrusted archives of modules and providers.

Only files, folders and links come out of it. Links are made last, so nothing is written through
one, and sizes are counted as they are written, since headers can lie.
"""

from __future__ import annotations

import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from reconciler.system.limits import MIB

FORMATS = ("zip", "tar.gz", "tgz", "tar.bz2", "tar.tbz2", "tbz2", "tar.xz", "txz", "tar")
_LONGEST_LINK = 4096
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class ArchiveError(Exception):
    """Its text continues a sentence that begins with "The archive"."""


class Quota(NamedTuple):
    files: int
    size: int

    def check(self, files: int, size: int = 0) -> None:
        if files > self.files or size > self.size:
            excess = f"{self.files:,} files" if files > self.files else f"{self.size:,} bytes"
            raise ArchiveError(f"is too large: it holds more than {excess}")


class TreeWriter:
    """Writes below one empty folder, within a quota. Raises ArchiveError."""

    def __init__(self, root: Path, quota: Quota) -> None:
        self.quota = quota
        self._root = root.resolve()
        self._entries = 0
        self._size = 0
        self._links: list[tuple[Path, str]] = []

    def folder(self, name: str) -> None:
        self._place(name).mkdir(parents=True, exist_ok=True)

    def file(self, name: str, content: IO[bytes], mode: int = 0) -> None:
        path = self._place(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as target:
            for chunk in iter(partial(content.read, MIB), b""):
                self._size += len(chunk)
                self.quota.check(self._entries, self._size)
                target.write(chunk)
        path.chmod(0o755 if mode & 0o111 else 0o644)

    def link(self, name: str, target: str) -> None:
        self._links.append((self._place(name), target))

    def finish(self) -> None:
        for path, target in self._links:
            self._confine([path.parent])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)
        self._confine(path for path, _ in self._links)

    def _confine(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not Path(os.path.realpath(path)).is_relative_to(self._root):
                raise ArchiveError(f"has a link out of its folder, {path.name!r}")

    def _place(self, name: str) -> Path:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or "\n" in name:
            raise ArchiveError(f"has a file with the unsafe name {name!r}")
        self._entries += 1
        self.quota.check(self._entries, self._size)
        return self._root / path


def unpack(archive: Path, kind: str, target: Path, quota: Quota, *, verbatim: bool = False) -> None:
    """`verbatim` writes a zip's links as files and keeps backslashes, as providers are hashed."""
    writer = TreeWriter(target, quota)
    try:
        if kind == "zip":
            _unzip(archive, writer, verbatim)
        else:
            _untar(archive, writer)
        writer.finish()
    # zipfile raises RuntimeError for encryption and unknown methods.
    except (*_DAMAGE, OSError, RuntimeError, ValueError, KeyError) as fault:
        reason = (str(fault).splitlines() or ["it ends early"])[0].rstrip(":")
        raise ArchiveError(f"cannot be unpacked as {kind}: {reason}") from None


def _unzip(archive: Path, writer: TreeWriter, verbatim: bool) -> None:
    with zipfile.ZipFile(archive) as opened:
        writer.quota.check(len(opened.infolist()))
        for member in opened.infolist():
            # Some Windows tools write their own separator.
            name = member.filename if verbatim else member.filename.replace("\\", "/")
            mode = member.external_attr >> 16
            with opened.open(member) as content:
                if name.endswith("/"):
                    writer.folder(name)
                elif stat.S_ISLNK(mode) and not verbatim:
                    writer.link(name, os.fsdecode(content.read(_LONGEST_LINK)))
                else:
                    writer.file(name, content, mode)


def _untar(archive: Path, writer: TreeWriter) -> None:
    with tarfile.open(archive) as opened:
        for member in opened:
            if member.isdir():
                writer.folder(member.name)
            elif member.issym():
                writer.link(member.name, member.linkname)
            elif (member.isfile() or member.islnk()) and (content := opened.extractfile(member)):
                writer.file(member.name, content, member.mode)
            else:
                raise ArchiveError(f"has a device or a pipe, {member.name!r}")
