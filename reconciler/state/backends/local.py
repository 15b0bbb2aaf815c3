"""State in a file, under the lock that Terraform takes on that same file.

Terraform rewrites the file in place, so a kill can tear it. Renaming a new file over it is atomic,
but leaves the lock on the old one, and a `tofu` that waits for the lock has the old one open: it
would go on to apply against a file that nobody can see. So a write goes round:

1. A locked stand-in with the new content is renamed over the path.
2. The original, kept under a second name, is rewritten out of sight.
3. The original is renamed back.

The path always holds a whole, locked state, and whoever waited finds the new one.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from reconciler.language.diagnostics import error
from reconciler.state import files
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend, Blob, Part, check_size
from reconciler.state.backends.settings import BackendRequest
from reconciler.state.errors import LockedError, lost_lock
from reconciler.state.locks import LockInfo
from reconciler.system.files import PRIVATE, hand_over, replace_file, sync, write_at, write_new

STATE_FILE = "terraform.tfstate"
WORKSPACE_DIRECTORY = "terraform.tfstate.d"
DEFAULT_LOCATION = f"{STATE_FILE} (workspaces in {WORKSPACE_DIRECTORY})"

_CLOCK_GRAIN_NS = 2_000_000_000
"""Within this time of a change, a second change may leave a file's times as they are."""
_REREADS, _REREAD_PAUSE = 25, 0.02
_RETIRED = b"This file was replaced while you waited for its lock. Run the command again.\n"


class _Settings(Struct):
    path: str = ""
    workspace_dir: str = ""


class LocalBackend(Backend):
    def __init__(self, request: BackendRequest) -> None:
        settings = request.decode(_Settings)
        if "\0" in settings.path + settings.workspace_dir:
            raise request.invalid("A path cannot hold a NUL character.")
        default = os.path.normpath(settings.path or STATE_FILE)
        others = os.path.normpath(settings.workspace_dir or WORKSPACE_DIRECTORY)
        self.location = f"{default} (workspaces in {others})"
        self.workspace = request.workspace
        self._others = request.directory / others
        named = self._others / self.workspace / STATE_FILE
        path = request.directory / default if self.workspace == DEFAULT_WORKSPACE else named
        # A rename must replace what a link points to, and not the link.
        self._path = Path(os.path.realpath(path))
        self.identity = str(self._path)
        self.backup_path = Path(f"{path}.backup")
        self._paths = {Part.STATE: self._path, Part.RECORDS: Path(f"{self._path}.records")}
        self._info_path = files.beside(path, "lock.info")
        self._settled: dict[Part, tuple[tuple[int, ...], str]] = {}
        self._last: dict[Part, Blob] = {}
        self._held: int | None = None
        self._retiring: int | None = None
        self._created = False

    def workspaces(self) -> list[str]:
        with files.reporting(f"list {self._others}"):
            found = self._others.iterdir() if self._others.is_dir() else iter(())
            names = {path.name for path in found if path.is_dir()}
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE})]

    def read(self, part: Part, known: str | None) -> Blob | None:
        with files.reporting(f"read {self._paths[part]}"):
            if self._settled.get(part) == (_signature(self._paths[part]), known):
                return None
            blob = self._read_whole(part)
        return None if blob.tag == known else blob

    def _read_whole(self, part: Part) -> Blob:
        """Reading takes no lock, so it may meet Terraform halfway through a write."""
        path = self._paths[part]
        for _ in range(_REREADS):
            before = _signature(path)
            data = _content(path) if before else b""
            recent = bool(before) and time.time_ns() - before[-1] < _CLOCK_GRAIN_NS
            unfinished = recent and self._held is None and not data.rstrip().endswith(b"}")
            if before == _signature(path) and not (unfinished and files.is_locked(path)):
                break
            time.sleep(_REREAD_PAUSE)
        blob = self._tagged(part, data)
        if not recent:
            self._settled[part] = before, blob.tag
        return blob

    def lock(self, info: LockInfo) -> None:
        with files.reporting(f"lock {self._path}"):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._created = not self._path.exists()
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, PRIVATE)
            try:
                if not (files.try_lock(descriptor) and files.is_at(descriptor, self._path)):
                    raise LockedError(self.identity, self.holder())
                if self._created:
                    hand_over(descriptor, self._path.parent)
                # On a full disk, a lock without a holder's name is better than no recovery.
                with suppress(OSError):
                    self._info_path.write_bytes(info.encode())
            except BaseException:
                os.close(descriptor)
                raise
            self._held = descriptor

    def holder(self) -> LockInfo | None:
        with suppress(OSError):
            if files.is_locked(self._path):
                return LockInfo.decode(self._info_path.read_bytes())
        return None

    def check_lock(self) -> None:
        with files.reporting(f"read {self._path}"):
            if self._held is None or not files.is_at(self._held, self._path):
                raise lost_lock(self.identity, "the file was deleted or replaced")

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        self.check_lock()
        if self.read(part, replaces) is not None:
            raise lost_lock(self.identity, "someone wrote to it without taking the lock")
        path = self._paths[part]
        with files.reporting(f"write {path}"):
            if part is Part.STATE:
                self._write_state(data)
            elif data:
                replace_file(path, data)
            else:
                path.unlink(missing_ok=True)
                sync(path.parent)
        return self._tagged(part, data).tag

    def _tagged(self, part: Part, data: bytes) -> Blob:
        """A file is read several times in a run, and comparing is much quicker than hashing."""
        last = self._last.get(part)
        if last is None or last.data != data:
            last = self._last[part] = Blob(data, sha256(data).hexdigest())
        return last

    def _write_state(self, data: bytes) -> None:
        assert self._held is not None
        original, path = self._held, self._path
        staged, aside = files.beside(path, "new"), files.beside(path, "held")
        stand_in = write_new(staged, data)
        try:
            files.try_lock(stand_in)
            aside.unlink(missing_ok=True)
            with suppress(OSError):
                os.link(path, aside)
            staged.replace(path)
        except OSError:
            os.close(stand_in)
            staged.unlink(missing_ok=True)
            aside.unlink(missing_ok=True)
            raise
        self._retire()
        self._held, self._retiring = stand_in, original
        sync(path.parent)
        try:
            os.fchmod(original, PRIVATE)
            if files.is_at(original, aside):
                write_at(original, data)
                os.ftruncate(original, len(data))
                os.fsync(original)
                aside.replace(path)
                self._held, self._retiring = original, stand_in
        except OSError:
            # The state is saved all the same, and the stand-in stays in the original's place.
            aside.unlink(missing_ok=True)

    def _retire(self) -> None:
        """Invalidates a replaced state file, so that whoever still waits on it gets an error."""
        descriptor, self._retiring = self._retiring, None
        if descriptor is not None:
            with suppress(OSError):
                if os.fstat(descriptor).st_nlink == 0:
                    write_at(descriptor, _RETIRED)
            files.release(descriptor)

    def unlock(self) -> None:
        self._retire()
        if self._held is None:
            return
        with suppress(OSError):
            if files.is_at(self._held, self._path):
                self._info_path.unlink(missing_ok=True)
                if self._created and os.fstat(self._held).st_size == 0:
                    self._path.unlink()
        self._held, self._retiring = None, self._held
        self._retire()

    def force_unlock(self, lock_id: str) -> None:
        holder = self.holder()
        who = f"The holder is {holder.describe()}" if holder else f"{self.identity} names no holder"
        raise error(
            "A local state cannot be unlocked by force",
            f"Its lock is released when the process that holds it ends. {who}.",
        )


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    check_size(status.st_size, str(path))
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _content(path: Path) -> bytes:
    if path.is_file():
        with suppress(FileNotFoundError):
            return path.read_bytes()
    elif path.exists():
        raise OSError("It is not a regular file")
    return b""
