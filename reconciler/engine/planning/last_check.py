"""Lets a drift check leave the state alone, and still remember what it read.

Some attributes differ at each read, so a check that finds nothing to change stores nothing. The
state is then older than what the revision is known to be content with, and a later plan would blame
data or drift for what a commit does. So the check hands the daemon a digest of each value that it
did not store. A plan that reads the same value again treats it as if it were stored.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import blake2b

from msgspec import structs

from reconciler.language.addresses import Mode
from reconciler.state.model import Baseline, ObjectKey, StoredObject

_BASELINE_PARTS = ("source", "outside", "providers")


class LastCheck:
    def __init__(self, seen: Iterable[str], state_version: str, key: bytes) -> None:
        """Digests hold for one version of the state, and are keyed, as values may be secret."""
        self._seen, self._version, self._key = frozenset(seen), state_version, key

    def seen_attributes(self, key: ObjectKey, stored: StoredObject, read: StoredObject) -> set[str]:
        """The attributes that differ from the state's just as they did in the last check."""
        found = (
            self._differences(str(key), stored.attributes, read.attributes) if self._seen else {}
        )
        return {name for name, digest in found.items() if digest in self._seen}

    def updated(self, stored: Baseline, found: Baseline) -> Baseline:
        """The stored baseline, with the entries that the last check already saw."""
        parts = {}
        for part in _BASELINE_PARTS if self._seen else ():
            old, new = getattr(stored, part), getattr(found, part)
            differences = self._differences(part, old, new).items()
            merged = old | {name: new.get(name) for name, d in differences if d in self._seen}
            parts[part] = {name: each for name, each in merged.items() if each is not None}
        return structs.replace(stored, **parts)

    def of_baseline(self, stored: Baseline, found: Baseline) -> list[str]:
        sides = ((part, getattr(stored, part), getattr(found, part)) for part in _BASELINE_PARTS)
        return [digest for side in sides for digest in self._differences(*side).values()]

    def of_objects(
        self, stored: Mapping[ObjectKey, StoredObject], read: Mapping[ObjectKey, StoredObject]
    ) -> list[str] | None:
        """Digests the attributes that differ. None if anything differs that has to be stored."""
        if stored.keys() != read.keys():
            return None
        found: list[str] = []
        for key, new in read.items():
            if (old := stored[key]) is not new and old != new:
                if not _may_stay_stored(key, old, new):
                    return None
                found += self._differences(str(key), old.attributes, new.attributes).values()
        return found

    def _differences(
        self, owner: str, old: Mapping[str, object], new: Mapping[str, object]
    ) -> dict[str, str]:
        if old == new:
            return {}
        names = [name for name in {*old, *new} if old.get(name) != new.get(name)]
        texts = {name: ascii((self._version, owner, name, new.get(name))) for name in names}
        return {
            name: blake2b(text.encode(), digest_size=8, key=self._key).hexdigest()
            for name, text in texts.items()
        }


def _may_stay_stored(key: ObjectKey, old: StoredObject, new: StoredObject) -> bool:
    """A provider needs the newest id and private data of an object to find it again."""
    is_renamed = key.address.mode is Mode.MANAGED and old.attributes.get(
        "id"
    ) != new.attributes.get("id")
    with_old_values = structs.replace(
        new, attributes=old.attributes, sensitive_attributes=old.sensitive_attributes
    )
    has_new_marks_only = old.attributes == new.attributes
    is_same_shape = old.attributes.keys() == new.attributes.keys()
    return with_old_values == old and is_same_shape and not (is_renamed or has_new_marks_only)
