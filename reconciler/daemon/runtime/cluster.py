"""Turns what a replica reports, about ownership and from its peers, into events."""

from __future__ import annotations

from collections.abc import Collection

from reconciler.daemon.controller.events import OrphanForgotten, Released
from reconciler.daemon.peers import Notice, Topic
from reconciler.daemon.previews.service import Previews
from reconciler.daemon.runtime.change_events import ChangeEventRouter
from reconciler.daemon.runtime.loop import EventLoop
from reconciler.daemon.runtime.sources import SourceTracker


class ClusterEvents:
    """The daemon's `PeerListener`."""

    def __init__(
        self, loop: EventLoop, sources: SourceTracker, router: ChangeEventRouter, previews: Previews
    ) -> None:
        self._previews = previews
        self._router = router
        self._loop, self._sources, self._stored = loop, sources, sources.stored

    def is_stopping(self) -> bool:
        return self._loop.snapshot.stopping

    def held(self) -> Collection[str]:
        return self._loop.snapshot.owned

    def assignable(self) -> tuple[set[str], set[str]]:
        snapshot = self._loop.snapshot
        readable = [source for source, state in snapshot.sources.items() if state.revision]
        able = {name for source in readable for name in snapshot.graph.by_source.get(source, ())}
        return {*snapshot.graph.definitions, *snapshot.others}, able

    def adopt(self, names: Collection[str]) -> None:
        self._sources.rediscover()  # Their last owner may have discovered them since we looked.
        self._stored.adopt(names)

    def release(self, names: Collection[str]) -> set[str]:
        running = self._stored.release(names)
        self._stored.read_peers(names)
        return running

    def lose(self, names: Collection[str]) -> None:
        self._loop.post(Released(names, lost=True))

    def hear(self, notices: Collection[Notice]) -> None:
        for topic, name in notices:
            match topic:
                case Topic.SOURCE if poller := self._sources.pollers.get(name):
                    poller.wake()
                    self._previews.wake(name)
                case Topic.REQUESTS:
                    self._stored.read_command(name)
                case Topic.PAUSES:
                    self._stored.read_pauses()
                case Topic.FORGET:
                    self._loop.call(OrphanForgotten(name))
                case Topic.STACKS:
                    self._sources.rediscover()
        self._router.hear([text for topic, text in notices if topic is Topic.EVENT])
        self._stored.read_peers([name for topic, name in notices if topic is Topic.STATUS])

    def review(self) -> None:
        self._stored.read_missed_commands()
        self._stored.read_lost_claims()
        snapshot = self._loop.snapshot
        if any(view.status.drift.reads for view in snapshot.owned.values()):
            return self._stored.read_peers()  # Any of them may share a provider's budget with ours.
        partners = [view.status.duplicates.partners for view in snapshot.owned.values()]
        return self._stored.read_peers(set(snapshot.graph.connected).union(*partners))
