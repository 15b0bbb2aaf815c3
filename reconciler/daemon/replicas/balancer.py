"""Which stacks a replica takes, and which it asks for. Pure, and with the time passed in.

Each replica decides for itself alone, and the database settles any clash. A stack leaves a living
owner only when another replica that can run it asks, and only if that evens out the load.
"""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct

from reconciler.daemon.lease import GRACE_SECONDS
from reconciler.daemon.replicas.owners import Members, OwnerRow

PATIENCE_SECONDS = 3.0
"""How long a free stack is left to the replicas that have room for it."""
_FEWEST_MOVES, _MOVING_SHARE = 4, 0.01
"""How many stacks may move to one replica at a time: this many, or this share if it is more."""
_NO_ROW = OwnerRow()


class ClusterView(Struct, frozen=True, kw_only=True):
    me: int
    members: Members
    rows: Mapping[str, OwnerRow]
    known: Collection[str]
    """Every stack that should have an owner, orphans too."""
    able: Collection[str]
    """The stacks for which this replica has the settings and the files."""

    def row(self, stack: str) -> OwnerRow:
        return self.rows.get(stack, _NO_ROW)

    def load(self) -> Counter[int]:
        """Counts each replica's stacks, as if all pending handovers were done."""
        alive, serving = self.members.alive, self.members.serving
        held = [one for one in self.rows.values() if one.replica in alive]
        owners = [one.wanted_by if one.wanted_by in serving else one.replica for one in held]
        return Counter(owner for owner in owners if owner in serving)


class Balancer:
    def __init__(self) -> None:
        self.free_since: dict[tuple[str, str], float] = {}
        """By stack and epoch: when each free stack was first seen without an owner."""
        self._numbers: set[int] = set()
        self._joined_at = -math.inf

    def to_take(self, cluster: ClusterView, now: float) -> dict[str, OwnerRow]:
        me, members = cluster.me, cluster.members
        if self._numbers and me not in self._numbers:
            self._joined_at = now
        self._numbers.add(me)
        every = {name: cluster.row(name) for name in {*cluster.known, *cluster.rows}}
        free = {name: one for name, one in every.items() if one.replica not in members.alive}
        keys = [(name, one.epoch) for name, one in free.items()]
        self.free_since = {key: self.free_since.get(key, now) for key in keys}
        load = cluster.load()
        room = math.ceil((load.total() + len(free)) / len(members.serving | {me})) - load[me]
        # After an outage of the database, the others get a moment to come back for their own.
        is_early = now - self._joined_at < PATIENCE_SECONDS
        taken: dict[str, OwnerRow] = {}
        for name in sorted(
            free, key=lambda n: (free[n].replica not in self._numbers, _rank(me, n))
        ):
            one, is_able = free[name], name in cluster.able
            waited = now - self.free_since[name, one.epoch] - (GRACE_SECONDS if one.writing else 0)
            was_ours = one.replica in self._numbers
            if was_ours or (is_able and len(taken) < room):
                is_due = waited >= 0 and (was_ours or not is_early)
            else:
                is_due = waited >= PATIENCE_SECONDS * (1 if is_able else 2)
            if is_due:
                taken[name] = one
        return taken

    def to_ask_for(self, cluster: ClusterView) -> dict[str, str]:
        """Gives stacks with their epochs, and none while some stack still has no owner."""
        me, members, rows = cluster.me, cluster.members, cluster.rows
        if self.free_since:
            return {}
        load = cluster.load()
        room = max(_FEWEST_MOVES, int(len(rows) * _MOVING_SHARE))
        room -= sum(one.wanted_by == me and not one.writing for one in rows.values())
        offers: dict[int, list[str]] = {}
        asked: list[str] = []
        for name, one in rows.items():
            is_others = one.replica != me and one.replica in members.serving
            if is_others and name in cluster.able and one.wanted_by not in members.alive:
                (asked if one.unfit else offers.setdefault(one.replica, [])).append(name)
        for names in offers.values():
            names.sort(key=lambda name: (not rows[name].writing, _rank(me, name)))
        while offers and len(asked) < room:
            busiest = max(offers, key=load.__getitem__)
            if load[busiest] - (load[me] + len(asked)) < 2:
                break
            asked.append(offers[busiest].pop())
            load[busiest] -= 1
            if not offers[busiest]:
                del offers[busiest]
        return {name: rows[name].epoch for name in asked[: max(room, 0)]}


def _rank(me: int, stack: str) -> int:
    """Differs from one replica to the next, so that they seldom reach for the same stack."""
    return zlib.crc32(stack.encode()) * (me | 1) % 2**32
