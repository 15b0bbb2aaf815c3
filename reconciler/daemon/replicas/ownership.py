"""The thread that takes and gives up this replica's rows in `owners`, and reports each change.

It reads the table only when something may have changed: a replica has come or gone, a notice has
arrived, or a stack is still without an owner. Whatever fails is simply done in the next round.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Mapping

import structlog
from msgspec import Struct, structs

from reconciler.daemon.lease import BEAT_SECONDS
from reconciler.daemon.peers import Notice, PeerListener, Topic
from reconciler.daemon.replicas.balancer import Balancer, ClusterView
from reconciler.daemon.replicas.membership import NOBODY, Membership
from reconciler.daemon.replicas.owners import Members, OwnerRow, Owners
from reconciler.daemon.replicas.pubsub import EventQueue
from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.backends.pg_sessions import PgSessionPool

_ROUND_SECONDS = BEAT_SECONDS / 2
_REVIEW_SECONDS = 15.0
"""How often to look for what a lost notice would have said."""
_log = structlog.get_logger()


class HeldLease(Struct, frozen=True, gc=False):
    replica: int
    epoch: str


class OwnershipController:
    def __init__(
        self,
        listener: PeerListener,
        membership: Membership,
        sessions: PgSessionPool,
        leases: dict[str, HeldLease],
        inbox: EventQueue,
        outbox: EventQueue,
    ) -> None:
        self._listener, self._membership = listener, membership
        self._owners, self._balancer = Owners(sessions), Balancer()
        self._leases, self._inbox, self._outbox = leases, inbox, outbox
        self._leaving: set[str] = set()
        """Stacks that have been released, and whose rows are still to be handed over."""
        self._members = Members()
        self._is_unsettled = True
        self._serves = True
        self._review_at = self._ask_at = 0.0
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="ownership", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """The stacks that are left become free with the replica's lock."""
        self._closed = True
        self._inbox.put(Topic.OWNERS)
        self._thread.join(BEAT_SECONDS)

    def _serve(self) -> None:
        complaint = ""
        while not self._closed:
            try:
                self._round(self._inbox.drain(_ROUND_SECONDS))
                complaint = ""
                continue
            except DiagnosticError as problem:
                if str(problem) != complaint and not self._closed:
                    _log.error("cannot share out the stacks", detail=(complaint := str(problem)))
            except Exception:
                _log.exception("internal fault")
            self._is_unsettled, self._review_at = True, 0.0
            time.sleep(_ROUND_SECONDS)

    def _round(self, notices: list[Notice]) -> None:
        me = self._membership.number
        self._drop([name for name, held in self._leases.items() if held.replica != me])
        if me == NOBODY or self._closed:
            return
        if self._listener.is_stopping() and self._serves:
            self._serves, self._is_unsettled = False, True
            self._membership.stop_serving()
        topics = {topic for topic, _ in notices}
        self._listener.hear(notices)
        is_review = Topic.ANYTHING in topics or time.monotonic() >= self._review_at
        held = self._listener.held()
        is_due = is_review or Topic.OWNERS in topics or any(n not in held for n in self._leases)
        if is_due or self._is_unsettled or self._owners.members() != self._members:
            self._settle(me)
        if is_review:
            self._review_at = time.monotonic() + _REVIEW_SECONDS
            self._listener.review()

    def _settle(self, me: int) -> None:
        rows = self._owners.rows()
        members = self._owners.members()
        if me not in members.alive:
            return  # The heartbeat is about to find that out.
        if members.serving != self._members.serving:
            _log.info("replicas", count=len(members.serving))
        self._members = members
        known, able = self._listener.assignable()
        cluster = ClusterView(me=me, members=members, rows=rows, known=known, able=able)
        if self._serves and (taken := self._balancer.to_take(cluster, time.monotonic())):
            self._owners.end_stuck_sessions()
            self._owners.take(me, taken)
            cluster = structs.replace(cluster, rows=self._owners.rows())
        ours = {name: one for name, one in cluster.rows.items() if one.replica == me}
        is_moving = self._give_up(ours)
        if self._serves:
            self._adopt(me, ours)
            self._mark_unfit(ours, able)
            is_moving |= self._ask(cluster)
        self._is_unsettled = is_moving or bool(self._serves and self._balancer.free_since)

    def _give_up(self, ours: dict[str, OwnerRow]) -> bool:
        """Hands stacks over, removes them from `ours`, and says whether any were moving."""
        leases, alive = self._leases, self._members.alive
        lost = [n for n, one in leases.items() if n not in ours or ours[n].epoch != one.epoch]
        self._drop(lost)
        held = self._listener.held()
        forgotten = {n for n in leases.keys() & ours.keys() - self._leaving if n not in held}
        wanted = {n for n, one in ours.items() if one.wanted_by in alive or not self._serves}
        wanted = self._leaving = (wanted | self._leaving).intersection(ours) - forgotten
        idle = wanted - self._listener.release(wanted | forgotten) if wanted or forgotten else set()
        for name in [*forgotten, *idle]:
            leases.pop(name, None)
        self._leaving = wanted - idle
        self._owners.remove({name: ours.pop(name).epoch for name in forgotten})
        self._owners.hand_over({name: ours.pop(name).epoch for name in idle})
        if forgotten:
            self._outbox.put(Topic.STACKS)
        if idle:
            _log.info("stacks handed over", stacks=sorted(idle))
            self._outbox.put(Topic.OWNERS)
        return bool(lost or wanted)

    def _drop(self, lost: Collection[str]) -> None:
        """A lease is kept until its run has ended, and its queued writes are made or refused.

        So the stack is not adopted again under that run, and an outage loses no result unless
        another replica has really taken over.
        """
        if lost:
            self._is_unsettled = True
            for name in lost:
                self._leases[name] = structs.replace(self._leases[name], replica=-1)
            self._listener.lose(lost)
            for name in set(lost) - self._listener.release(lost):
                del self._leases[name]
                self._leaving.discard(name)

    def _adopt(self, me: int, ours: Mapping[str, OwnerRow]) -> None:
        if not (new := ours.keys() - self._leases.keys()):
            return
        self._leases.update({name: HeldLease(me, ours[name].epoch) for name in new})
        try:
            self._listener.adopt(new)
        except Exception:
            for name in new:  # Or they would be taken for stacks that have been forgotten.
                del self._leases[name]
            raise
        _log.info("stacks taken", stacks=sorted(new))

    def _mark_unfit(self, ours: Mapping[str, OwnerRow], able: Collection[str]) -> None:
        if wrong := {name: one.epoch for name, one in ours.items() if one.unfit == (name in able)}:
            self._owners.mark_unfit(wrong, [name for name in wrong if name not in able])
            self._outbox.put(Topic.OWNERS)

    def _ask(self, cluster: ClusterView) -> bool:
        """Asks for a few stacks at a time, since each starts cold. Says whether it wants any."""
        asked = self._balancer.to_ask_for(cluster)
        if asked and time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + BEAT_SECONDS
            self._owners.ask_for(cluster.me, asked)
            self._outbox.put(Topic.OWNERS)
        return bool(asked)
