"""Which runs read every object, and which only those that a push touches."""

import pytest

from tests.rigs.stacks import OUT, file


def last_check(daemon):
    return daemon.metric("last_drift_check_timestamp_seconds", stack="app")


def start(daemon, repository, interval, **settings):
    stack = {"name": "app", "source": "infra", **settings}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    first = repository.commit({"main.tf": OUT + file("kept") + file("edited")})
    daemon.start(drift=interval).reaches("app", "synced", first)
    (daemon.out / "kept").write_text("tampered")
    return last_check(daemon)


@pytest.mark.parametrize("interval, found", [("1000h", "tampered"), ("0", "one")])
def test_a_push_leaves_other_objects_to_the_checks(daemon, repository, interval, found):
    checked = start(daemon, repository, interval)
    push = repository.commit({"main.tf": OUT + file("kept") + file("edited", "two")})
    daemon.reaches("app", "synced", push)
    assert (daemon.lines("kept"), daemon.lines("edited")) == ([found], ["two"])
    assert (last_check(daemon) == checked) == (found == "tampered")

    daemon.command("sync", "app")
    daemon.wait(lambda: daemon.lines("kept") == ["one"])


def test_a_plan_that_is_held_is_made_from_every_object(daemon, repository):
    rules = [{"resources": ["local_file.new"], "then": "hold"}]
    checked = start(daemon, repository, "1000h", policy={"rules": rules})
    repository.commit({"main.tf": OUT + file("kept") + file("edited") + file("new")})
    daemon.reaches("app", "held")
    assert last_check(daemon) != checked
    assert "local_file.kept" in daemon.command("status", "app").stdout
