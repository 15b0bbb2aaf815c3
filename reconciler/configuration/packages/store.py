"""The cache of module packages that all stacks share.

An entry is named after its content (a git commit, or a digest of the files) and appears by one
rename, so it needs no lock and is never seen half written.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from reconciler.system.archives import Quota
from reconciler.system.files import sync_tree
from reconciler.system.limits import MAX_MODULE_BYTES, MAX_MODULE_FILES

QUOTA = Quota(MAX_MODULE_FILES, MAX_MODULE_BYTES)


class PackageStore:
    def __init__(self, cache_directory: Path) -> None:
        self._root = cache_directory.absolute() / "modules-v1"

    def path(self, name: str) -> Path:
        return self._root / name

    @contextmanager
    def scratch(self) -> Iterator[tuple[Path, Path]]:
        """Gives a private folder, and in it an empty one that `keep` can take."""
        self._root.mkdir(parents=True, exist_ok=True, mode=0o700)
        with TemporaryDirectory(prefix=".", dir=self._root) as made:
            tree = Path(made, "tree")
            tree.mkdir()
            yield tree.parent, tree

    def keep(self, tree: Path, name: str) -> None:
        sizes = [path.lstat().st_size for path in _entries(tree)]
        QUOTA.check(len(sizes), sum(sizes))
        sync_tree(tree)
        try:
            tree.rename(self.path(name))
        except OSError:
            if not self.path(name).is_dir():
                raise
        self.note_use(name)

    def note_use(self, name: str) -> None:
        with suppress(OSError):
            os.utime(self.path(name))

    def prune(self, pinned: Container[str], unused_since: float) -> None:
        """Deletes the entries that are not pinned and were last used before then."""
        for entry in list(self._root.glob("*/")):
            with suppress(FileNotFoundError):  # A fetch has removed its scratch folder.
                if entry.name not in pinned and entry.stat().st_mtime < unused_since:
                    # It leaves by one rename, so that it is never seen half deleted.
                    with self.scratch() as (_, tree):
                        entry.rename(tree)


def tree_digest(tree: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(_entries(tree)):
        if path.is_symlink():
            content = b"link " + os.fsencode(os.readlink(path))
        elif path.is_file():
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest().encode()
            content += b" executable" if path.stat().st_mode & 0o100 else b""
        else:
            content = b"folder"
        digest.update(os.fsencode(path.relative_to(tree)) + b"\0" + content + b"\0")
    return digest.hexdigest()


def _entries(tree: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(tree):
        yield from [Path(folder, name) for name in folders + files]
