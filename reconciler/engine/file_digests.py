"""Digests of files and folders. A file is read again only if its size or its times differ."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Callable, Sequence
from hashlib import file_digest, sha256
from pathlib import Path

from reconciler.system.file_names import (
    is_automatic_variable_file,
    is_ignored,
    is_log,
    is_module_file,
    is_script,
)
from reconciler.system.globs import has_wildcard


class FileDigests:
    def __init__(self) -> None:
        self._cache: dict[str, tuple[tuple[int, ...], str]] = {}

    def of(self, path: Path) -> str:
        """Covers all but the logs below a folder. It is empty for what cannot be read."""
        if not os.path.isdir(path):
            return self._of_file(str(path))
        return self.of_folder(path, lambda _: True)

    def of_folder(self, path: Path, counts: Callable[[str], bool], skipped: str = "") -> str:
        found = sha256()
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(n for n in folders if not is_ignored(n) and n != skipped)
            for name in sorted(name for name in files if not (is_ignored(name) or is_log(name))):
                file = os.path.join(folder, name)
                if counts(inner := os.path.relpath(file, path)):
                    found.update(ascii((inner, self._of_file(file))).encode())
        return found.hexdigest()

    def _of_file(self, path: str) -> str:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return ""
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if path not in self._cache or self._cache[path][0] != stamp:
                with open(path, "rb") as file:
                    self._cache[path] = stamp, file_digest(file, "sha256").hexdigest()
        except OSError:
            return ""
        return self._cache[path][1]


class FilesOnDisk:
    """The source of a stack that works in the source's own directory."""

    def __init__(self, directory: Path, digests: FileDigests) -> None:
        self._directory, self._digests = directory, digests

    def digest(self, paths: Sequence[str], modules: Sequence[Path] = ()) -> str:
        """Stacks write in their modules' folders, so only configuration and scripts count there."""
        directory, digests = self._directory, self._digests
        found = [digests.of_folder(each, _is_module_input, "node_modules") for each in modules]
        names = set(paths)
        for pattern in filter(has_wildcard, paths):
            names.update(
                glob.glob(pattern, root_dir=directory, recursive=True, include_hidden=True)
            )
        found += [f"{n} {each}" for n in sorted(names) if (each := digests.of(directory / n))]
        return sha256(ascii(found).encode()).hexdigest()[:32] if found else ""


def _is_module_input(path: str) -> bool:
    is_loaded = "/" not in path and (is_module_file(path) or is_automatic_variable_file(path))
    return is_loaded or is_script(path)
