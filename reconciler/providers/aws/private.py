"""An object's private data, in the form that the real provider reads, with one key of our own."""

from __future__ import annotations

import time

from msgspec import DecodeError, Struct, field, json

from reconciler.providers.aws.base import ResourceType
from reconciler.providers.aws.cache import YOUNG_SECONDS
from reconciler.providers.aws.fields import Plain
from reconciler.providers.aws.writing import timeout_of


class _Private(Struct, omit_defaults=True):
    nanoseconds: dict[str, int] = field(default={}, name="e2bfb730-ecaa-11e6-8f88-34363bc7c4c0")
    """The timeouts, under the older SDK's key for them."""
    schema_version: str = ""
    created_at: int = 0


def private_of(kind: ResourceType, values: Plain, created_at: int) -> bytes:
    timeouts = {action: int(timeout_of(kind, values, action) * 1e9) for action in kind.timeouts}
    return json.encode(_Private(timeouts, str(kind.version), created_at))


def created_at(private: bytes) -> int:
    """Returns when the object was created, or zero if it was imported or made by the plugin."""
    try:
        return json.decode(private, type=_Private).created_at
    except DecodeError:
        return 0


def is_young(private: bytes) -> bool:
    return time.time() - created_at(private) < YOUNG_SECONDS
