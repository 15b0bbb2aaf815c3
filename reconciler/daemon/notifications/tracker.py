"""Sees each commit status through to a final state on its forge.

The statuses that are not final, or not delivered, are stored with their stack. They are stored
before they are sent, so after a kill, a takeover or an outage of the forge the stack's next run
still knows what to send and what to cancel.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol, TypeAlias

from msgspec.structs import replace

from reconciler.daemon.notifications.model import CommitState, CommitStatus, Forge, TrackedStatus
from reconciler.daemon.notifications.outbox import Delivery
from reconciler.daemon.notifications.sender import Sender

Statuses: TypeAlias = dict[tuple[str, str], TrackedStatus]
"""A stack's stored statuses, by their keys."""
_GIVE_UP_SECONDS = 86400.0


class StatusStore(Protocol):
    def update(
        self, stack: str, change: Callable[[Statuses], None], then: Callable[[Statuses], None]
    ) -> None:
        """Later, lets `change` edit the statuses, stores them, and calls `then`.

        Updates are made one at a time, in order.
        """


class StatusTracker:
    def __init__(
        self, sender: Sender, store: StatusStore, forges: Callable[[], Mapping[str, Forge]]
    ) -> None:
        self._sender, self._store, self._forges = sender, store, forges
        self._queued: Statuses = {}
        """What the sender has been given. Only the store's callbacks use it."""

    def report(
        self,
        source: str,
        status: CommitStatus,
        is_new: bool,
        earlier: CommitStatus | None,
        beside: str = "",
    ) -> None:
        """Sets a stack's current status, cancels its others, and sends whatever is still owed.

        `earlier` is an unfinished status of another commit, which the store may not have.
        `beside` is a commit whose status stays as it is.
        """

        def change(stored: Statuses) -> None:
            if earlier:
                stored.setdefault(earlier.key, _tracked(source, earlier))
            _cancel(stored, f"superseded by {status.commit[:7]}", but=(status.commit, beside))
            known = stored.get(status.key)
            is_canceled = known is None or known.status.state is CommitState.CANCELED
            if is_new or (is_canceled and not status.state.is_final):
                stored[status.key] = _tracked(source, status)

        self._store.update(status.stack, change, partial(self._send, status.stack))

    def cancel(self, stack: str, why: str, but: str = "") -> None:
        self._store.update(stack, partial(_cancel, why=why, but=(but,)), partial(self._send, stack))

    def _send(self, stack: str, stored: Statuses) -> None:
        for key, one in stored.items():
            forge = self._forges().get(one.source)
            if forge and not one.is_delivered and self._queued.get(key) != one:
                self._queued[key] = one
                self._sender.post_status(forge, one.status, partial(self._sent, stack, one))

    def _sent(self, stack: str, sent: TrackedStatus, delivery: Delivery) -> None:
        key = sent.status.key
        is_owed = delivery is Delivery.FAILED and time.time() - sent.set_at < _GIVE_UP_SECONDS

        def change(stored: Statuses) -> None:
            if is_owed or stored.get(key) != sent:
                return
            if sent.status.state.is_final:
                del stored[key]
            else:
                stored[key] = replace(sent, is_delivered=True)

        def release(_: Statuses) -> None:
            if self._queued.get(key) == sent:
                del self._queued[key]

        self._store.update(stack, change, release)


def _tracked(source: str, status: CommitStatus) -> TrackedStatus:
    return TrackedStatus(source=source, status=status, set_at=time.time())


def _cancel(stored: Statuses, why: str, but: tuple[str, ...]) -> None:
    for key, one in stored.items():
        if one.status.commit not in but and not one.status.state.is_final:
            canceled = replace(one.status, state=CommitState.CANCELED, description=why)
            stored[key] = _tracked(one.source, canceled)
