"""Stacks that leave the settings or lose their folder, and what a restart finds."""

from msgspec.structs import replace

from reconciler.daemon.controller import effects, events
from reconciler.daemon.stack_status import CUT_OFF, OperatorRequests
from reconciler.daemon.status import Phase
from tests.rigs.controller import World, state

DISCOVERED = {"entry": "{dir} infra *"}


def test_a_stack_with_objects_is_orphaned_until_it_is_put_back(world):
    world.start(a={"drift": {"interval": "1m"}}, b={}).define(b={})
    world.wait(3600)
    assert (world.running, world.saved["a"].phase) == ({}, Phase.ORPHANED)
    world.define(a={}, b={})
    assert world.running == {"a": "start"}


def test_only_an_orphan_can_be_forgotten(world):
    world.start(a={}, b={}).define(b={})
    for name in "ab":
        world.send(events.OrphanForgotten(name))
    assert (list(world.saved), list(world.snapshot.owned)) == (["b"], ["b"])


def test_a_stack_that_is_removed_during_its_first_run_goes_by_what_that_made(world):
    world.define(a={}, b={}, c={})
    world.commit()
    world.define(c={})
    world.finish("a", status=DISCOVERED)
    assert effects.Rediscover() in world.effects, "discovery took it for empty"
    world.finish("b", status={"state": state(managed=0)})
    assert (world.saved["a"].phase, "b" in world.saved) == (Phase.ORPHANED, False)


def test_the_end_of_a_teardown_asks_for_discovery(world):
    world.start(a={}).commit("a/main.tf")
    world.finish("a", Phase.HELD, {"folder_gone": True, **DISCOVERED})
    assert effects.Rediscover() not in world.effects
    world.command("a", approved="plan")
    world.finish("a", status={"state": state(managed=0), **DISCOVERED})
    assert effects.Rediscover() in world.effects


def test_a_restart_fails_an_apply_that_was_cut_off_and_keeps_a_sync(world, tmp_path):
    stored = world.start(a={}, b={}).saved
    stored["a"] = replace(stored["a"], phase=Phase.APPLYING)
    later = World(tmp_path)
    later.saved = dict(stored)
    later.send(events.Adopted({"a": OperatorRequests(), "b": OperatorRequests(sync="new")}, stored))
    assert (later.saved["a"].phase, later.saved["a"].reason) == (Phase.FAILED, CUT_OFF)
    assert later.status("b").phase is Phase.SYNCED, "no orphan before the settings are known"
    later.define(a={}, b={})
    later.commit()
    assert later.running == {"a": "start", "b": "sync"}


def test_a_released_stack_stays_out_until_it_is_adopted_again(world):
    stored = world.start(a={}).saved["a"]
    world.send(events.Released(["a"]))
    world.commit("a/main.tf", graph=world.graph(a={}, b={}))
    assert (world.running, world.saved["a"]) == ({"b": "start"}, stored)
    world.send(events.Adopted({"a": OperatorRequests()}, {"a": stored}))
    assert world.runs["a"].status.state == stored.state
