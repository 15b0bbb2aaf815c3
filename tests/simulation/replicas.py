"""Shares the stacks among daemons, in place of the locks and notices of PostgreSQL.

The replicas have one SQLite database and one folder of states. So their controllers adopt, release
and take over stacks as they really do, but the leases that fence off a former owner are not used.
"""

from contextlib import contextmanager

from reconciler.daemon.peers import Peers, Topic
from tests.simulation.kernel import kernel

_REVIEW_SECONDS = 60.0


class Cluster:
    def __init__(self):
        self.members, self.owners = [], {}
        self.wanted = set()
        """The stacks that are to be handed over."""

    def tell(self, topic, name="", sender=None):
        for member in self.members:
            if member is not sender:
                member.receive(topic, name)

    def hand_over(self, stack):
        self.wanted.add(stack)
        self.tell(Topic.OWNERS)


class Replica(Peers):
    is_shared = True

    def __init__(self, cluster):
        self._cluster, self._process = cluster, kernel.process
        self._notices, self._waiters, self._given_up = [], [], set()
        self._is_serving = False

    def owns(self, stack):
        return self._cluster.owners.get(stack) is self

    def tell(self, topic, name=""):
        kernel.side_effect()
        self._cluster.tell(topic, name, sender=self)

    def look_again(self):
        self.receive(Topic.OWNERS, "")

    def receive(self, topic, name):
        self._notices.append((topic, name))
        kernel.wake(self._waiters)

    @contextmanager
    def joined(self, listener):
        self._is_serving = True
        self._cluster.members.append(self)
        self._process.on_exit.append(lambda: self._cluster.tell(Topic.OWNERS))
        kernel.spawn(lambda: self._serve(listener))
        yield

    @property
    def _is_gone(self):
        return not any(each.alive for each in (self._process, *self._process.children))

    def _serve(self, listener):
        while True:
            notices, self._notices = self._notices, []
            self._is_serving = not listener.is_stopping()
            listener.hear(notices)
            is_moving = self._give_up(listener) | self._take(listener)
            seconds = 2.0 if is_moving else _REVIEW_SECONDS
            if not kernel.wait_for(lambda: self._notices, self._waiters, seconds):
                listener.review()

    def _give_up(self, listener):
        """Says whether any stack was leaving."""
        cluster, held = self._cluster, listener.held()
        ours = set(filter(self.owns, cluster.owners))
        forgotten = {name for name in ours - cluster.wanted if name not in held}
        leaving = forgotten | (ours & cluster.wanted)
        running = listener.release(sorted(leaving)) if leaving else set()
        for name in sorted(leaving - running):
            del cluster.owners[name]
            cluster.wanted.discard(name)
            self._given_up = {name}
            self.tell(Topic.STACKS if name in forgotten else Topic.OWNERS)
        return bool(leaving)

    def _take(self, listener):
        """Says whether the workers of a dead replica have yet to end."""
        owners = self._cluster.owners
        known, able = listener.assignable()
        free = {name for name in known if name not in owners or owners[name]._is_gone}
        defined = self._process.daemon.snapshot.graph.definitions
        taken = {name for name in free - self._given_up if name in able or name not in defined}
        self._given_up = set()
        if taken and self._is_serving:
            owners.update(dict.fromkeys(taken, self))
            listener.adopt(sorted(taken))
        return any(not (one._process.alive or one._is_gone) for one in owners.values())
