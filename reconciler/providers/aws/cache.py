"""Caches what one stack's AWS provider learns from run to run, whichever credentials it uses."""

from __future__ import annotations

import time

from msgspec import Struct

from reconciler.providers.aws.pacing import Pacer

APPEARANCE_SECONDS = 30.0
"""How long an object may take to appear in AWS after a create whose response was lost."""
YOUNG_SECONDS = 300.0
"""For this long after a create, one response without the object does not mean that it is gone."""


class UserData(Struct, frozen=True):
    boot: tuple[str, ...]
    """Identifies the start of the instance at which the user data was read."""
    content: bytes
    read_at: float


class AwsCache:
    def __init__(self) -> None:
        self.pacer = Pacer()
        self.mentioned: frozenset[str] = frozenset()
        """The attribute names that the configuration's expressions may refer to."""
        self.user_data: dict[str, UserData] = {}
        self.default_vpcs: dict[str, bool] = {}
        self._created: dict[str, float] = {}
        self.calls: list[str] = []
        """The operations that this run has called, without their retries."""
        self.throttled = False

    def note_created(self, object_id: str) -> None:
        self._created[object_id] = time.monotonic()

    def names_something_new(self, message: str) -> bool:
        return any(object_id in message for object_id in list(self._created))

    def end_run(self) -> None:
        oldest = time.monotonic() - YOUNG_SECONDS
        self._created = {name: at for name, at in self._created.copy().items() if at > oldest}
        self.calls, self.throttled = [], False
        self.pacer.interrupted.clear()
