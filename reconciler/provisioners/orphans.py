"""Ends running commands when this process is killed, so that none overlaps the next run.

One shell for the whole process is told which process groups are running. When its pipe closes,
which even SIGKILL brings about, it kills those that it heard of last. A command that has ended is
off the list, so a service that it left in the background lives on.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock

_SCRIPT = """
trap '' HUP INT TERM
while read -r line; do running=$line; done
for group in $running; do kill -s KILL -- "-$group"; done
"""


class _Guard:
    def __init__(self) -> None:
        self._lock = Lock()
        self._groups: set[int] = set()
        self._shell: Popen[bytes] | None = None

    def prepare(self) -> None:
        """Called before a command starts, which then is unguarded for only an instant."""
        with self._lock:
            if self._shell is None or self._shell.poll() is not None:
                self._shell = Popen(
                    ["/bin/sh", "-c", _SCRIPT, "command-guard"],
                    bufsize=0,
                    cwd="/",
                    env={},
                    stdin=PIPE,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )

    @contextmanager
    def over(self, group: int) -> Iterator[None]:
        self._toggle(group)
        try:
            yield
        finally:
            self._toggle(group)

    def _toggle(self, group: int) -> None:
        # A shell that someone has killed is replaced at the next command.
        with self._lock, suppress(BrokenPipeError):
            self._groups ^= {group}
            assert self._shell and self._shell.stdin
            line = " ".join(map(str, self._groups))
            os.write(self._shell.stdin.fileno(), f"{line}\n".encode())


GUARD = _Guard()
