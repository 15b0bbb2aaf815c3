"""Reads stacks from the database on the caller's thread, and tells the controller what it found.

A read and its event are made under one lock, so that an older answer never follows a newer one.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection

from reconciler.daemon.controller import events
from reconciler.daemon.controller.snapshot import Snapshot, StackView
from reconciler.daemon.run.request import Services
from reconciler.daemon.run.state_guards import claims_of
from reconciler.daemon.runtime.loop import EventLoop
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.stacks.impact import RevisionImpact
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Phase


class StoredStacks:
    def __init__(
        self, loop: EventLoop, services: Services, poller_of: Callable[[str], SourcePoller | None]
    ) -> None:
        self._loop, self._services, self._poller_of = loop, services, poller_of
        self._table = services.stacks
        self._requests_lock, self._peers_lock = threading.Lock(), threading.Lock()

    def adopt(self, names: Collection[str] | None = None) -> None:
        """Gives the controller these stacks, or all that are stored."""
        with self._requests_lock:
            statuses, stored = self._table.statuses(names), self._table.requests()
            self._services.runs.close_unfinished(statuses, self._services.clock.now())
            wanted = sorted(statuses if names is None else names)
            pauses = self._table.pauses.read()
            requests = {
                name: stored.get(name) or OperatorRequests(pauses=pauses.covering(name))
                for name in wanted
            }
            self._loop.call(events.Adopted(requests, statuses))

    def release(self, names: Collection[str]) -> set[str]:
        """Returns those that are still running. The statuses of the others are in the database."""
        self._loop.call(events.Released(names))
        running = {name for name in names if name in self._loop.snapshot.owned}
        self._loop.call(events.Timer())  # The saves that go with that snapshot are queued by now.
        self._services.writes.flush()
        return running

    def read_command(self, name: str) -> None:
        with self._requests_lock:
            if name in self._loop.snapshot.owned:
                self._loop.call(events.Commanded(name, self._table.requests(name)[name]))

    def read_pauses(self) -> None:
        self.read_missed_commands()  # A stack's requests also say who has resumed it.
        with self._requests_lock:
            self._loop.call(events.PausesChanged(self._table.pauses.read()))

    def read_missed_commands(self, only: str | None = None) -> None:
        """Passes on the stored commands that the controller lacks, for one stack or for all."""
        with self._requests_lock:
            for name, requests in self._table.requests(only).items():
                view = self._loop.snapshot.owned.get(name)
                if view and requests.adds_to(view.requests):
                    self._loop.call(events.Commanded(name, requests))

    def read_lost_claims(self) -> None:
        """Runs each stack whose state another one has claimed, unless it has stopped already."""
        holders = self._table.claim_holders()
        for name, status in self._loop.snapshot.statuses().items():
            is_lost = any(holders.get(claim, name) != name for claim in claims_of(status.state))
            if is_lost and status.phase not in (Phase.FAILED, Phase.STALLED):
                self._loop.post(events.StateChanged(name))

    def read_peers(self, names: Collection[str] | None = None) -> None:
        """Reads those of these stacks, or of all, that other replicas own."""
        if not self._services.peers.is_shared:
            return
        owned = self._loop.snapshot.owned
        wanted = None if names is None else {name for name in names if name not in owned}
        if wanted == set():
            return
        with self._peers_lock:
            found, snapshot = self._table.statuses(wanted), self._loop.snapshot
            views: dict[str, StackView | None] = dict.fromkeys(wanted or snapshot.others)
            for name, status in found.items():
                if name not in snapshot.owned:
                    views[name] = StackView(status, self._is_behind(status, snapshot))
            self._loop.call(events.PeersChanged(views))

    def _is_behind(self, status: StackStatus, snapshot: Snapshot) -> bool:
        """Its owner may not have fetched yet, so the stack is held to what this replica knows."""
        definition = snapshot.graph.definitions.get(status.name)
        if definition is None or status.name not in snapshot.graph.connected:
            return False
        has_new_settings = status.settings != definition.digest and status.phase is not Phase.PAUSED
        if status.phase is Phase.APPLYING or has_new_settings:
            return True
        if status.pin:
            return False
        poller = self._poller_of(definition.entry.source)
        folders = snapshot.graph.folders[definition.entry.source]
        impact = poller and poller.impact_on(status, poller.revision, folders)
        return impact is RevisionImpact.INPUTS
