"""Reads and writes a backend's state and records, and decodes them only when they change."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from reconciler.state.backends.base import Blob, Part
from reconciler.state.encoding import StateEncoder, same_object
from reconciler.state.entries import digest
from reconciler.state.errors import StorageError, lost_lock
from reconciler.state.format import decode_state
from reconciler.state.locks import random_id
from reconciler.state.model import Records, State
from reconciler.state.records import decode_records, encode_records
from reconciler.state.records_fallback import RecordsFallback
from reconciler.system.files import replace_file


class _Stored(Struct, frozen=True):
    data: bytes = b""
    digest: str = digest(b"")
    tag: str | None = None

    @staticmethod
    def of(blob: Blob) -> _Stored:
        return _Stored(blob.data, digest(blob.data), blob.tag)


class StateDocuments:
    def __init__(self, backend: RecordsFallback, backup_path: Path) -> None:
        self.state = State()
        self.records = Records()
        self.encoder = StateEncoder()
        self._backend = backend
        self._stored = dict.fromkeys(Part, _Stored())
        self._backups = {
            Part.STATE: backup_path,
            Part.RECORDS: backup_path.with_suffix(".records.backup"),
        }
        self._backed_up: set[Part] = set()
        self._unconfirmed: dict[Part, set[str]] = {part: set() for part in Part}
        """Digests of writes that failed, and may have landed all the same."""

    def digest(self, part: Part) -> str:
        return self._stored[part].digest

    def refresh(self) -> None:
        where = self._backend.identity
        for part, known in self._stored.items():
            blob = self._backend.read(part, known.tag)
            if blob is None:
                continue
            if blob.data != known.data and part is Part.STATE:
                self.state = _sharing(decode_state(blob.data, where), self.state)
            elif blob.data != known.data:
                self.records = decode_records(blob.data, where)
            self._stored[part] = _Stored.of(blob)

    def begin(self) -> None:
        """Starts a run, which backs up what it found only once, however often it writes."""
        self._backed_up.clear()
        for digests in self._unconfirmed.values():
            digests.clear()

    def save(self, state: State, records: Records) -> None:
        """Writes what differs from `self.state` and `self.records`, with the next serial."""
        self._check_unconfirmed_writes()
        # Records go first: an object without its teardown would be the worse half.
        try:
            if records is not self.records:
                self.write(Part.RECORDS, encode_records(records))
                self.records = records
        except StorageError:
            # They stay in the journal. The state is worth saving without them.
            self._save_state(state)
            raise
        self._save_state(state)

    def _save_state(self, state: State) -> None:
        if state is not self.state:
            lineage = self.state.lineage or random_id()
            state = structs.replace(state, lineage=lineage, serial=self.state.serial + 1)
            self.write(Part.STATE, self.encoder.encode(state))
            self.state = state

    def _check_unconfirmed_writes(self) -> None:
        if not any(self._unconfirmed.values()):
            return
        ours = {part: {self.digest(part), *self._unconfirmed[part]} for part in Part}
        self.refresh()
        if any(self.digest(part) not in ours[part] for part in Part):
            raise lost_lock(self._backend.identity, "someone else has written to it")

    def copy_from(self, other: StateDocuments) -> None:
        """Copies both documents byte for byte, so that serial and lineage carry over."""
        for part in (Part.RECORDS, Part.STATE):
            self.write(part, other._stored[part].data)
        self.state, self.records = other.state, other.records

    def write(self, part: Part, data: bytes) -> None:
        old, new_digest = self._stored[part], digest(data)
        if new_digest == old.digest:
            return
        assert old.tag is not None, "a write follows a read"
        if old.data and part not in self._backed_up:
            path = self._backups[part]
            # A full disk here must not keep a run's results from the backend.
            with suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                replace_file(path, old.data)
        self._backed_up.add(part)
        self._unconfirmed[part].add(new_digest)
        self._stored[part] = _Stored(data, new_digest, self._backend.write(part, data, old.tag))
        self._unconfirmed[part].clear()


def _sharing(new: State, old: State) -> State:
    """Keeps the Python objects of `old` where nothing changed, and so all work cached on them."""
    if not old.objects:
        return new
    objects = dict(new.objects)
    for key, stored in new.objects.items():
        before = old.objects.get(key)
        if before is not None and same_object(key, before, stored):
            objects[key] = before
    return structs.replace(new, objects=objects)
