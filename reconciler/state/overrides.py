"""Lets replicas keep in their shared database what a single process keeps on its own disk.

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
    """Opens a journal by name. By default, a journal is a file in the private directory."""
    local: Callable[[str], Backend] | None = None
    """Opens the backend that keeps a workspace's state in place of a local file."""
    replicate: Callable[[], None] = lambda: None
    """Copies the files of the private directory that the stack's next owner needs."""
    holder: str = ""
    """Our name in locks. By default it is the user and the host."""

    def open_journal(self, private_directory: Path, location: str, workspace: str) -> Journal:
        path = journal_path(private_directory, location, workspace)
        return self.journal(path.stem) if self.journal else FileJournal(path)

    def host(self, kind: str, backend: Backend, where: Range | None = None) -> Backend:
        """Returns the backend, or its replacement if it is local and that is overridden."""
        if self.local is None or kind != "local":
            return backend
        if backend.location != DEFAULT_LOCATION:
            raise error(
                "Replicas cannot share a state in a local file",
                f"Only one of them would have {backend.location}. Remove the backend block, which "
                "keeps the state in the database, or use a remote backend.",
                where,
            )
        return self.local(backend.workspace)


NO_OVERRIDES = StorageOverrides()
