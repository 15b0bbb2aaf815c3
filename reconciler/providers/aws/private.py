"""An object's private data, in the form that the real provider reads, with keys of our own."""

from __future__ import annotations

import time

from msgspec import DecodeError, Struct, field, json

from reconciler.providers.aws.cache import YOUNG_SECONDS


class Private(Struct, frozen=True, omit_defaults=True):
    nanoseconds: dict[str, int] = field(default={}, name="e2bfb730-ecaa-11e6-8f88-34363bc7c4c0")
    """The timeouts, under the older SDK's key for them."""
    schema_version: str = ""
    created_at: int = 0
    """Zero if the object was imported or made by the plugin."""
    created_with: dict[str, str] = {}
    """The arguments of its create that AWS may have resolved to something else."""
    owes_start: bool = False
    """An update has stopped the instance, and it has not been seen running since."""

    @classmethod
    def decode(cls, data: bytes) -> Private:
        try:
            return json.decode(data, type=cls)
        except DecodeError:
            return cls()

    def encode(self) -> bytes:
        return json.encode(self)

    @property
    def is_young(self) -> bool:
        return time.time() - self.created_at < YOUNG_SECONDS
