"""Fetches the files that a commit keeps in Git LFS.

A file that cannot be had is no error of the source, since most stacks do not need it. It gets a
stand-in, and later polls try again.
"""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from reconciler.sources.base import SourceError
from reconciler.sources.git.cache import GitCache, GitError
from reconciler.sources.git.remote import Remote
from reconciler.sources.store.objects import Entry, Kind, Store
from reconciler.system import limits
from reconciler.system.git_access import GitAccess
from reconciler.system.unavailable_files import stand_in_target

_MAX_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"\s*version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?P<extensions>(?:ext-.*\n)*)"
    rb"oid sha256:(?P<oid>[0-9a-f]{64})\r?\nsize (?P<size>\d+)\s*"
)
_URL_SETTINGS = ("lfs.url", "remote.origin.lfsurl")
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5.0, 600.0
_RETRY_SHARE = 0.1
"""New commits wait while a retry runs, so retries get at most this share of the time."""


class Pointer(NamedTuple):
    oid: str
    size: int
    has_extensions: bool

    @property
    def refusal(self) -> str:
        if self.size > limits.MAX_SOURCE_FILE_BYTES:
            return f"it has more than {limits.MAX_SOURCE_FILE_BYTES // limits.MIB} MiB"
        return "extensions are not supported" if self.has_extensions else ""


def read_pointer(store: Store, blob: str) -> Pointer | None:
    found = _POINTER.fullmatch(store.read(blob)) if store.size(blob) < _MAX_POINTER_BYTES else None
    return found and Pointer(found["oid"].decode(), int(found["size"]), bool(found["extensions"]))


class LargeFiles:
    def __init__(
        self,
        cache: GitCache,
        store: Store,
        access: Callable[[], AbstractContextManager[GitAccess]] | None,
    ) -> None:
        """Without `access`, only what the cache has already is available."""
        self._cache, self._store, self._access = cache, store, access
        self._directory = cache.directory / "lfs"
        self._stored: dict[str, str] = {}
        """Maps the id that LFS has for a file to the store's."""
        self._failures: dict[str, str] = {}
        self._retry_at, self._delay = 0.0, _FIRST_RETRY_SECONDS

    def forget_failures_when_due(self) -> bool:
        if is_due := bool(self._failures) and time.monotonic() >= self._retry_at:
            self._failures.clear()
        return is_due

    def fetch(
        self, remote: Remote, commit: str, lfsconfig: str, pointers: Mapping[str, Pointer]
    ) -> None:
        """`lfsconfig` is the blob of the commit's `.lfsconfig`, if it has one."""
        wanted = {one.oid for one in pointers.values() if not one.refusal} - self._failures.keys()
        if not (wanted := {oid for oid in wanted if not self._load(oid)}) or not self._access:
            return
        refused = [path for path, pointer in pointers.items() if pointer.refusal]
        started, complaint = time.monotonic(), ""
        try:
            with self._access() as access:
                config = (*access.config, *self._config(remote, lfsconfig, refused))
                access = GitAccess(config, access.environment, access.secrets)
                self._cache.run("lfs", "fetch", "origin", commit, access=access)
        except SourceError as failure:
            problem = failure.diagnostics[0]
            is_from_git = isinstance(failure, GitError)
            complaint = problem.detail if is_from_git else f"{problem.summary}. {problem.detail}"
        if failed := {oid: _reason(oid, complaint) for oid in wanted if not self._load(oid)}:
            self._failures |= failed
            now = time.monotonic()
            self._retry_at = now + max(self._delay, (now - started) / _RETRY_SHARE)
        self._delay = min(self._delay * 2, _LAST_RETRY_SECONDS) if failed else _FIRST_RETRY_SECONDS

    def entry(self, kind: Kind, pointer: Pointer) -> Entry:
        if not pointer.refusal and self._load(pointer.oid):
            return Entry(kind, self._stored[pointer.oid])
        why = pointer.refusal or self._failures.get(pointer.oid, "it is not in the cache")
        target = stand_in_target(f"it is in Git LFS and cannot be fetched: {why}")
        return Entry(Kind.LINK, self._store.put(target))

    def prune(self) -> None:
        """Deletes the downloads that the store no longer has a use for."""
        self._stored = {oid: name for oid, name in self._stored.items() if self._store.has(name)}
        for file in self._directory.glob("objects/*/*/*"):
            if file.name not in self._stored:
                file.unlink()

    def _load(self, oid: str) -> bool:
        if oid in self._stored and self._store.has(self._stored[oid]):
            return True
        file = Path(self._directory, "objects", oid[:2], oid[2:4], oid)
        with suppress(FileNotFoundError):
            if file.stat().st_size <= limits.MAX_SOURCE_FILE_BYTES:
                content = file.read_bytes()
                if hashlib.sha256(content).hexdigest() == oid:
                    self._stored[oid] = self._store.put(content)
                    return True
            file.unlink()
        return False

    def _config(self, remote: Remote, lfsconfig: str, refused: list[str]) -> list[tuple[str, str]]:
        given = self._cache.settings_in(lfsconfig) if lfsconfig else {}
        config = [(key, given[key]) for key in _URL_SETTINGS if key in given]
        for _, url in config:
            remote.joined(url)  # It refuses a place on this machine.
        excluded = ["/" + re.sub(r"[^\w./-]", "?", path) for path in refused]
        excluded += filter(None, [given.get("lfs.fetchexclude")])
        return [
            *config,
            ("remote.origin.url", remote.url),
            ("lfs.storage", self._directory.name),  # Relative, as it holds for a local remote too.
            ("lfs.fetchinclude", given.get("lfs.fetchinclude", "")),
            ("lfs.fetchexclude", ",".join(excluded)),
            ("lfs.fetchrecentalways", "false"),
            ("lfs.transfer.maxretries", "1"),
            ("safe.directory", "*"),
        ]


def _reason(oid: str, complaint: str) -> str:
    if "'lfs' is not a git command" in complaint:
        return "git-lfs is not installed"
    lines = [line for line in complaint.splitlines() if line and not line.startswith("fetch: ")]
    line = next((line for line in lines if oid in line), lines[0] if lines else "")
    return line.replace(f"[{oid}] ", "").replace(oid, oid[:12]) or ".lfsconfig excludes it"
