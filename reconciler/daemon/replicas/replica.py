"""This daemon as one of several: the stacks that it holds, and its lines to the others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import structlog

from reconciler.daemon.database.connection import Database, DatabaseError
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.peers import Peers, Topic
from reconciler.daemon.replicas.lease import Lease
from reconciler.daemon.replicas.membership import NOBODY, Membership
from reconciler.daemon.replicas.ownership import HeldLease, OwnershipController
from reconciler.daemon.replicas.pubsub import EventQueue, PubSub
from reconciler.daemon.stack_status import StackStatus
from reconciler.state.backends.pg_sessions import Sessions

if TYPE_CHECKING:
    from reconciler.daemon.service import Daemon

_SESSIONS = 2
_NO_LEASE = HeldLease(replica=-1, epoch="", since=0.0)
_log = structlog.get_logger()


class Replica(Peers):
    def __init__(self, parameters: dict[str, str], database: Database, installation: str) -> None:
        self._parameters, self._database, self._installation = parameters, database, installation
        self._stacks = StackTable(database)
        self._leases: dict[str, HeldLease] = {}
        """The steward changes it, under the fleet's lock."""
        self._statuses: dict[str, StackStatus] = {}
        self._sessions = Sessions(parameters, _SESSIONS)
        self._inbox, self._outbox = EventQueue(), EventQueue()
        self._membership: Membership | None = None
        database.epoch_of = lambda stack: self._held(stack).epoch

    def owns(self, stack: str) -> bool:
        return self._held(stack).replica == self._number

    def owned_since(self, stack: str) -> float:
        return self._held(stack).since

    def lease(self, stack: str) -> Lease:
        return Lease(
            database=self._parameters,
            installation=self._installation,
            stack=stack,
            epoch=self._held(stack).epoch,
        )

    def statuses(self) -> dict[str, StackStatus]:
        with suppress(DatabaseError):  # Nothing runs meanwhile, so the last ones will do.
            self._statuses = self._stacks.statuses()
        return {name: one for name, one in self._statuses.items() if name not in self._leases}

    def is_first(self, subject: str, news: str) -> bool:
        with suppress(DatabaseError):
            return self._database.replace_key(f"told {subject}", news.encode())
        return True

    def tell(self, topic: Topic, name: str = "") -> None:
        self._outbox.put(topic, name)

    def look_again(self) -> None:
        self._inbox.put(Topic.OWNERS)

    def in_touch(self) -> bool:
        return self._number != NOBODY

    @contextmanager
    def joined(self, daemon: Daemon) -> Iterator[None]:
        with ExitStack() as cleanup:
            cleanup.callback(self._sessions.close)
            pubsub = PubSub(self._parameters, self._sessions, self._inbox, self._outbox)
            cleanup.callback(pubsub.close)
            on_loss = partial(self._lose_touch, daemon, pubsub)
            membership = Membership(self._parameters, serves=True, on_loss=on_loss)
            cleanup.callback(membership.close)
            self._membership = membership
            ownership = OwnershipController(
                daemon, membership, self._sessions, self._leases, self._inbox
            )
            cleanup.callback(ownership.close)
            yield

    def _lose_touch(self, daemon: Daemon, pubsub: PubSub, why: str) -> None:
        """Takes no lock of the fleet's, whose holder may be waiting for the database."""
        stacks = list(self._leases)
        _log.error(
            "lost touch with the database; giving up all stacks", stacks=len(stacks), why=why
        )
        daemon.controller.disown(stacks)
        self._sessions.cut()
        self._database.cut()
        pubsub.reconnect()
        self.look_again()

    def _held(self, stack: str) -> HeldLease:
        return self._leases.get(stack, _NO_LEASE)

    @property
    def _number(self) -> int:
        return self._membership.number if self._membership else NOBODY
