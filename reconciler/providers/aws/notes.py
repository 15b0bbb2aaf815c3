"""Small files that record a step before it is taken, in case the process dies during it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from reconciler.language.diagnostics import DiagnosticError, error

KEPT_SECONDS = 30 * 86400


class Notes:
    def __init__(self, directory: Path, replicate: Callable[[], None] = lambda: None) -> None:
        """`replicate` copies the notes to where the stack's next owner finds them."""
        self._directory = directory
        self._replicate = replicate
        self._settled: list[str] = []

    def write(self, name: str, text: str = "") -> None:
        try:
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            with open(self._directory / name, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except OSError as failure:
            detail = f"{self._directory}: {failure.strerror}."
            raise error("Cannot keep a note of a change", detail) from None
        self._replicate()

    def read(self, name: str) -> tuple[str | None, float]:
        """Returns the note's text, or None if there is no such note, and its age in seconds."""
        path = self._directory / name
        try:
            return path.read_text("utf-8"), time.time() - path.stat().st_mtime
        except OSError:
            return None, 0.0

    def names(self) -> set[str]:
        try:
            return set(os.listdir(self._directory))
        except OSError:
            return set()

    def settle(self, name: str) -> None:
        """Has the note removed when the run ends, by which time the state holds the result."""
        self._settled.append(name)

    def end_run(self) -> None:
        """Notes of runs that died stay until they are very old."""
        settled, self._settled = set(self._settled), []
        if settled:
            with suppress(OSError, DiagnosticError):
                for path in self._directory.iterdir():
                    if path.name in settled or time.time() - path.stat().st_mtime > KEPT_SECONDS:
                        path.unlink()
                self._replicate()
