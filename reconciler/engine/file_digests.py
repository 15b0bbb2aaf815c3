"""Digests of files and folders. A file is read again only if its size or its times differ."""

from __future__ import annotations

import os
import stat
from hashlib import file_digest, sha256
from pathlib import Path

from reconciler.system.file_names import is_ignored, is_log


class FileDigests:
    def __init__(self) -> None:
        self._cache: dict[str, tuple[tuple[int, ...], str]] = {}

    def of(self, path: Path) -> str:
        """Covers all but the logs below a folder. It is empty for what cannot be read."""
        if not os.path.isdir(path):
            return self._of_file(str(path))
        found = sha256()
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(name for name in folders if not is_ignored(name))
            for name in sorted(name for name in files if not (is_ignored(name) or is_log(name))):
                file = os.path.join(folder, name)
                found.update(ascii((os.path.relpath(file, path), self._of_file(file))).encode())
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
