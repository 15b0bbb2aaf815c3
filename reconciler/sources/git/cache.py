"""The bare repository that a git source fetches into.

It is disposable. Objects are read through GitPython's long-lived `cat-file`, so a fetch costs one
more process and reading any number of files costs none.
"""

from __future__ import annotations

import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from subprocess import CalledProcessError, Popen, TimeoutExpired
from typing import TYPE_CHECKING

from reconciler.sources.base import CommitSummary, SourceError
from reconciler.sources.store.objects import check_limits, object_id
from reconciler.system.files import remove
from reconciler.system.git_access import GitAccess
from reconciler.system.processes import kill_group

if TYPE_CHECKING:
    from reconciler.system.git import Git

_CONFIG = (
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.recurseSubmodules", "false"),
)
_VARIABLES = {"GIT_ASKPASS": "", "GIT_NO_REPLACE_OBJECTS": "1"}
_NO_ACCESS = GitAccess()
LATEST_DATE = 10**11


class GitError(SourceError):
    """Git ran and failed."""


class DamagedError(SourceError):
    def __init__(self, detail: str) -> None:
        super().__init__("The repository's objects cannot be read", detail)


class Commit(CommitSummary, frozen=True):
    parents: tuple[str, ...] = ()
    message: str = ""


class GitCache:
    def __init__(self, home: Path, timeout: float, environment: Mapping[str, str]) -> None:
        self.directory = home / "cache.git"
        self.environment = environment
        self._timeout = timeout
        self._reader: Git | None = None
        self._running: set[Popen[bytes]] = set()
        self._closed = False
        self.settings_in = lru_cache(maxsize=64)(self._read_settings)

    def create(self, object_format: str = "sha1") -> None:
        self.stop_reader()
        remove(self.directory)
        self.run("init", "--bare", "--quiet", "--template=", f"--object-format={object_format}")

    def _git(self, access: GitAccess) -> Git:
        if self._closed:
            raise SourceError("The source is closed")
        try:
            from reconciler.system.git import Git
        except ImportError:
            raise SourceError("Git is not installed", "A git source needs `git` on PATH.") from None
        variables = {**self.environment, **_VARIABLES}
        git = Git(self.directory.parent, variables, self._timeout, access.secrets, self._running)
        config = [f"{key}={value}" for key, value in (*_CONFIG, *access.config)]
        git.set_persistent_git_options(git_dir=str(self.directory), c=config)
        return git

    def run(
        self, command: str, *arguments: str, access: GitAccess = _NO_ACCESS, feed: bytes = b""
    ) -> bytes:
        options = {"env": access.environment, "istream": feed, "stdout_as_string": False}
        try:
            return bytes(getattr(self._git(access), command)(*arguments, **options))
        except OSError as failure:
            raise SourceError("Cannot run git", str(failure)) from None
        except TimeoutExpired:
            raise self._unfinished(command) from None
        except CalledProcessError as failure:
            if failure.returncode == -signal.SIGKILL:
                raise self._unfinished(command) from None
            raise GitError(f"git {command} failed", failure.stderr) from None

    def _read_settings(self, blob: str) -> Mapping[str, str]:
        """Reads a committed file in the format of git's configuration."""
        listed = os.fsdecode(self.run("config", "--no-includes", "-z", "--list", "--blob", blob))
        return dict(item.partition("\n")[::2] for item in listed.split("\0"))

    def _unfinished(self, command: str) -> SourceError:
        detail = f"Its limit is {self._timeout:g} seconds, set by the source's `timeout`."
        return SourceError(f"git {command} did not finish", detail)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Goes around calls of `find`, `read` and `commit`, and gives them one deadline."""
        if self._reader is None or not self._reader_process():
            self._reader = self._git(_NO_ACCESS)
        deadline = time.monotonic() + self._timeout
        timer = threading.Timer(self._timeout, self._kill_reader)
        timer.daemon = True
        timer.start()
        try:
            yield
        except BaseException as failure:
            self.stop_reader()  # It may be in the middle of an answer.
            if isinstance(failure, DamagedError) and (self._closed or time.monotonic() >= deadline):
                raise self._unfinished("cat-file") from None
            raise
        finally:
            timer.cancel()

    def find(self, name: str, path: str = "") -> tuple[str, bytes] | None:
        """Gives an object's id and content. `path` is for messages."""
        assert self._reader
        try:
            found, kind, size, stream = self._reader.stream_object_data(name)
            check_limits(path, size=size)
            content = stream.read()
        except KeyError:
            return None
        except (BrokenPipeError, ValueError):
            raise DamagedError(f"{name} is damaged.") from None
        if object_id(content, len(found), kind.encode()) != found:
            raise DamagedError(f"{name} is damaged.")
        return found, content

    def read(self, name: str, path: str = "") -> tuple[str, bytes]:
        found = self.find(name, path)
        if found is None:
            raise DamagedError(f"{name} is missing.")
        return found

    def commit(self, name: str) -> Commit:
        found, content = self.read(f"{name}^{{commit}}")
        assert self._reader
        parsed = self._reader.parse_commit(content)
        author = f"{parsed.author.name or ''} <{parsed.author.email or ''}>".strip()
        seconds = parsed.committed_date if parsed.committed_date < LATEST_DATE else 0
        message, headers = str(parsed.message), content.partition(b"\n\n")[0]
        parents = tuple(map(bytes.decode, re.findall(rb"(?m)^parent (\w+)$", headers)))
        subject = message.strip().partition("\n")[0].rstrip()
        date = datetime.fromtimestamp(seconds, UTC)
        return Commit(found, one_line(author), one_line(subject), date, parents, message)

    def _reader_process(self) -> Popen[bytes] | None:
        started = (reader := self._reader) and reader.cat_file_all
        process = started.proc if started else None
        return process if process and process.poll() is None else None

    def _kill_reader(self) -> None:
        if process := self._reader_process():
            kill_group(process)

    def stop_reader(self) -> None:
        self._kill_reader()
        if self._reader:
            self._reader.clear_cache()

    def interrupt(self) -> None:
        self._closed = True
        self._kill_reader()
        for process in tuple(self._running):
            kill_group(process)


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text[:300])
