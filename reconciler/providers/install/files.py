"""Writing files that other processes may be reading or writing at the same moment."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reconciler.language.diagnostics import error


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(scratch, "xb", opener=lambda name, how: os.open(name, how, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)
    except OSError as problem:
        with suppress(OSError):
            scratch.unlink()
        raise error(f"Cannot write {path.name}", f"{path}: {problem.strerror}.") from None


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Waits for other threads and processes. The lock ends with its holder."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
