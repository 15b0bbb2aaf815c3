"""Finds the processes that work in a stack's tree, such as a service that a command left."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def working_directories(root: str) -> dict[int, str]:
    """By the id of each process that works in the tree: its folder there."""
    prefix, found = os.path.realpath(root) + "/", {}
    for process in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            folder = os.readlink(f"/proc/{process}/cwd") + "/"
            if folder.startswith(prefix):
                found[int(process)] = folder.removeprefix(prefix).rstrip("/")
    return found


def has_service(processes: Iterable[int]) -> bool:
    """A service has outlived the command that started it, whereas a plugin is still our child."""
    return not all(map(_is_ours, processes))


def _is_ours(process: int) -> bool:
    try:
        while process not in (0, os.getpid()):
            process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:  # It has ended meanwhile.
        return True
    return process != 0
