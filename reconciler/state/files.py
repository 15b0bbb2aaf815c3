"""Locks on the state's files, and failures to read or write them.

The locks are open file description locks. They conflict with the POSIX locks that Terraform takes,
but belong to one descriptor and not to the process: reading the file elsewhere does not drop them,
and two stacks in one process exclude each other.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reconciler.state.errors import storage_error

if sys.platform == "darwin":
    _SET_LOCK, _GET_LOCK = 90, 92
    _FLOCK, _TYPE_AT = struct.Struct("qqihh"), 3
else:
    _SET_LOCK, _GET_LOCK = fcntl.F_OFD_SETLK, fcntl.F_OFD_GETLK
    _FLOCK, _TYPE_AT = struct.Struct("hhqqi4x"), 0
_WHOLE_FILE, _NOTHING = (
    _FLOCK.pack(*[kind if field == _TYPE_AT else 0 for field in range(5)])
    for kind in (fcntl.F_WRLCK, fcntl.F_UNLCK)
)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.fcntl(descriptor, _SET_LOCK, _WHOLE_FILE)
    except (BlockingIOError, PermissionError):
        return False
    return True


def release(descriptor: int) -> None:
    """Closing alone would leave the lock with a child that another thread has just forked."""
    with suppress(OSError):
        fcntl.fcntl(descriptor, _SET_LOCK, _NOTHING)
    os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Asks without taking the lock, so that asking never makes anyone else fail."""
    try:
        with path.open("rb") as file:
            answer = fcntl.fcntl(file, _GET_LOCK, _WHOLE_FILE)
    except FileNotFoundError:
        return False
    return bool(_FLOCK.unpack(answer)[_TYPE_AT] != fcntl.F_UNLCK)


def is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def beside(path: Path, suffix: str) -> Path:
    """Names a hidden file beside the path. Only a lock's holder uses it, so the name is fixed."""
    return path.with_name(f".{path.name.removeprefix('.')}.{suffix}")


@contextmanager
def reporting(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise storage_error(what, cause) from None
