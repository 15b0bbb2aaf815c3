"""What replicas that share a database keep there, where a single process uses its own disk.

The database stands in for the default local backend, under that backend's `location`. So nothing
else has to know: a stack that moves into the database has not changed its backend.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from reconciler.language.diagnostics import Range, error
from reconciler.state.backends.base import Backend
from reconciler.state.backends.local import DEFAULT_LOCATION
from reconciler.state.journal import FileJournal, Journal, journal_path


class StorageOverrides(Struct, frozen=True, kw_only=True):
    journal: Callable[[str], Journal] | None = None
    """By name. By default, a file in the private directory."""
    local: Callable[[str], Backend] | None = None
    """By workspace, what keeps the state that would be in a local file."""
    holder: str = ""
    """Names us in locks. By default, user and host."""

    def open_journal(self, private_directory: Path, location: str, workspace: str) -> Journal:
        path = journal_path(private_directory, location, workspace)
        return self.journal(path.stem) if self.journal else FileJournal(path)

    def host(self, kind: str, backend: Backend, where: Range | None = None) -> Backend:
        """The backend itself, or what stands in for it."""
        if self.local is None or kind != "local":
            return backend
        if backend.location != DEFAULT_LOCATION:
            raise error(
                "Replicas cannot share a state in a local file",
                f"Only one of them would have {backend.location}. Remove the backend block, which "
                "keeps the state in the database, or use the s3 or the pg backend.",
                where,
            )
        return self.local(backend.workspace)


NO_OVERRIDES = StorageOverrides()
