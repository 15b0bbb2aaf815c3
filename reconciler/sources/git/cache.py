"""The bare repository that fetches land in, and the only place that runs git.

It is disposable. Objects are read through one long-lived `cat-file`, so a fetch costs one more
process and reading any number of files costs none.
"""

from __future__ import annotations

import os
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from reconciler.sources.base import SourceError
from reconciler.sources.git.remote import Access
from reconciler.sources.store.objects import object_id, refuse_excess
from reconciler.system.files import remove

_CONFIG = (
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.recurseSubmodules", "false"),
)
_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GIT_NO_REPLACE_OBJECTS": "1"}
_NO_ACCESS = Access()


class GitError(SourceError):
    """Git ran, and said no."""


class DamagedError(SourceError):
    def __init__(self, detail: str) -> None:
        super().__init__("The repository's objects cannot be read", detail)


class GitCache:
    def __init__(self, home: Path, timeout: float) -> None:
        self.directory = home / "cache.git"
        self._timeout = timeout
        self._reader: Any = None
        self._running: set[Any] = set()
        self._closed = False

    def create(self, object_format: str = "sha1") -> None:
        self.stop_reader()
        remove(self.directory)
        self.run("init", "--bare", "--quiet", "--template=", f"--object-format={object_format}")

    def _start(self, arguments: Sequence[str], access: Access) -> Any:
        if self._closed:
            raise SourceError("The source is closed")
        try:
            from git.cmd import Git
        except ImportError:
            raise SourceError("Git is not installed", "A git source needs `git` on PATH.") from None
        config = (*_CONFIG, *access.config)
        environment = {**_ENVIRONMENT, **access.environment, "GIT_CONFIG_COUNT": str(len(config))}
        for index, (key, value) in enumerate(config):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        git: Any = Git(self.directory.parent)
        command = ["git", f"--git-dir={self.directory}", *arguments]
        # Its own session has no terminal to ask on, and can be ended together with its helpers.
        return git.execute(
            command, as_process=True, istream=PIPE, env=environment, start_new_session=True
        )

    @contextmanager
    def _deadline(self, process: Any, what: str) -> Iterator[None]:
        timer = threading.Timer(self._timeout, _end, [process])
        timer.daemon = True
        timer.start()
        self._running.add(process)
        try:
            yield
        finally:
            self._running.discard(process)
            expired = timer.finished.is_set() or process.returncode == -signal.SIGKILL
            timer.cancel()
            if expired:
                raise SourceError(
                    f"git {what} did not finish",
                    f"Its limit is {self._timeout:g} seconds, set by the source's `timeout`.",
                )

    def run(self, *arguments: str, access: Access = _NO_ACCESS) -> bytes:
        started = self._start(arguments, access)
        with self._deadline(started.proc, arguments[0]):
            output, complaint = started.proc.communicate()
        if started.proc.returncode:
            text = complaint.decode(errors="replace").strip()
            for secret in access.secrets:
                text = text.replace(secret, "(hidden)")
            text = re.sub(r"://[^/\s]*@", "://", text)
            raise GitError(f"git {arguments[0]} failed", text[-2000:])
        return bytes(output)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Goes around calls of `read`, and gives them one deadline."""
        if self._reader is None or self._reader.proc.poll() is not None:
            self._reader = self._start(["cat-file", "--batch"], _NO_ACCESS)
        try:
            with self._deadline(self._reader.proc, "cat-file"):
                yield
        except BaseException:
            self.stop_reader()  # It may be in the middle of an answer.
            raise

    def find(self, name: str, path: str = "") -> tuple[str, bytes] | None:
        """An object's id and content. `path` is for messages."""
        process = self._reader.proc
        with suppress(BrokenPipeError):
            process.stdin.write(os.fsencode(name) + b"\n")
            process.stdin.flush()
        header = process.stdout.readline().split()
        if header[-1:] in ([b"missing"], [b"ambiguous"]):
            return None
        if len(header) == 3:
            refuse_excess(path, size=int(header[2]))
            found, content = header[0].decode(), process.stdout.read(int(header[2]) + 1)[:-1]
            if object_id(content, len(found), header[1]) == found:
                return found, content
        raise DamagedError(f"{name} is damaged.")

    def read(self, name: str, path: str = "") -> tuple[str, bytes]:
        found = self.find(name, path)
        if found is None:
            raise DamagedError(f"{name} is missing.")
        return found

    def stop_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            _end(reader.proc)
            with suppress(OSError, ValueError):
                reader.proc.communicate()

    def interrupt(self) -> None:
        self._closed = True
        for process in tuple(self._running):
            _end(process)


def _end(process: Any) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
