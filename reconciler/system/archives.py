"""Unpacks an archive that nobody vouches for.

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
from typing import IO

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.system.limits import MAX_MODULE_BYTES, MAX_MODULE_FILES, MIB

FORMATS = ("zip", "tar.gz", "tgz", "tar.bz2", "tar.tbz2", "tbz2", "tar.xz", "txz", "tar")
_LONGEST_LINK = 4096
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def archive_format(path: str, parameter: str | None) -> str | None:
    """From the `archive` parameter of a source, or else from the ending of its path."""
    if parameter is None:
        return next((ending for ending in FORMATS if path.endswith(f".{ending}")), None)
    if parameter not in (*FORMATS, "false"):
        raise error("Unsupported archive format", f'"archive" takes {", ".join(FORMATS)}.')
    return None if parameter == "false" else parameter


class TreeWriter:
    """Writes below one empty folder, within the limits on a module."""

    def __init__(self, root: Path) -> None:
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
                check_size(self._entries, self._size)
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
                raise _escape(str(path.relative_to(self._root)))

    def _place(self, name: str) -> Path:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            raise _escape(name)
        self._entries += 1
        check_size(self._entries, self._size)
        return self._root / path


def check_size(entries: int, size: int) -> None:
    if entries > MAX_MODULE_FILES or size > MAX_MODULE_BYTES:
        detail = f"The limit is {MAX_MODULE_FILES:,} files and {MAX_MODULE_BYTES:,} bytes."
        raise error("Module package too large", detail)


def unpack(archive: Path, kind: str, target: Path) -> None:
    writer = TreeWriter(target)
    try:
        (_unzip if kind == "zip" else _untar)(archive, writer)
        writer.finish()
    # zipfile raises RuntimeError for encryption and unknown methods.
    except (*_DAMAGE, OSError, RuntimeError, ValueError, KeyError) as fault:
        reason = (str(fault).splitlines() or ["it ends early"])[0].rstrip(":")
        raise error("Cannot unpack the module", f"As a {kind} archive: {reason}.") from None


def _unzip(archive: Path, writer: TreeWriter) -> None:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            # Some Windows tools write their own separator.
            name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
            with opened.open(member) as content:
                if name.endswith("/"):
                    writer.folder(name)
                elif stat.S_ISLNK(mode):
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
                raise error("Unsafe module archive", f"{member.name!r} is a device or a pipe.")


def _escape(name: str) -> DiagnosticError:
    return error("Unsafe module archive", f"{name!r} leads outside the module's folder.")
