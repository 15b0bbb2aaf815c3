"""Keeps a state's records in the private directory if its backend does not take them.

The `http` backend has no place for records, and a narrow policy allows the state's key alone.
Records go back to the backend with the first write that it accepts. They never leave a backend
that holds them, since a plan without them would skip teardowns and forget `prevent_destroy`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, warning
from reconciler.state import files
from reconciler.state.backends.base import ABSENT, Backend, Blob, Part
from reconciler.state.backends.local import DEFAULT_LOCATION
from reconciler.state.entries import digest
from reconciler.state.errors import AccessDeniedError, records_exist
from reconciler.system.files import save_private
from reconciler.system.private_files import RECORDS_MARKER_SUFFIX


class RecordsFallback:
    """Reads and writes as the backend does, wherever the records are."""

    def __init__(self, backend: Backend, path: Path, replicate: Callable[[], None]) -> None:
        """`replicate` makes the file at `path` outlive this machine, if anything can."""
        self.identity = backend.identity
        self._backend, self._path, self._replicate = backend, path, replicate
        self._marker = path.with_suffix(RECORDS_MARKER_SUFFIX)
        self._stored: Blob | None = None
        """The backend's records, or None if it has not shown any."""
        self._denial = ""
        self.is_private = False
        """Whether the records that were last read or written are in the private directory."""

    def warnings(self) -> tuple[Diagnostic, ...]:
        if not (self._denial or self.is_private):
            return ()
        why = self._denial or f"{self.identity} did not accept the records when they last changed."
        detail = (
            f"{why} The records are kept in the stack's private directory instead. If that "
            "directory is lost, so are the teardowns of deleted blocks and the causes of changes."
        )
        return (warning("The records are not kept with the state", detail),)

    def ask_again(self) -> None:
        """A denied read is repeated only for each apply, so that checks fill no audit log."""
        self._denial = ""

    def read(self, part: Part, known: str | None) -> Blob | None:
        if part is Part.STATE:
            return self._backend.read(part, known)
        self._read_backend()
        data = self._stored.data if self._stored else b""
        self.is_private = not data and bool(data := self._read_private())
        tag = self._stored.tag if self._stored and not self.is_private else digest(data)
        return None if tag == known else Blob(data, tag)

    def _read_backend(self) -> None:
        if self._denial:
            return
        try:
            blob = self._backend.read(Part.RECORDS, self._stored.tag if self._stored else None)
        except AccessDeniedError as denial:
            if self._marker.exists():
                raise records_exist(denial) from None
            self._stored, self._denial = None, denial.reason
        else:
            if blob is not None:
                self._note(blob)

    def _note(self, stored: Blob) -> None:
        """Remembers whether the backend has records, as it may not even say so once it denies."""
        is_default = self._backend.location == DEFAULT_LOCATION
        if not is_default and self._marker.exists() != bool(stored.data):
            with suppress(OSError):  # A full disk must not keep results from the backend.
                _put(self._marker, b"1\n" if stored.data else b"")
        self._stored = stored

    def _read_private(self) -> bytes:
        with files.reporting(f"read {self._path}"), suppress(FileNotFoundError):
            return self._path.read_bytes()
        return b""

    def write(self, part: Part, data: bytes, replaces: str) -> str:
        if part is Part.STATE:
            return self._backend.write(part, data, replaces)
        if self._denial or not self._write_backend(data):
            self._backend.check_lock()
            self._write_private(data)
            return digest(data)
        assert self._stored is not None
        self._write_private(b"")
        return self._stored.tag

    def _write_backend(self, data: bytes) -> bool:
        stored = self._stored or Blob(b"", ABSENT)
        try:
            self._note(Blob(data, self._backend.write(Part.RECORDS, data, stored.tag)))
        except AccessDeniedError as denial:
            if stored.data:
                raise records_exist(denial) from None
            self._denial = denial.reason
        return not self._denial

    def _write_private(self, data: bytes) -> None:
        before = self._read_private()
        with files.reporting(f"write {self._path}"):
            if data != before:
                _put(self._path, data)
            try:
                self._replicate()
            except DiagnosticError:
                # The next try would otherwise find the write done, and empty the journal.
                _put(self._path, before)
                raise
        self.is_private = bool(data)


def _put(path: Path, data: bytes) -> None:
    if data:
        save_private(path, data)
    else:
        path.unlink(missing_ok=True)
