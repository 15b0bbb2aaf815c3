"""One run's changes to the state, from taking the lock to releasing it.

Changes go to the journal in groups, one for each `sync`, which costs the same however large the
state is. The backend gets the whole state every few seconds and at the end, and only then is the
journal emptied. So whatever moment a kill picks, backend and journal together hold every result
that was synced.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from msgspec import Raw, json, structs

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.state import entries
from reconciler.state.backends.base import Backend, Part
from reconciler.state.documents import StateDocuments
from reconciler.state.encoding import encode_outputs, same_object
from reconciler.state.entries import Entry, Notes, ObjectFingerprint, digest
from reconciler.state.errors import LostLockError, StorageError
from reconciler.state.journal import Journal
from reconciler.state.model import (
    NO_RECORD,
    Baseline,
    Intent,
    KeptValues,
    ObjectKey,
    Operation,
    Record,
    Records,
    Snapshot,
    State,
    StoredObject,
    StoredOutput,
    Teardown,
)
from reconciler.state.records import PackedRecord
from reconciler.system.retry import retry

FOLD_SECONDS = 3.0
FOLD_SHARE = 0.05
"""Folding the journal into the backend's state takes at most this share of a run's time."""
COMMIT_PAUSES = (0.5, 2.0, 5.0)
"""Seconds between the tries of a commit whose backend fails."""
COMMIT_SECONDS = 30.0
"""No try starts after this time, so a backend that does not answer is waited for only once."""

_GONE = Raw(b"null")


class Transaction:
    """Made by `StateStore.begin`, and used by one thread."""

    def __init__(
        self,
        snapshot: Snapshot,
        backend: Backend,
        journal: Journal,
        documents: StateDocuments,
        snapshot_of: Callable[[tuple[Intent, ...]], Snapshot],
        finish: Callable[[list[bytes]], None],
    ) -> None:
        self.snapshot = snapshot
        self._backend, self._journal, self._documents = backend, journal, documents
        self._snapshot_of, self._finish = snapshot_of, finish
        self._objects = dict(snapshot.state.objects)
        self._outputs = snapshot.state.outputs
        self._records = dict(snapshot.records.objects)
        self._notes = Notes(snapshot.records.revision, dict(snapshot.records.writers))
        self._baseline = snapshot.records.baseline
        self._kept = snapshot.records.kept
        self._new_values: dict[str, str] = {}
        self._intents = {intent.key: intent for intent in snapshot.unsettled}
        self._changed = {
            Part.STATE: snapshot.state is not documents.state or documents.is_outdated(Part.STATE),
            Part.RECORDS: snapshot.records is not documents.records
            or documents.is_outdated(Part.RECORDS),
        }
        self._buffer: list[Entry] = []
        self._groups: list[bytes] = []
        """All that was synced since the last fold. The first `_durable` are in the journal."""
        self._durable = 0
        self._numbers: dict[Teardown, int] = {}
        self._fold_at = time.monotonic() + FOLD_SECONDS
        self._failure: DiagnosticError | None = None
        self._open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        """What was not synced is dropped, as by a kill: it may be half of a change."""
        if self._open:
            self._open = False
            self._finish(self._groups if self._durable < len(self._groups) else [])

    def intend(self, intent: Intent) -> None:
        self._intents[intent.key] = intent
        self._buffer.append(entries.Intended(intent))

    def settle(self, key: ObjectKey) -> None:
        if self._intents.pop(key, None) is not None:
            self._buffer.append(entries.Settled(key))

    def put(self, key: ObjectKey, stored: StoredObject | None, record: Record | None) -> None:
        """Sets both the object and its record. None removes."""
        record = None if record == NO_RECORD else record
        was, was_record = self._objects.get(key), self._records.get(key)
        if record != was_record:
            _assign(self._records, key, record)
            self._changed[Part.RECORDS] = True
        if was is stored or (was and stored and same_object(key, was, stored)):
            self.settle(key)
            if record != was_record:
                self._buffer.append(
                    entries.Recorded(key, self._pack(was_record), self._pack(record))
                )
            return
        _assign(self._objects, key, stored)
        self._changed[Part.STATE] = True
        self._intents.pop(key, None)
        data = self._documents.encoder.encode_object(key, stored) if stored else _GONE
        records = self._pack(was_record), self._pack(record)
        provider = stored.provider if stored else None
        self._buffer.append(entries.Put(key, ObjectFingerprint.of(was), *records, provider, data))

    def _pack(self, record: Record | None) -> PackedRecord | None:
        if record is None:
            return None
        defined = len(self._numbers)
        packed = PackedRecord.of(record, self._numbers)
        if record.teardown is not None and len(self._numbers) > defined:
            self._buffer.append(entries.Defined(defined, record.teardown))
        return packed

    def put_outputs(self, outputs: Mapping[str, StoredOutput]) -> None:
        """Sets all of the outputs."""
        kept = dict(outputs)
        for name, old in self._outputs.items():
            if old.unknown_fields and name in kept:
                kept[name] = structs.replace(kept[name], unknown_fields=old.unknown_fields)
        was, data = encode_outputs(self._outputs), encode_outputs(kept)
        if data != was:
            self._outputs = kept
            self._changed[Part.STATE] = True
            self._buffer.append(entries.Outputs(digest(was), Raw(data)))

    def put_notes(self, revision: str, writers: Mapping[str, str]) -> None:
        notes = Notes(revision, dict(writers))
        if notes != self._notes:
            self._buffer.append(entries.Noted(self._notes, notes))
            self._notes = notes
            self._changed[Part.RECORDS] = True

    def put_baseline(self, baseline: Baseline) -> None:
        if baseline != self._baseline:
            self._buffer.append(entries.Baselined(digest(json.encode(self._baseline)), baseline))
            self._baseline = baseline
            self._changed[Part.RECORDS] = True

    @property
    def baseline(self) -> Baseline:
        return self._baseline

    @property
    def kept_values(self) -> KeptValues | None:
        return self._kept and self._kept.with_values(self._new_values)

    def put_kept_values(self, kept: KeptValues) -> None:
        if kept != self.kept_values:
            self._buffer.append(entries.Revised(entries.label_of(self._kept), kept))
            self._kept, self._new_values = kept, {}
            self._changed[Part.RECORDS] = True

    def keep_value(self, position: str, value: str) -> None:
        self._buffer.append(entries.Kept(entries.label_of(self._kept), position, value))
        self._new_values[position] = value
        self._changed[Part.RECORDS] = True

    def create_state(self) -> None:
        """Makes the commit write a state even if it is empty, which makes its workspace exist."""
        self._changed[Part.STATE] |= not self.snapshot.state.lineage

    def sync(self) -> None:
        """Makes all changes so far durable. Cheap when there are none, so call it now and then.

        Once it has raised it always raises, and nothing new may start. Go on putting and syncing
        the results of what is under way: they are kept wherever that is still possible.
        """
        try:
            self._append()
            if self._failure is None:
                if time.monotonic() >= self._fold_at:
                    self._backend.check_lock()
                    self._fold()
                self._journal.reserve()
        except DiagnosticError as failure:
            self._failure = self._failure or failure
            if self._durable < len(self._groups) and not isinstance(failure, LostLockError):
                with suppress(DiagnosticError):
                    self._fold()
        if self._failure is not None:
            raise self._failure

    def commit(self) -> Snapshot:
        """Writes to the backend, unless nothing changed. Creates still open stay unsettled."""
        for key, intent in list(self._intents.items()):
            if intent.operation is not Operation.CREATE:
                self.settle(key)

        def write() -> Snapshot:
            with suppress(StorageError):
                self._append()
            self._fold()
            return self._snapshot_of(tuple(self._intents.values()))

        try:
            return retry(write, StorageError, COMMIT_PAUSES, timeout=COMMIT_SECONDS)
        except (StorageError, LostLockError) as failure:
            raise type(failure)(*failure.diagnostics, *self._what_is_kept()) from None

    def overwrite(self, state: State, records: Records) -> None:
        """Replaces everything, the lineage too, in place of any other change and of a commit."""
        self._journal.confirm()
        # A record is found by its address, so it goes before another object comes to that address.
        # The others go after the state, so that a write which fails leaves them with their objects.
        old = self._documents.records
        if replaced := (old.objects.keys() - records.objects.keys()) & state.objects.keys():
            left = {key: record for key, record in old.objects.items() if key not in replaced}
            self._documents.save(self._documents.state, structs.replace(old, objects=left))
        self._documents.save(state, self._documents.records)
        self._documents.save(self._documents.state, records)
        self._restart_journal()

    def fold_recovered(self) -> None:
        """Starts from an empty journal, so that a journal never mixes the results of two runs."""
        self._save()
        self._restart_journal()

    def _append(self) -> None:
        if self._buffer:
            based = [] if self._groups else [entries.Based(self._documents.digest(Part.STATE))]
            self._groups.append(json.encode([*based, *self._buffer]))
            self._buffer.clear()
        for group in self._groups[self._durable :]:
            self._journal.append(group)
            self._durable += 1

    def _fold(self) -> None:
        if isinstance(self._failure, LostLockError):
            raise self._failure
        started = time.monotonic()
        self._save()
        if self._groups:
            self._restart_journal()
        now = time.monotonic()
        self._fold_at = now + max(FOLD_SECONDS, (now - started) / FOLD_SHARE)

    def _save(self) -> None:
        state, records = self._documents.state, self._documents.records
        if self._changed[Part.STATE]:
            state = structs.replace(state, objects=dict(self._objects), outputs=self._outputs)
        if self._changed[Part.RECORDS]:
            records = Records(
                objects=dict(self._records),
                revision=self._notes.revision,
                writers=self._notes.writers,
                baseline=self._baseline,
                kept=self.kept_values,
            )
        if any(self._changed.values()):
            self._journal.confirm()
            self._documents.save(state, records)
            self._changed = dict.fromkeys(Part, False)

    def _restart_journal(self) -> None:
        still_open = [entries.Intended(intent) for intent in self._intents.values()]
        based = entries.Based(self._documents.digest(Part.STATE))
        groups = [json.encode([based, *still_open])] if still_open else []
        self._journal.replace(groups)
        self._groups, self._durable = groups, len(groups)
        self._numbers = {}

    def _what_is_kept(self) -> list[Diagnostic]:
        if not any(self._changed.values()):
            return []
        if self._durable == len(self._groups):
            detail = (
                f"They are safe in the journal, {self._journal.identity}. "
                "The next apply from here writes them to the state."
            )
            return [Diagnostic("This run's results are not in the state yet", detail)]
        unsaved = {
            str(entry.key): None
            for group in self._groups[self._durable :]
            for entry in json.decode(group, type=list[Entry])
            if isinstance(entry, entries.Put)
        }
        detail = (
            "Neither the state nor the journal could be written. A daemon holds the results and "
            "writes them when it can: do not restart it. If the stack passes to another replica, "
            "or this was a command and not the daemon, check these objects, and import those that "
            f"were created: {', '.join(unsaved) or 'none'}."
        )
        return [Diagnostic("Some of this run's results could not be saved", detail)]


def _assign(mapping: dict[ObjectKey, Any], key: ObjectKey, value: object) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value
