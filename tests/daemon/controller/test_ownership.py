"""A controller that is one of several replicas."""

import pytest
from msgspec.structs import replace

from reconciler.daemon.controller import effects, events
from reconciler.daemon.controller.snapshot import StackView
from reconciler.daemon.peers import Topic
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.status import Phase
from reconciler.daemon.workers.messages import WorkerCommand
from tests.rigs.controller import EPOCH, World, state

NET = StackStatus(name="net", source="infra", path="net", phase=Phase.SYNCED, settled_at=EPOCH)


@pytest.fixture
def world(tmp_path):
    replica = World(tmp_path, shared=True)
    replica.start(net={}, app={"depends_on": ["net"]}).wait(10)
    return replica


def adopt(world, name, status=None):
    world.saved |= {name: status} if status else {}
    world.send(events.Adopted({name: OperatorRequests()}, {name: status} if status else {}))


def own(world, name):
    adopt(world, name)
    world.fetch()
    world.finish_all()


def test_an_adopted_stack_waits_for_a_fetch_that_began_afterwards(world):
    assert (world.saved, len(world.snapshot.owned)) == ({}, 0)
    adopt(world, "net")
    assert effects.WakeSource("infra") in world.effects
    world.fetch(began_ago=1)
    assert world.running == {}
    world.fetch()
    assert world.running == {"net": "start"}


@pytest.mark.parametrize(("applied", "expected"), [("c0", "c0"), ("newer", None)])
def test_without_its_source_a_successor_runs_only_what_was_applied_last(world, applied, expected):
    adopt(world, "net", replace(NET, revision=replace(world.commits[0][0], id=applied)))
    world.fetch(fails=True)
    revision = world.runs["net"].revision
    assert (revision and revision.id) == expected


def test_a_stack_is_handed_over_between_runs_and_is_saved_first(world):
    own(world, "net")
    world.commit("net/main.tf")
    world.send(events.Released(["net"]))
    revision = world.commit("README.md")
    assert "net" in world.snapshot.owned
    world.finish("net", retry_in=0)
    assert (world.running, "net" in world.snapshot.owned) == ({}, False)
    assert world.saved["net"].revision == revision


def test_a_lost_stack_is_aborted_and_neither_saved_nor_shown_again(world):
    own(world, "net")
    world.commit("net/main.tf")
    world.send(events.Released(["net"], lost=True))
    unload = effects.UnloadStack("net")
    assert world.effects == [effects.SendCommand("net", WorkerCommand.ABORT), unload]
    world.commit("README.md")
    world.finish("net")
    assert [e for e in world.effects if not isinstance(e, effects.TellPeers)] == [unload]


def test_a_stack_waits_for_one_on_another_replica(world):
    own(world, "app")
    world.send(events.PeersChanged({"net": StackView(NET, behind=True)}))
    world.commit("app/main.tf", "net/main.tf")
    world.finish("app", Phase.WAITING, blocked=True)
    assert world.running == {}
    world.send(events.PeersChanged({"net": StackView(NET)}))
    assert world.running == {"app": "dependency"}


def test_new_outputs_cross_replicas(world):
    own(world, "net")
    world.commit("net/main.tf")
    world.finish("net", status={"state": state(outputs="second")})
    assert effects.TellPeers(Topic.STATUS, "net") in world.effects
    world.send(events.Released(["net"]))
    own(world, "app")
    for outputs, expected in [("second", {}), ("second", {}), ("third", {"app": "dependency"})]:
        # A periodic reading is the same event, so this does not depend on a notice's arrival.
        stored = replace(NET, state=state(outputs=outputs))
        world.send(events.PeersChanged({"net": StackView(stored)}))
        assert world.running == expected


def test_a_skipped_revision_that_a_peer_may_wait_for_is_saved_and_then_told(world):
    own(world, "net")
    world.commit("README.md")
    saving = effects.SaveStatuses((world.status("net"),))
    assert world.effects[-2:] == [saving, effects.TellPeers(Topic.STATUS, "net")]
