"""The kinds of entry that a journal holds.

Every change comes with what it replaced. Recovery can therefore tell, object by object, whether
the backend is behind the journal or someone else has changed it since.
"""

from __future__ import annotations

from hashlib import sha256

from msgspec import Raw, Struct

from reconciler.language.addresses import ProviderConfigAddress
from reconciler.state.encoding import canonical
from reconciler.state.model import Baseline, Intent, KeptValues, ObjectKey, StoredObject, Teardown
from reconciler.state.records import PackedRecord


class _Entry(Struct, frozen=True, array_like=True, tag=str.lower, gc=False):
    pass


class Based(_Entry, frozen=True):
    """The first entry of a run, with the digest of the state that the others change."""

    digest: str


class Defined(_Entry, frozen=True):
    number: int
    teardown: Teardown


class Intended(_Entry, frozen=True):
    intent: Intent


class Settled(_Entry, frozen=True):
    key: ObjectKey


class ObjectFingerprint(Struct, frozen=True, array_like=True, gc=False):
    """Enough to recognise an object after Terraform has rewritten the state around it."""

    content: str
    name: str
    """Equal for two versions of one real object. Empty if its type gives it no name."""

    @staticmethod
    def of(stored: StoredObject | None) -> ObjectFingerprint | None:
        if stored is None:
            return None
        name = stored.attributes.get("id") or stored.identity
        content = digest(canonical([stored.attributes, stored.tainted]))
        return ObjectFingerprint(content, digest(canonical(name)) if name else "")


class Put(_Entry, frozen=True):
    key: ObjectKey
    was: ObjectFingerprint | None
    was_record: PackedRecord | None
    record: PackedRecord | None
    provider: ProviderConfigAddress | None
    """None if the object is gone."""
    stored: Raw


class Recorded(_Entry, frozen=True):
    """A change of the record alone."""

    key: ObjectKey
    was_record: PackedRecord | None
    record: PackedRecord | None


class Outputs(_Entry, frozen=True):
    was: str
    outputs: Raw


class Notes(Struct, frozen=True, array_like=True):
    revision: str
    writers: dict[str, str]


class Noted(_Entry, frozen=True):
    was: Notes
    notes: Notes


class Baselined(_Entry, frozen=True):
    was: str
    """The digest of the baseline that it replaces."""
    baseline: Baseline


class Revised(_Entry, frozen=True):
    """Replaces the kept values, for a new revision or to note more of its inputs."""

    was: str
    """The label of those that it replaces."""
    kept: KeptValues


class Kept(_Entry, frozen=True):
    """Adds one value to the kept values that have this label."""

    label: str
    position: str
    value: str


def label_of(kept: KeptValues | None) -> str:
    return f"{kept.time.isoformat()} {kept.fingerprint}" if kept else ""


Entry = (
    Based
    | Defined
    | Intended
    | Settled
    | Put
    | Recorded
    | Outputs
    | Noted
    | Baselined
    | Revised
    | Kept
)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
