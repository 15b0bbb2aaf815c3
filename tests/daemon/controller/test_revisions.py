"""Which stacks a commit or a change of the settings runs."""

from msgspec.structs import replace

from reconciler.daemon.controller import effects, events
from reconciler.daemon.run.request import RunResult
from reconciler.daemon.stacks.graph import StackGraph
from reconciler.daemon.status import Phase


def test_nothing_runs_before_the_first_fetch_has_ended_even_if_it_fails(world):
    world.define(a={})
    world.wait(3600)
    assert (world.running, world.saved["a"].phase) == ({}, Phase.PENDING)
    world.fetch(fails=True)
    assert (world.running, world.runs["a"].revision) == ({"a": "start"}, None)


def test_a_commit_runs_the_stacks_that_it_touches_and_the_others_follow_it(world):
    world.start(a={}, b={})
    revision = world.commit("a/main.tf")
    assert (world.running, world.runs["a"].revision) == ({"a": "revision"}, revision)
    assert world.status("b").synced_revision == revision.id


def test_commits_during_a_run_merge_into_one_more_run(world):
    world.start(a={}).commit("a/main.tf")
    world.commit("a/main.tf")
    last = world.commit("README.md")
    world.finish("a")
    assert world.runs["a"].revision == last
    assert world.finish_all() == ["a"]


def test_an_unrelated_commit_during_a_run_is_skipped_once_the_run_has_ended(world):
    world.start(a={}).commit("a/main.tf")
    revision = world.commit("README.md")
    world.finish("a")
    assert (world.running, world.status("a").synced_revision) == ({}, revision.id)


def test_a_commit_to_a_file_that_the_run_turns_out_to_read_runs_it_again(world):
    world.start(a={}).commit("a/main.tf")
    world.commit("modules/new/main.tf")
    world.finish("a", status={"inputs": ("a", "modules/new")})
    assert world.running == {"a": "revision"}


def test_a_failing_stack_tries_again_unless_the_commit_is_for_other_stacks(world):
    world.start(a={}, b={}).commit("a/main.tf")
    world.finish("a", Phase.STALLED)
    world.commit("b/main.tf")
    assert world.finish_all() == ["b"]
    world.commit("scripts/deploy.sh")
    assert world.running == {"a": "revision"}


def test_a_held_stack_runs_for_an_empty_commit_only_if_that_has_a_trailer(world):
    world.start(a={}).commit("a/main.tf")
    world.finish("a", Phase.HELD)
    world.commit()
    assert world.running == {}
    world.commit(trailer=True)
    assert world.running == {"a": "revision"}


def test_a_revision_that_could_not_be_compared_is_planned(world):
    world.start(a={})
    before = world.snapshot.sources["infra"]
    unknown = replace(before, revision=replace(before.revision, id="rewritten"), comparisons={})
    world.send(events.Fetched("infra", unknown))
    assert world.running == {"a": "revision"}


def test_a_superseded_run_starts_again_and_keeps_the_time_of_the_change(world):
    world.start(a={}).commit("a/main.tf")
    first = world.runs.pop("a")
    world.wait(5)
    world.send(events.RunEnded(RunResult(status=first.status, again=True)))
    assert (world.running, world.runs["a"].changed_at) == ({"a": "revision"}, first.changed_at)


def test_a_discovered_stack_starts_on_the_revision_that_brings_it(world):
    world.start(a={})
    revision = world.commit("b/main.tf", graph=world.graph(a={}, b={}))
    assert (world.running, world.runs["b"].revision) == ({"b": "start"}, revision)


def test_new_settings_run_only_the_stack_that_they_change(world):
    world.start(a={}, b={})
    world.define(a={}, b={"variables": {"size": 2}})
    assert world.running == {"b": "settings"}


def test_new_grants_run_only_the_stacks_that_have_approvals(world):
    world.start(a={}, b={}).command("b", approved="plan")
    world.finish_all()
    definitions = world.graph(a={}, b={}).definitions
    changed = {name: replace(one, operators=frozenset()) for name, one in definitions.items()}
    world.send(events.StacksDefined(StackGraph(changed)))
    assert world.running == {"b": "settings"}


def test_the_stacks_of_a_changed_source_wait_for_its_first_fetch(world):
    world.start(a={"drift": {"interval": "1m"}})
    world.send(events.StacksDefined(world.snapshot.graph, closed_sources=["infra"]))
    world.wait(600)
    assert world.running == {}
    world.fetch()
    assert world.running == {"a": "start"}


def test_a_fetch_that_finds_nothing_has_no_effect(world):
    world.start(a={}).fetch()
    assert world.effects == []


def test_the_end_of_a_run_concerns_only_its_stack_however_many_there_are(world):
    world.start(**{f"s{number}": {} for number in range(200)}).commit("s7/main.tf")
    before = world.snapshot
    world.finish("s7")
    assert world.effects == [effects.ShowStatus(world.status("s7"))]
    assert [n for n, view in world.snapshot.owned.items() if view is not before.owned[n]] == ["s7"]
    assert before.owned["s7"].behind, "an earlier snapshot never changes"
