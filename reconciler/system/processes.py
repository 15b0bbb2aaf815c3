"""Child processes that can be ended together with their own children, and never outlive us.

Each child leads a session of its own, so it has no terminal to prompt on and its process group can
be signalled as a whole. One shell, the guard, is told which groups are running. When its pipe
closes, which even SIGKILL brings about, it kills them. A child that has ended is off that list, so
a service that it left in the background lives on.

Linux's parent-death signal is no substitute for the guard: it fires when the starting *thread*
ends, and needs code to run between fork and exec, which breaks gRPC.
"""

from __future__ import annotations

import os
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen
from threading import Lock
from typing import Any

_GUARD_SCRIPT = """
trap '' HUP INT TERM
while read -r line; do cleanup=$line; done
eval "$cleanup"
"""


def start(
    command: Sequence[str | Path], environment: Mapping[str, str], **options: Any
) -> Popen[bytes]:
    """Takes Popen's options. The caller follows the child inside `guarded`."""
    _GUARD.prepare()
    return Popen(command, env=environment, start_new_session=True, **{"stdin": DEVNULL, **options})


@contextmanager
def guarded(process: Popen[bytes], scratch: str = "") -> Iterator[None]:
    """If this process dies meanwhile, the child's group is killed and `scratch` is removed."""
    cleanup = f"kill -s KILL -- -{process.pid};"
    if scratch and scratch.isprintable():  # The guard reads one line.
        cleanup += f" rm -rf -- {shlex.quote(scratch)};"
    _GUARD.toggle(cleanup)
    try:
        yield
    finally:
        _GUARD.toggle(cleanup)


def kill_group(process: Popen[bytes], ending: signal.Signals = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, ending)


def run(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    timeout: float,
    feed: bytes = b"",
    running: set[Popen[bytes]] | None = None,
    **options: Any,
) -> CompletedProcess[bytes]:
    """Runs a command to its end and captures its output. Raises OSError or TimeoutExpired.

    The child is in `running` meanwhile, where another thread can find and kill it.
    """
    running = set() if running is None else running
    options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
    with start(command, environment, **options) as process, guarded(process):
        running.add(process)
        try:
            output, errors = process.communicate(feed, timeout)
        except BaseException:
            kill_group(process)
            raise
        finally:
            running.discard(process)
    return CompletedProcess(command, process.returncode, output, errors)


class _Guard:
    def __init__(self) -> None:
        self._lock = Lock()
        self._cleanups: set[str] = set()
        self._shell: Popen[bytes] | None = None

    def prepare(self) -> None:
        """Starts the shell before a child, which then is unguarded for only an instant."""
        with self._lock:
            if self._shell is None or self._shell.poll() is not None:
                self._shell = Popen(
                    ["/bin/sh", "-c", _GUARD_SCRIPT, "process-guard"],
                    cwd="/",
                    env={"PATH": os.defpath},
                    stdin=PIPE,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )

    def toggle(self, cleanup: str) -> None:
        """Adds a command to what the shell runs at our death, or takes it out again."""
        # A shell that someone has killed is replaced when the next child starts.
        with self._lock, suppress(BrokenPipeError):
            self._cleanups ^= {cleanup}
            assert self._shell and self._shell.stdin
            os.write(self._shell.stdin.fileno(), os.fsencode(" ".join(self._cleanups) + "\n"))


_GUARD = _Guard()
