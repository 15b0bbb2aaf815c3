"""How stacks are shared out, on virtual time."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from reconciler.daemon.lease import GRACE_SECONDS
from reconciler.daemon.replicas.balancer import Balancer, ClusterView
from reconciler.daemon.replicas.owners import Members, OwnerRow


class World:
    def __init__(self, stacks, seed=0):
        self.stacks = {f"s{number}" for number in range(stacks)}
        self.rows, self.sharers, self.unable = {}, {}, set()
        self.now, self.moves = 0.0, 0
        self._random = random.Random(seed)

    def run(self, seconds):
        """In each second all look at once, so that they may clash, and then act."""
        for _ in range(seconds):
            self.now += 1
            members, seen = Members(*[frozenset(self.sharers)] * 2), dict(self.rows)
            for me in self._random.sample(sorted(self.sharers), len(self.sharers)):
                able = () if me in self.unable else self.stacks
                cluster = ClusterView(
                    me=me, members=members, rows=seen, known=self.stacks, able=able
                )
                for name, one in self.sharers[me].to_take(cluster, self.now).items():
                    if self.rows.get(name, OwnerRow()) == one:
                        self._give(name, me)
                for name in self.sharers[me].to_ask_for(cluster):
                    self.rows[name] = replace(self.rows[name], wanted_by=me)
            for name, one in self.rows.items():
                if one.wanted_by:
                    self._give(name, one.wanted_by)

    def _give(self, name, replica):
        self.moves += 1
        self.rows[name] = OwnerRow(replica, str(self.moves), unfit=replica in self.unable)

    def owners(self):
        return {name: one.replica for name, one in self.rows.items()}

    def loads(self):
        counts = Counter(self.owners().values())
        return [counts[replica] for replica in self.sharers]


@pytest.mark.parametrize("seed", range(20))
def test_whoever_comes_and_goes_the_stacks_end_up_spread_evenly_and_stay(seed):
    chance = random.Random(seed)
    world = World(chance.randrange(1, 120), seed)
    for number in range(1, 10):
        if len(world.sharers) > 1 and chance.random() < 0.4:
            del world.sharers[chance.choice(sorted(world.sharers))]
        else:
            world.sharers[number] = Balancer()
        world.run(chance.randrange(5))
    world.run(40)
    assert sum(world.loads()) == len(world.stacks)
    assert max(world.loads()) - min(world.loads()) <= 1
    moves = world.moves
    world.run(10)
    assert world.moves == moves


def test_a_newcomer_gets_its_share_a_few_at_a_time_and_nothing_else_moves():
    world = World(60)
    world.sharers = {1: Balancer(), 2: Balancer()}
    world.run(20)
    before, world.moves = world.owners(), 0
    world.sharers[3] = Balancer()
    world.run(1)
    assert world.loads()[2] == 4
    world.run(20)
    assert (world.loads(), world.moves) == ([20, 20, 20], 20)
    assert all(owner in (3, before[name]) for name, owner in world.owners().items())


def test_only_a_stack_that_was_being_applied_waits_out_the_grace():
    world = World(2)
    world.rows = {"s0": OwnerRow(9, "a"), "s1": OwnerRow(9, "b", writing=True)}
    world.sharers[1] = Balancer()
    world.run(int(GRACE_SECONDS))
    assert world.owners() == {"s0": 1, "s1": 9}
    world.run(1)
    assert world.owners() == {"s0": 1, "s1": 1}


def test_a_replica_that_cannot_run_a_stack_holds_it_only_while_no_other_can():
    world = World(6)
    world.sharers[1], world.unable = Balancer(), {1}
    world.run(10)
    assert world.loads() == [6]
    world.sharers[2] = Balancer()
    world.run(10)
    assert world.loads() == [0, 6]


def test_after_an_outage_each_replica_gets_its_own_stacks_back():
    world = World(30)
    first, second = world.sharers[1], world.sharers[2] = Balancer(), Balancer()
    world.run(20)
    before = world.owners()
    world.sharers = {11: first}
    world.run(2)
    world.sharers[12] = second
    world.run(10)
    assert world.owners() == {name: owner + 10 for name, owner in before.items()}
