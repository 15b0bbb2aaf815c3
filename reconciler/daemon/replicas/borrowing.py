"""Lets a command own one stack: it joins as a replica that takes no share, and asks for it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from msgspec.structs import replace

from reconciler.daemon.lease import BEAT_SECONDS, GRACE_SECONDS, Lease
from reconciler.daemon.peers import Topic
from reconciler.daemon.replicas.membership import Membership
from reconciler.daemon.replicas.owners import OwnerRow, Owners
from reconciler.daemon.replicas.pubsub import post
from reconciler.state.backends.pg_sessions import PgSessionPool
from reconciler.state.errors import StorageError

_PAUSE_SECONDS = BEAT_SECONDS / 5
_QUIET_SECONDS = 2.0


@contextmanager
def borrowed(reader: Lease, on_wait: Callable[[], None]) -> Iterator[Lease]:
    """Waits for the owner's run to end, and calls `on_wait` once if that takes a while."""
    with (
        closing(PgSessionPool(reader.database, 1)) as sessions,
        closing(Membership(reader.database, serves=False)) as membership,
    ):
        epoch = _obtain(reader.stack, sessions, membership, on_wait)
        try:
            yield replace(reader, epoch=epoch)
        finally:
            with suppress(StorageError):  # It is free anyway once the command has ended.
                Owners(sessions).hand_over({reader.stack: epoch})
                post(sessions, [(Topic.OWNERS, "")])


def _obtain(
    stack: str, sessions: PgSessionPool, membership: Membership, on_wait: Callable[[], None]
) -> str:
    owners, started, has_said = Owners(sessions), time.monotonic(), False
    free_since: dict[str, float] = {}
    while True:
        row = owners.rows(stack).get(stack, OwnerRow())
        me, members, now = membership.number, owners.members(), time.monotonic()
        if me in members.alive and row.replica == me:
            return row.epoch
        if row.replica not in members.alive:
            waited = now - free_since.setdefault(row.epoch, now)
            if waited >= GRACE_SECONDS or not row.writing:
                owners.take(me, {stack: row})
        elif row.wanted_by not in members.alive - members.serving:
            owners.ask_for(me, {stack: row.epoch})
            post(sessions, [(Topic.OWNERS, "")])
        if now - started > _QUIET_SECONDS and not has_said:
            has_said = True
            on_wait()
        time.sleep(_PAUSE_SECONDS)
