"""`after`, `sync --now` and pins, as they decide which revision a stack runs on."""

from datetime import timedelta

import pytest

from reconciler.daemon.controller import events
from reconciler.daemon.controller.snapshot import StackView
from reconciler.daemon.operations import Bypass, Operations, Pin
from reconciler.daemon.stack_status import OperatorRequests
from reconciler.daemon.stacks.impact import SourceState
from reconciler.daemon.status import Phase
from reconciler.language.diagnostics import DiagnosticError
from reconciler.sources.base import Revision
from tests.rigs.controller import EPOCH, World

AFTER = {"after": {"stacks": ["stage"], "for": "10m"}}
BOTH = ("stage/main.tf", "prod/main.tf")


def settled(world, **more):
    """Both stacks have been in sync for an hour."""
    world.start(stage={}, prod=AFTER, **more).wait(601)
    assert world.finish_all()[0] == "prod"
    world.wait(3600)
    return world


def test_even_the_first_commit_waits_and_is_not_planned_meanwhile(world):
    world.start(stage={}, prod=AFTER | {"drift": {"interval": "1m"}}).wait(599)
    shown = world.summary("prod")
    assert (world.running, shown.status, shown.checks_overdue) == ({}, Phase.WAITING, False)
    world.wait(2)
    assert world.running == {"prod": "start"}


def test_the_time_counts_from_the_end_of_the_earlier_stacks_apply(world):
    commit = settled(world).commit(*BOTH)
    world.wait(300)
    assert "stage, which is not in sync on that commit" in world.status("prod").reason
    world.finish("stage")
    assert world.summary("prod").promotion.ready_at == world.clock.now() + timedelta(minutes=10)
    world.wait(599)
    assert (world.running, world.saved["prod"].phase) == ({}, Phase.WAITING)
    world.wait(2)
    assert (world.running, world.runs["prod"].revision) == ({"prod": "revision"}, commit)


def test_checks_go_on_at_the_commit_that_the_stack_has(world):
    old = settled(world).status("prod").revision
    world.commit(*BOTH)
    world.finish("stage", Phase.FAILED)
    world.define(stage={}, prod=AFTER | {"drift": {"interval": "1m"}})
    for _ in range(3):
        assert world.runs["prod"].revision == old
        world.finish("prod")
        world.wait(60)
    assert world.status("prod").phase is Phase.WAITING


def test_a_failure_starts_the_time_again(world):
    settled(world).commit(*BOTH)
    world.finish("stage")
    world.wait(500)
    world.command("stage")
    world.finish("stage", Phase.FAILED)
    world.wait(61)
    world.finish("stage")
    world.wait(599)
    assert world.running == {}
    world.wait(2)
    assert "prod" in world.running


def test_a_commit_that_leaves_the_earlier_stack_alone_does_not_wait(world):
    settled(world).commit("prod/main.tf")
    assert world.running == {"prod": "revision"}


@pytest.mark.parametrize(
    ("later", "seconds"),
    [(["README.md"], 600), (["stage/values.tf"], 600), (BOTH, 1140), (["modules/a/main.tf"], 1140)],
)
def test_only_commits_to_what_the_stacks_share_start_the_time_again(world, later, seconds):
    inputs = {"inputs": ("stage", "modules/a")}
    settled(world).commit(*BOTH)
    world.finish("stage", status=inputs)
    for _ in range(3):
        world.wait(180)
        newest = world.commit(*later)
        if world.runs:
            world.finish("stage", status=inputs)
    world.wait(seconds - 541)
    assert world.running == {}
    world.wait(2)
    assert world.runs["prod"].revision == newest


def test_a_commit_that_is_taken_back_ends_the_wait(world):
    settled(world).commit(*BOTH)
    world.finish("stage")
    world.commits.pop()
    world.fetch()
    world.finish_all()
    shown = world.summary("prod")
    assert (shown.status, shown.promotion) == (Phase.SYNCED, None)
    assert world.snapshot.owned["prod"].is_in_sync


@pytest.mark.parametrize("stop", ["paused", "pinned"])
def test_nothing_is_promoted_after_a_stack_that_is(world, stop):
    commit = settled(world).commit(*BOTH)
    world.finish("stage")
    pin = Operations(pin=Pin(by="kim", at=EPOCH, revision=commit))
    world.command("stage", **({"paused_by": "kim"} if stop == "paused" else {"operations": pin}))
    world.finish_all()
    world.wait(3600)
    assert (world.running, world.summary("prod").promotion.ready_at) == ({}, None)


def test_dependents_wait_with_the_stack(world):
    settled(world, app={"depends_on": ["prod"]}).commit(*BOTH)
    assert "Waiting for prod" in world.snapshot.blocker("app", folder_gone=False)


def passing(world, commit):
    digest = world.status("prod").settings
    bypass = Bypass(by="kim", at=EPOCH, commit=commit.id, settings=digest, sync="token")
    return Operations(bypass=bypass)


def test_now_does_not_outlast_a_pause(world):
    commit = settled(world).commit(*BOTH)
    asked = {"operations": passing(world, commit), "sync": "token"}
    world.command("prod", paused_by="lee", **asked)
    world.command("prod", **asked)
    assert world.runs["prod"].revision != commit


def test_now_passes_one_commit_and_not_the_next(world):
    commit = settled(world).commit(*BOTH)
    world.command("prod", operations=passing(world, commit))
    assert world.runs["prod"].revision == commit
    world.finish_all()
    world.commit(*BOTH)
    assert world.finish_all() == ["stage"]


def test_another_replica_goes_on_with_the_time_that_is_stored(world, tmp_path):
    commit = settled(world).commit(*BOTH)
    world.finish("stage")
    world.wait(400)
    heir = World(tmp_path, shared=True)
    heir.clock.seconds, heir.commits, heir.saved = world.clock.seconds, world.commits, world.saved
    heir.define(stage={}, prod=AFTER)
    heir.send(events.Adopted({"prod": OperatorRequests()}, {"prod": world.saved["prod"]}))
    heir.send(events.PeersChanged({"stage": StackView(world.saved["stage"])}))
    heir.fetch()
    assert heir.runs["prod"].revision != commit
    heir.finish("prod")
    heir.wait(199)
    assert heir.running == {}
    heir.wait(2)
    assert heir.runs["prod"].revision == commit


@pytest.mark.parametrize("other", [{"depends_on": ["prod"]}, {"after": {"stacks": ["prod"]}}])
def test_a_cycle_is_refused(world, other):
    with pytest.raises(DiagnosticError, match="depend on each other"):
        world.graph(stage=other, prod=AFTER)


def test_a_directory_is_refused(world):
    with pytest.raises(DiagnosticError, match="needs a git source"):
        world.graph(stage={}, prod=AFTER | {"source": "folder"})


def test_a_stack_of_another_source_has_to_be_well_for_the_whole_time(world):
    world.start(stage={"source": "other"}, prod={})
    theirs = Revision(id="theirs", tree="t", home="other", time=EPOCH)
    now = world.clock.seconds
    world.send(events.Fetched("other", SourceState(revision=theirs, tried_from=now, read_from=now)))
    world.define(stage={"source": "other"}, prod=AFTER)
    world.finish_all()
    world.wait(3600)
    commit = world.commit("prod/main.tf")
    world.wait(599)
    assert world.running == {}
    world.wait(2)
    assert world.runs["prod"].revision == commit


def test_a_pinned_stack_ignores_commits_and_lets_its_dependents_go_on(world):
    world.start(net={}, app={"depends_on": ["net"]})
    pin = Pin(by="kim", at=EPOCH, revision=world.status("net").revision)
    world.command("net", operations=Operations(pin=pin))
    assert world.running == {"net": "operator"}
    world.finish("net")
    newest = world.commit("net/main.tf", "app/main.tf")
    assert world.snapshot.blocker("app", folder_gone=False) == ""
    assert world.finish_all() == ["app"]
    assert world.status("net").revision == pin.revision
    world.command("net")
    assert (world.runs["net"].revision, world.runs["net"].pin) == (newest, None)
