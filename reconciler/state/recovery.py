"""Merges the journal of a run that died into what the backend holds now.

Usually the backend is simply behind. But a person may have applied in between, so each object is
merged by itself: ours is taken where the backend still has a version that the run knew, and theirs
otherwise. An object that only we know of is never dropped. If its address is taken, it is kept as
deposed, and the next plan shows its deletion.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, convert, json, structs

from reconciler.language.addresses import Mode
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Severity
from reconciler.language.plain import loads
from reconciler.state import entries
from reconciler.state.encoding import encode_outputs, same_object
from reconciler.state.entries import Entry, Notes, ObjectFingerprint, digest
from reconciler.state.format import decode_object, decode_outputs
from reconciler.state.journal import damaged_journal
from reconciler.state.model import (
    Intent,
    KeptValues,
    ObjectKey,
    Operation,
    Record,
    Records,
    State,
    StoredObject,
    StoredOutput,
    Teardown,
)
from reconciler.state.records import PackedRecord


class Recovery(Struct, frozen=True):
    """`state` and `records` are the very objects given, if the journal adds nothing to them."""

    state: State
    records: Records
    unsettled: tuple[Intent, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()


class _History(Struct):
    """What one run did to one object."""

    known: list[ObjectFingerprint | None]
    """Each version that the backend may have had from the run, or before it."""
    stored: StoredObject | None = None
    created: bool = False

    @property
    def is_new_object(self) -> bool:
        first, last = self.known[0], self.known[-1]
        renamed = first is not None and last is not None and first.name != last.name
        return self.created or renamed or None in self.known


class _Replay:
    def __init__(self) -> None:
        self.bases: set[str] = set()
        self.intents: dict[ObjectKey, Intent] = {}
        self.objects: dict[ObjectKey, _History] = {}
        self.records: dict[ObjectKey, list[Record | None]] = {}
        self.known_outputs: set[str] = set()
        self.outputs: Mapping[str, StoredOutput] = {}
        self.notes: list[Notes] = []
        self.baselines: list[entries.Baselined] = []
        self.revisions: list[entries.Revised] = []
        self.values: dict[str, dict[str, str]] = {}
        """The new kept values, by the label of their revision."""
        self._teardowns: dict[int, Teardown] = {}

    def take(self, entry: Entry) -> None:
        match entry:
            case entries.Based():
                self.bases.add(entry.digest)
            case entries.Defined():
                self._teardowns[entry.number] = entry.teardown
            case entries.Intended():
                self.intents[entry.intent.key] = entry.intent
            case entries.Settled():
                self.intents.pop(entry.key, None)
            case entries.Put():
                self._put(entry)
                self._record(entry.key, entry.was_record, entry.record)
            case entries.Recorded():
                self._record(entry.key, entry.was_record, entry.record)
            case entries.Outputs():
                self.known_outputs.add(entry.was)
                self.outputs = decode_outputs(convert(loads(bytes(entry.outputs)), dict))
            case entries.Noted():
                self.notes += [entry.was, entry.notes]
            case entries.Baselined():
                self.baselines.append(entry)
            case entries.Revised():
                self.revisions.append(entry)
            case entries.Kept():
                self.values.setdefault(entry.label, {})[entry.position] = entry.value

    def _put(self, put: entries.Put) -> None:
        history = self.objects.setdefault(put.key, _History([]))
        history.stored = put.provider and decode_object(loads(bytes(put.stored)), put.provider)
        history.known += [put.was, ObjectFingerprint.of(history.stored)]
        intent = self.intents.pop(put.key, None)
        history.created |= intent is not None and intent.operation is Operation.CREATE

    def _record(self, key: ObjectKey, *versions: PackedRecord | None) -> None:
        unpacked = [None if one is None else one.unpack(self._teardowns) for one in versions]
        self.records.setdefault(key, []).extend(unpacked)


def recover(
    state: State, state_digest: str, records: Records, groups: Sequence[bytes], where: str
) -> Recovery:
    if not groups:
        return Recovery(state, records)
    replay = _Replay()
    try:
        for group in groups:
            for entry in json.decode(group, type=list[Entry]):
                replay.take(entry)
    except (ValueError, KeyError, RecursionError, DiagnosticError) as cause:
        raise damaged_journal(where, f"an entry cannot be read ({cause})") from None
    merge = _Merge(state, records, replay, written_since=state_digest not in replay.bases)
    creates = [one for one in replay.intents.values() if one.operation is Operation.CREATE]
    return Recovery(merge.state(), merge.records(), tuple(creates), tuple(merge.warnings))


class _Merge:
    def __init__(self, state: State, records: Records, replay: _Replay, written_since: bool):
        self.warnings: list[Diagnostic] = []
        self._state, self._records, self._replay = state, records, replay
        self._objects = dict(state.objects)
        self._changed = False
        self._placed: dict[ObjectKey, ObjectKey | None] = {}
        """Where our object went, if not to its own key. None if it was not taken."""
        theirs = {key: ObjectFingerprint.of(state.objects.get(key)) for key in replay.objects}
        behind = {key for key, history in replay.objects.items() if theirs[key] in history.known}
        self._theirs_by_name = {
            _real_object(key, stored): key
            for key, stored in (state.objects.items() if written_since else ())
            if key not in behind
        }
        for key, history in replay.objects.items():
            if key not in behind:
                self._clash(key, history, theirs[key])
            elif theirs[key] == history.known[-1] or not self._held_elsewhere(key, history):
                self._set(key, history.stored)
            else:
                self._set(key, None)

    def _set(self, key: ObjectKey, stored: StoredObject | None) -> None:
        present = self._objects.get(key)
        if stored is None:
            self._changed |= self._objects.pop(key, None) is not None
        elif present is None or not same_object(key, present, stored):
            self._objects[key] = stored
            self._changed = True

    def _held_elsewhere(self, key: ObjectKey, history: _History) -> bool:
        """One real object at two addresses would be destroyed as the orphan of either."""
        if history.stored is None or not history.is_new_object:
            return False
        other = self._theirs_by_name.get(_real_object(key, history.stored))
        if other is None or other == key:
            return False
        if history.created and self._state.objects[other].attributes != history.stored.attributes:
            # Some types give one id to different objects, as `local_file` does to equal contents.
            self._warn(
                key,
                f"{other} has the same id. If both are the same real object, remove one of "
                "the two addresses with `reconciler state rm`.",
            )
            return False
        self._placed[key] = None
        self._warn(key, f"It stays at {other}, where the state has it now.")
        return True

    def _clash(self, key: ObjectKey, history: _History, theirs: ObjectFingerprint | None) -> None:
        ours = history.known[-1]
        self._placed[key] = None
        if key.address.mode is Mode.DATA or self._held_elsewhere(key, history):
            return
        same = ours is not None and theirs is not None and ours.name == theirs.name != ""
        if ours is None or same or not history.is_new_object:
            self._warn(key, "The state's version was kept. The next refresh reads the real object.")
            return
        place = key if theirs is None else ObjectKey(key.address, ours.content[:8])
        self._placed[key] = place
        self._set(place, history.stored)
        if place != key:
            self._warn(
                key,
                f"Each run created an object. The one from the interrupted run is kept as {place}.",
            )

    def _warn(self, key: ObjectKey, outcome: str) -> None:
        summary = "An interrupted run and a later one both changed an object"
        self.warnings.append(Diagnostic(summary, outcome, None, Severity.WARNING, str(key)))

    def state(self) -> State:
        changes: dict[str, Any] = {"objects": self._objects} if self._changed else {}
        present = encode_outputs(self._state.outputs)
        behind = digest(present) in self._replay.known_outputs
        if behind and encode_outputs(self._replay.outputs) != present:
            changes["outputs"] = self._replay.outputs
        return structs.replace(self._state, **changes) if changes else self._state

    def records(self) -> Records:
        found = self._records
        objects = dict(found.objects)
        for key, versions in self._replay.records.items():
            place = self._placed.get(key, key)
            if place != key and (stray := objects.get(key)) and stray.torn_down:
                # Records are written first, so this one may describe our object and not theirs.
                objects[key] = structs.replace(stray, torn_down=False)
            if place is None or (place == key and objects.get(key) not in versions):
                continue
            if (record := versions[-1]) is None:
                objects.pop(place, None)
            else:
                objects[place] = record
        present = Notes(found.revision, dict(found.writers))
        notes = self._replay.notes[-1] if present in self._replay.notes else present
        baseline, written = found.baseline, self._replay.baselines
        if written and digest(json.encode(baseline)) in [entry.was for entry in written]:
            baseline = written[-1].baseline
        kept = self._kept_values()
        if (objects, notes, baseline, kept) == (found.objects, present, found.baseline, found.kept):
            return found
        return Records(
            objects=objects,
            revision=notes.revision,
            writers=notes.writers,
            baseline=baseline,
            kept=kept,
        )

    def _kept_values(self) -> KeptValues | None:
        """Those of a revision that someone else has applied since are left as they are."""
        kept = self._records.kept
        for entry in self._replay.revisions:
            kept = entry.kept if entries.label_of(kept) == entry.was else kept
        return kept and kept.with_values(self._replay.values.get(entries.label_of(kept), {}))


def _real_object(key: ObjectKey, stored: StoredObject) -> tuple[str, ...]:
    trace = ObjectFingerprint.of(stored)
    assert trace is not None
    return key.address.mode, key.address.type, trace.name or trace.content
