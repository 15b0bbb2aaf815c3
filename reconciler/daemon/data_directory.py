"""The data directory: what lies where, and how commands find the daemon that holds it."""

from __future__ import annotations

import fcntl
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.system.files import replace_file
from reconciler.system.notes import NewerNoteError, UnreadableNoteError, read_note

DATA_DIRECTORY_VARIABLE = "RECONCILER_DATA_DIR"
TOKEN_VARIABLE = "RECONCILER_TOKEN"
_VERSION = 1


class InUseError(DiagnosticError):
    pass


class Launch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a daemon was started, so that `--stack` can work out the same settings."""

    config: str = ""
    source: str = ""
    """Without credentials."""
    name: str = ""
    ref: str = ""
    path: str = ""
    username: str = ""


class Presence(Struct, frozen=True, kw_only=True):
    version: int = _VERSION
    url: str = ""
    """Empty once the daemon has stopped."""
    launch: Launch = Launch()


class DataDirectory(Struct, frozen=True):
    path: Path

    @staticmethod
    def default(environment: Mapping[str, str]) -> DataDirectory:
        if chosen := environment.get(DATA_DIRECTORY_VARIABLE):
            return DataDirectory(Path(chosen).absolute())
        from platformdirs import user_state_path

        return DataDirectory(user_state_path("reconciler"))

    @property
    def database(self) -> Path:
        return self.path / "reconciler.db"

    @property
    def token_file(self) -> Path:
        return self.path / "token"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    def source_home(self, source: str) -> Path:
        return self.path / "sources" / source

    def stack_home(self, stack: str) -> Path:
        """Holds the state and the journal of a stack that is not worked on in place."""
        return self.path / "stacks" / stack

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other daemons out. The lock ends with the process, however that ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.path / "daemon.lock", "a+", opener=_private) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                summary = f"Another daemon is using the data directory {self.path}"
                detail = f"It is process {lock.read()}. Stop it, or choose another with --data-dir."
                raise InUseError(Diagnostic(summary, detail)) from None
            lock.truncate(0)
            lock.write(str(os.getpid()))
            lock.flush()
            yield

    def is_in_use(self) -> bool:
        """Whether a daemon holds the directory. Asking changes nothing in it."""
        try:
            with open(self.path / "daemon.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def token(self) -> str:
        """The operator's token, made on first use."""
        if not self.token_file.exists() or not self.token_file.read_text().strip():
            self.put_token(new_token())
        return self.token_file.read_text().strip()

    def put_token(self, token: str) -> None:
        replace_file(self.token_file, f"{token}\n".encode())

    def installation(self) -> str:
        """Names what is in the database that this directory has been used with, if any."""
        mark = self.path / "installation"
        return mark.read_text().strip() if mark.exists() else ""

    def mark(self, installation: str) -> None:
        replace_file(self.path / "installation", f"{installation}\n".encode())

    def presence(self) -> Presence | None:
        """What the last daemon here said about itself."""
        file = self.path / "daemon.json"
        try:
            return read_note(file, Presence, _VERSION)
        except NewerNoteError:
            raise error(f"{file} was written by a newer reconciler", "Use that version.") from None
        except UnreadableNoteError:
            raise error(f"{file} is damaged", "Restart the daemon to write it again.") from None

    def announce(self, presence: Presence) -> None:
        replace_file(self.path / "daemon.json", msgspec.json.encode(presence))


def new_token() -> str:
    return secrets.token_urlsafe(32)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
