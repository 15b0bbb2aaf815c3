"""The ids by which an event can name an object.

Ids are compared by their CRC-32, which is small, cheap, and keeps the values of a state out of the
main process. A collision costs one needless read.
"""

from __future__ import annotations

import re
import zlib
from array import array
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from msgspec import Struct, structs

from reconciler.daemon.views import ChangeEventView
from reconciler.language.addresses import Mode
from reconciler.state.model import ObjectKey, Snapshot, State, StoredObject, removed, rewritten

EventsById: TypeAlias = Mapping[int, ChangeEventView]
"""The newest event for each digest of an id."""

_ONLY_IN_STATE = frozenset({"terraform_data", "null_resource"})
_AWS_OWNERS = (
    *("bucket", "function_name", "group", "network_acl_id", "queue_url", "repository"),
    *("role", "route_table_id", "security_group_id", "user", "zone_id"),
)
"""An AWS object without an ARN, such as a route, is part of another, which CloudTrail names."""
_AWS_RULES = ("aws_vpc_security_group_egress_rule", "aws_vpc_security_group_ingress_rule")
"""These have an ARN, but a call may name just their group and their ports."""


class ChangeEvent(Struct, frozen=True):
    ids: tuple[int, ...]
    view: ChangeEventView
    stacks: str = ""
    """A regular expression, if its reporter may have only some stacks checked."""

    def reported_by(self, reporter: str, stacks: str) -> ChangeEvent:
        return ChangeEvent(self.ids, structs.replace(self.view, reporter=reporter), stacks)

    def counts_for(self, stack: str) -> bool:
        return not self.stacks or bool(re.fullmatch(self.stacks, stack))


class ObjectIds(Struct, frozen=True):
    """The ids of all objects in one version of a state."""

    state: tuple[str, str] = ("", "")
    """The backend and the version."""
    packed: bytes = b""

    def digests(self) -> set[int]:
        return set(array("I", self.packed))


class IdPacker:
    """Follows one stack's state, and looks only at the objects that have changed in it."""

    def __init__(self) -> None:
        self._objects: Mapping[ObjectKey, StoredObject] = {}
        self._packed: dict[ObjectKey, bytes] = {}

    def ids_of(self, snapshot: Snapshot) -> ObjectIds:
        objects = snapshot.state.objects
        for key in rewritten(objects, self._objects):
            self._packed[key] = array("I", _ids_of(key, objects[key])).tobytes()
        for key in removed(objects, self._packed) if len(self._packed) > len(objects) else ():
            del self._packed[key]
        self._objects = objects
        return ObjectIds((snapshot.backend, snapshot.version), b"".join(self._packed.values()))


def digest(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def newest(known: ChangeEventView | None, other: ChangeEventView) -> ChangeEventView:
    """Events may arrive in any order."""
    return known if known and known.time > other.time else other


def events_by_object(state: State, events: EventsById) -> dict[ObjectKey, ChangeEventView]:
    found: dict[ObjectKey, ChangeEventView] = {}
    for key, stored in state.objects.items() if events else ():
        for each in _ids_of(key, stored):
            if each in events:
                found[key] = newest(found.get(key), events[each])
    return found


def _ids_of(key: ObjectKey, stored: StoredObject) -> Iterator[int]:
    kind, attributes = key.address.type, stored.attributes
    if kind in _ONLY_IN_STATE or key.address.mode is not Mode.MANAGED:
        return
    is_part = kind.startswith("aws_") and (not attributes.get("arn") or kind in _AWS_RULES)
    for name in ("id", "arn", *_AWS_OWNERS) if is_part else ("id", "arn"):
        if (value := attributes.get(name)) and isinstance(value, str):
            yield digest(value)
