"""The file history of a plain directory: private copies, named by their content."""

from __future__ import annotations

import hashlib
import os
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from reconciler.state.model import Script
from reconciler.system import limits
from reconciler.system.file_names import is_configuration, is_log
from reconciler.system.files import replace_file

_FORMAT = "files-1-"
_SKIPPED_FOLDERS = frozenset({".git", ".terraform", "node_modules", ".venv", "__pycache__"})
_Manifest = dict[str, tuple[str, int]]
"""Each path with the digest of its content and its mode."""


class Snapshots:
    def __init__(self, directory: Path, private_directory: Path, managed: Iterable[str]) -> None:
        """`managed` are files that objects own. Their absence is never an edit to undo."""
        self._directory = directory
        self._store = private_directory / "snapshots"
        self._private = str(private_directory.parent)
        self._managed = managed

    def remember(self, folders: Iterable[Path]) -> str:
        self._store.mkdir(mode=0o700, parents=True, exist_ok=True)
        manifest = {}
        for location, mode in islice(self._files(folders), limits.MAX_SNAPSHOT_FILES):
            with suppress(FileNotFoundError, PermissionError):
                digest = self._put("", Path(location).read_bytes())
                # A file's name need not be valid text.
                path = os.fsencode(os.path.relpath(location, self._directory))
                manifest[path] = path, digest, mode
        return self._put(_FORMAT, msgspec.msgpack.encode(sorted(manifest.values())))

    def deleted_since(self, revision: str) -> Iterator[Script]:
        for path, (digest, mode) in self._manifest(revision).items():
            is_gone = not os.path.lexists(self._directory / path)
            if is_gone and (content := self._get(digest)) is not None:
                yield Script(path, content, mode)

    def keep_only(self, revisions: Collection[str]) -> None:
        kept = {digest for each in revisions for digest, _ in self._manifest(each).values()}
        for file in self._store.glob("*"):
            if file.name not in kept and file.name not in revisions:
                file.unlink()

    def _manifest(self, revision: str) -> _Manifest:
        if not revision.startswith(_FORMAT) or not (content := self._get(revision)):
            return {}
        entries = msgspec.msgpack.decode(content, type=list[tuple[bytes, str, int]])
        return {os.fsdecode(path): (digest, mode) for path, digest, mode in entries}

    def _get(self, name: str) -> bytes | None:
        """Copies are not synced, so a power cut can damage one. Then it counts as missing."""
        with suppress(OSError, ValueError):
            content = (self._store / os.path.basename(name)).read_bytes()
            if name.endswith(hashlib.sha256(content).hexdigest()):
                return content
        return None

    def _put(self, prefix: str, content: bytes) -> str:
        name = prefix + hashlib.sha256(content).hexdigest()
        if not (self._store / name).exists():
            replace_file(self._store / name, content, durable=False)
        return name

    def _files(self, folders: Iterable[Path]) -> Iterator[tuple[str, int]]:
        """Breadth first, so that a limit cuts off what is furthest from the configuration."""
        managed = {os.path.normpath(os.path.join(self._directory, path)) for path in self._managed}
        seen = {os.path.normpath(folder) for folder in folders}
        for path in sorted(filter(os.path.isfile, seen - managed)):
            if os.path.getsize(path) <= limits.MAX_RECORDED_SCRIPT_BYTES:
                yield path, stat.S_IMODE(os.stat(path).st_mode)
        unvisited = deque(sorted(seen))
        while unvisited:
            with suppress(OSError):
                for entry in sorted(os.scandir(unvisited.popleft()), key=lambda entry: entry.name):
                    if entry.is_dir(follow_symlinks=False):
                        skipped = entry.name in _SKIPPED_FOLDERS or entry.path == self._private
                        if not skipped and entry.path not in seen:
                            seen.add(entry.path)
                            unvisited.append(entry.path)
                    elif entry.path not in managed and _is_input(entry):
                        yield entry.path, stat.S_IMODE(entry.stat().st_mode)


def _is_input(entry: os.DirEntry[str]) -> bool:
    return (
        not any(part in entry.name for part in (".tfstate", ".tfplan", ".tfvars"))
        and not (is_configuration(entry.name) or is_log(entry.name))
        and entry.is_file()
        and entry.stat().st_size <= limits.MAX_RECORDED_SCRIPT_BYTES
    )
