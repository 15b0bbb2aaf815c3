"""Tells forges and people what happened, without ever making the daemon wait.

Each destination has its own queue, so one that is dead holds up no other.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from reconciler.daemon.notifications.model import CommitStatus, Forge, ForgeKind, Notice, Receiver
from reconciler.daemon.notifications.outbox import Outbox
from reconciler.daemon.notifications.receivers import send_notice

if TYPE_CHECKING:
    import httpx

_GITHUB_SPACING = 1.0
"""Seconds between statuses: GitHub takes about 80 writes a minute."""


class Sender:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._outboxes: dict[Forge | Receiver, Outbox] = {}

    def post_status(self, forge: Forge, status: CommitStatus) -> None:
        """A later status of the same stack and commit replaces one that still waits."""
        spacing = _GITHUB_SPACING if forge.kind is ForgeKind.GITHUB else 0.0
        outbox = self._outbox(forge, f"{forge.kind} {forge.repository}", spacing)
        outbox.put((status.commit, status.stack), partial(self._post, forge, status))

    def notify(self, receivers: Iterable[Receiver], notice: Notice) -> None:
        for receiver in receivers:
            if notice.event in receiver.events:
                send = partial(send_notice, receiver, notice)
                self._outbox(receiver, receiver.name).put(send, send)

    def close(self, grace_seconds: float = 5.0) -> None:
        """Tries once to send each queued message, for at most `grace_seconds`."""
        deadline, outboxes = time.monotonic() + grace_seconds, list(self._outboxes.values())
        for outbox in outboxes:
            outbox.stop_waiting()
        for outbox in outboxes:
            outbox.join(deadline)
        if "_client" in vars(self):
            self._client.close()

    def _outbox(self, to: Forge | Receiver, name: str, spacing: float = 0.0) -> Outbox:
        return self._outboxes.get(to) or self._outboxes.setdefault(to, Outbox(name, spacing))

    def _post(self, forge: Forge, status: CommitStatus) -> None:
        from reconciler.daemon.notifications.forges import post_status

        post_status(self._client, forge, status)

    @cached_property
    def _client(self) -> httpx.Client:
        from reconciler.system.http import open_client

        return open_client(self._environment, timeout=10.0)
