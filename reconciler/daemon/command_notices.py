"""How a single daemon learns that a command has changed one of its stacks.

The command makes a file named after its run, and locks it. The lock ends with the command, however
that ends. So the daemon also notices a command that was killed, and needs no network for any of it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reconciler.daemon.data_directory import DataDirectory
from reconciler.system.files import locked


@contextmanager
def leaving_notice(data: DataDirectory, run_id: str) -> Iterator[None]:
    _folder(data).mkdir(exist_ok=True)
    draft = _folder(data) / f".{run_id}"
    with locked(draft):
        draft.rename(_folder(data) / run_id)
        yield


def take_notices(data: DataDirectory, handle: Callable[[str], None]) -> None:
    """Calls `handle` with each ended command's run. If it raises, the notice stays."""
    with suppress(FileNotFoundError):
        for name in os.listdir(_folder(data)):
            if not name.startswith("."):
                with suppress(BlockingIOError), locked(_folder(data) / name, wait=False):
                    handle(name)
                    (_folder(data) / name).unlink()


def _folder(data: DataDirectory) -> Path:
    return data.path / "commands"
