"""Lists a directory's files, and tells whether stacks can work in it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from reconciler.sources.store.objects import Kind, check_limits
from reconciler.system.file_names import is_ignored

_SWAPPED_TARGET = re.compile(r"(^|/)(\.worktrees|\.\.data|(rev-)?[0-9a-f]{40})(/|$)")


class Stamp(NamedTuple):
    """What `stat` says of a file. It differs whenever the file may have been written."""

    kind: Kind
    size: int
    changed: int
    inode: int


def can_work_in(path: Path) -> bool:
    """False if it is read-only, or reached through a link that git-sync or Kubernetes swaps."""
    if path.is_symlink() or any(
        os.path.lexists(folder / "..data")
        or (folder.is_symlink() and _SWAPPED_TARGET.search(os.readlink(folder)))
        for folder in (path, *path.parents)
    ):
        return False
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def current_root(path: Path) -> str:
    """Follows the swapped link once, so that one scan sees one version."""
    return os.path.realpath(path / "..data" if (path / "..data").is_dir() else path, strict=True)


class DirectoryScan:
    """Lists the files that `wanted` accepts, or all for a source that is copied."""

    def __init__(self, root: str, skip: str, wanted: Callable[[str], bool] | None) -> None:
        self._root, self._skip, self._wanted = root, skip, wanted
        self.files: dict[str, Stamp] = {}
        self.names: set[str] = set()
        """The paths of all files, wanted or not."""
        self.unreadable: list[str] = []

    def add_folder(self, prefix: str) -> None:
        check_limits(prefix, files=len(self.names))
        with os.scandir(f"{self._root}/{prefix}") as listing:
            entries = list(listing)
        for entry in entries:
            path = prefix + entry.name
            is_seed = self._wanted is None and entry.name == "terraform.tfstate"
            if (is_ignored(entry.name) and not is_seed) or entry.path == self._skip:
                continue
            if entry.is_dir(follow_symlinks=False):
                try:
                    self.add_folder(path + "/")
                except PermissionError:
                    if self._wanted is None and entry.name != "lost+found":
                        raise
                    self.unreadable.append(path)
            else:
                self.names.add(path)
                if self._wanted is None or self._wanted(path):
                    self.add_file(path)

    def add_file(self, path: str) -> None:
        """A copy keeps a link that stays inside the source. Else the linked file counts."""
        whole = f"{self._root}/{path}"
        found = os.lstat(whole)
        if stat.S_ISLNK(found.st_mode) and os.path.isfile(whole):
            inside = os.path.realpath(whole).startswith(self._root + "/")
            if self._wanted or not inside:
                found = os.stat(whole)
        if stat.S_ISLNK(found.st_mode):
            kind = Kind.LINK
        elif stat.S_ISREG(found.st_mode):
            kind = Kind.PROGRAM if found.st_mode & 0o100 else Kind.FILE
        else:
            return
        self.files[path] = Stamp(kind, found.st_size, found.st_ctime_ns, found.st_ino)
