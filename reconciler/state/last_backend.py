"""Remembers which backend a stack last used.

An edited `backend` block points at an empty place, and planning there would create everything
again. So the backend is noted once it is seen to hold a state, and a different one stops the stack.
The default local backend needs no note, which lets a plain `plan` leave no file behind.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range, error
from reconciler.language.plain import dumps, from_plain, loads, to_plain
from reconciler.language.values import Value
from reconciler.state import files
from reconciler.state.backends.base import DEFAULT_WORKSPACE, Backend, Part
from reconciler.state.backends.catalog import open_backend
from reconciler.state.backends.local import DEFAULT_LOCATION
from reconciler.state.encryption.codec import UNENCRYPTED, Codec, Decrypted
from reconciler.state.errors import DecryptionError
from reconciler.state.journal import Journal
from reconciler.state.model import State
from reconciler.state.overrides import NO_OVERRIDES, StorageOverrides
from reconciler.system.files import save_private
from reconciler.system.notes import UnreadableNoteError, read_note
from reconciler.system.private_files import LAST_BACKEND

_VERSION = 2
"""Format 2 adds `encrypted_settings`. A note without them is still written as format 1."""


class BackendChangedError(DiagnosticError):
    """The stack waits for a person to move the state, or to accept the new place."""


class _UnreadableNoteError(DiagnosticError):
    pass


class BackendConfig(Struct, frozen=True):
    kind: str = "local"
    settings: Mapping[str, Value] = {}


class _Note(Struct):
    version: int
    kind: str
    location: str
    settings: dict[str, Any] = {}
    encrypted_settings: dict[str, str] = {}
    """By workspace, since each may have a key of its own."""


class LastBackend:
    def __init__(
        self,
        private_directory: Path,
        overrides: StorageOverrides = NO_OVERRIDES,
        codec: Codec = UNENCRYPTED,
        workspace: str = DEFAULT_WORKSPACE,
    ) -> None:
        """`codec` is that of `workspace`."""
        self._workspace = workspace
        self._private_directory, self._overrides, self._codec = private_directory, overrides, codec
        self._path = private_directory / LAST_BACKEND

    def config(self) -> BackendConfig:
        note = self._read()
        if note is None:
            return BackendConfig()
        settings = loads(self._settings(note).data)
        return BackendConfig(note.kind, {k: from_plain(v) for k, v in settings.items()})

    def _settings(self, note: _Note) -> Decrypted:
        if not note.encrypted_settings:
            return Decrypted(dumps(note.settings), outdated=self._codec.encrypts)
        what = f"the last backend's settings in {self._path}"
        copies = note.encrypted_settings
        return self._codec.decrypt(copies.get(self._workspace, min(copies.values())).encode(), what)

    def kind(self) -> str:
        note = self._read()
        return "local" if note is None else note.kind

    def location(self) -> str:
        note = self._read()
        return DEFAULT_LOCATION if note is None else note.location

    def remember(self, config: BackendConfig, backend: Backend) -> None:
        """Stores the settings with any credentials, which a later migration will need."""
        with files.reporting(f"write {self._path}"):
            if backend.location == DEFAULT_LOCATION:
                if self._path.exists():
                    self._path.unlink()
                return
            settings = {name: to_plain(value) for name, value in sorted(config.settings.items())}
            self._write(_Note(1, config.kind, backend.location, settings))

    def _write(self, new: _Note) -> None:
        content, copies = dumps(new.settings), {}
        with suppress(_UnreadableNoteError, DecryptionError):
            if (old := self._read()) and (old.kind, old.location) == (new.kind, new.location):
                copies = old.encrypted_settings
                if self._settings(old) == Decrypted(content):
                    return
        if self._codec.encrypts:
            copies = copies | {self._workspace: self._codec.encrypt(content).decode()}
            new = _Note(_VERSION, new.kind, new.location, {}, copies)
        save_private(self._path, dumps(new))

    def accept(self, config: BackendConfig, backend: Backend) -> None:
        """Switches to the new backend, unless an interrupted run's results would be lost."""
        new = self._journal(backend.location, backend)
        with suppress(_UnreadableNoteError):
            old = self._journal(self.location(), backend)
            if old.identity != new.identity and old.exists():
                raise error(
                    "An interrupted run has results that are not in the old state",
                    f"They belong to {self.location()}. Apply once with the old backend block, or "
                    f"use `init --migrate-state`. If the new place holds that same state, rename "
                    f"{old.identity} to {new.identity}.",
                )
        self.remember(config, backend)

    def _journal(self, location: str, backend: Backend) -> Journal:
        return self._overrides.open_journal(self._private_directory, location, backend.workspace)

    def check(self, backend: Backend, directory: Path, where: Range | None) -> None:
        before = self.location()
        if before == backend.location:
            return
        if before == DEFAULT_LOCATION and not self._journal(before, backend).exists():
            default = open_backend(
                "local", {}, directory=directory, environment={}, workspace=backend.workspace
            )
            local = self._state(self._overrides.host("local", default))
            if not local.objects or self._state(backend).lineage == local.lineage != "":
                return
        raise BackendChangedError(
            Diagnostic(
                "The backend has changed",
                f"The state was in {before}, and the configuration now says {backend.location}. "
                "Move it with `init --migrate-state`. If it is there already, or this is meant "
                "to be another state, use `init --reconfigure`.",
                where,
            )
        )

    def _state(self, backend: Backend) -> State:
        blob = backend.read(Part.STATE, None)
        return self._codec.read_state(blob.data if blob else b"", backend.identity)[0]

    def _read(self) -> _Note | None:
        try:
            with files.reporting(f"read {self._path}"):
                return read_note(self._path, _Note, _VERSION, loads=loads)
        except UnreadableNoteError:
            detail = (
                f"{self._path} is damaged, or from a newer release. Check the backend block, and "
                "accept it with `init --reconfigure`."
            )
            raise _UnreadableNoteError(
                Diagnostic("Cannot tell which backend was used last", detail)
            ) from None
