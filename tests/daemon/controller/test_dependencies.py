"""The order that `depends_on` gives."""

from msgspec.structs import replace

from reconciler.daemon.status import Phase
from tests.rigs.controller import state

CHAIN = {"app": {"depends_on": ["db"]}, "db": {"depends_on": ["net"]}, "net": {}}


def test_one_commit_runs_its_stacks_in_order(world):
    world.start(**CHAIN).commit("app/main.tf", "net/main.tf")
    assert world.running == {"net": "revision"}
    assert world.finish_all() == ["net", "app"]


def test_a_stack_waits_until_the_one_before_it_is_in_sync(world):
    world.start(**CHAIN).commit("db/main.tf", "net/main.tf")
    world.finish("net", Phase.HELD)
    assert "Waiting for net" in world.snapshot.blocker("db", folder_gone=False)
    world.finish("db", Phase.WAITING, blocked=True)
    world.wait(3600)
    assert world.running == {}
    world.command("net", approved="plan")
    world.finish("net")
    assert world.running == {"db": "dependency"}


def test_a_wait_that_ends_just_before_the_run_does_is_not_missed(world):
    world.start(**CHAIN).commit("db/main.tf")
    world.finish("db", Phase.WAITING, blocked=True)
    assert world.running == {"db": "dependency"}


def test_new_outputs_run_the_direct_readers_alone(world):
    world.start(**CHAIN).commit("net/main.tf")
    world.finish("net", status={"state": state(outputs="second")})
    assert world.finish_all() == ["db"]


def test_a_teardown_waits_for_a_dependent_whose_only_create_has_an_unknown_outcome(world):
    world.start(db={"depends_on": ["net"]}, net={}).commit("db/main.tf")
    unknown = replace(state(managed=0), unsettled=1)
    world.finish("db", Phase.STALLED, {"folder_gone": True, "state": unknown})
    assert "destroyed first" in world.snapshot.blocker("net", folder_gone=True)


def test_stacks_that_go_together_are_torn_down_dependents_first(world):
    world.start(db={"depends_on": ["net"]}, net={}).commit("db/main.tf", "net/main.tf")
    assert "destroyed first" in world.snapshot.blocker("net", folder_gone=True)
    world.finish("net", Phase.WAITING, {"folder_gone": True}, blocked=True)
    assert world.running == {"db": "revision"}
    world.finish("db", status={"folder_gone": True, "state": state(managed=0)})
    assert world.running == {"net": "dependency"}
