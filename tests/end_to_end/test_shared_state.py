"""States that someone else locks, that move, or that two stacks reach for."""

import fcntl
import json
import time

import pytest

from tests.rigs.git import write_files
from tests.rigs.stacks import job


def backend(path):
    return f'terraform {{\n  backend "local" {{ path = "{path}" }}\n}}\n'


def test_a_stack_waits_for_someones_lock_without_filling_the_history(daemon, repository):
    repository.commit({"main.tf": job("server")})
    daemon.start(repository.url, drift="100ms").reaches("infra", "synced")
    with open(daemon.data / "stacks" / "infra" / "terraform.tfstate", "r+") as state:
        fcntl.lockf(state, fcntl.LOCK_EX)
        daemon.reaches("infra", "waiting", repository.commit({"main.tf": job("server", 2)}))
        daemon.checks("infra", 6)
        assert len(json.loads(daemon.command("history", "--json").stdout)) <= 3
    daemon.reaches("infra", "synced")
    assert daemon.lines("server.log") == ["created", "destroyed", "created"]


def test_a_changed_backend_stops_the_stack_until_its_state_is_moved(daemon, repository):
    repository.commit({"main.tf": job("server")})
    daemon.start(repository.url).reaches("infra", "synced")
    moved = repository.commit({"backend.tf": backend(daemon.out / "moved.tfstate")})
    daemon.reaches("infra", "stalled", moved)
    daemon.command("init", "--migrate-state", "--stack", "infra")
    daemon.reaches("infra", "synced")
    assert daemon.lines("server.log") == ["created"]

    fresh = repository.commit({"backend.tf": backend(daemon.out / "fresh.tfstate")})
    daemon.reaches("infra", "stalled", fresh)
    daemon.command("resume", "infra", "--accept")
    daemon.reaches("infra", "synced")
    assert daemon.lines("server.log") == ["created", "created"]


def test_a_renamed_folder_takes_over_its_state_only_when_told_to(daemon, repository):
    main = backend(daemon.out / "one.tfstate") + job("server")
    repository.commit({"apps/old/main.tf": main})
    stack = {"name": "{dir}", "source": "s", "discover": "apps/*"}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.start().reaches("old", "synced")
    repository.commit({"apps/old": None, "apps/new/main.tf": main})
    daemon.reaches("new", "stalled")
    daemon.reaches("old", "held")
    daemon.command("resume", "new", "--accept")
    daemon.reaches("new", "synced")
    daemon.wait(lambda: daemon.status("old") is None)
    assert daemon.lines("server.log") == ["created"]


@pytest.mark.parametrize("drift", ["0", "100ms"])
def test_a_stack_whose_state_is_taken_over_stalls_and_stays_so(daemon, repository, drift):
    main = backend(daemon.out / "one.tfstate") + job("server")
    repository.commit({"apps/old/main.tf": main})
    stack = {"name": "{dir}", "source": "s", "discover": "apps/*"}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.start(drift=drift).reaches("old", "synced")
    daemon.reaches("new", "stalled", repository.commit({"apps/new/main.tf": main}))
    daemon.command("resume", "new", "--accept")
    daemon.reaches("new", "synced")
    daemon.reaches("old", "stalled")
    daemon.stop()
    daemon.start(drift=drift).wait(lambda: daemon.metric("runs_total", stack="old"))
    assert "The stack new has the same state" in daemon.api("stacks/old")["summary"]["reason"]
    daemon.command("resume", "old", "--accept")
    daemon.reaches("old", "synced")
    daemon.reaches("new", "stalled")
    assert daemon.lines("server.log") == ["created"]


def test_a_stack_that_fails_while_its_state_is_taken_over_does_not_recover(daemon, repository):
    main = backend(daemon.out / "one.tfstate") + job("server")
    needed = daemon.out / "needed"
    needed.touch()
    repository.commit({"apps/old/main.tf": main + f'locals {{ needed = file("{needed}") }}\n'})
    stack = {"name": "{dir}", "source": "s", "discover": "apps/*"}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.start(drift="100ms").reaches("old", "synced")
    daemon.reaches("new", "stalled", repository.commit({"apps/new/main.tf": main}))
    needed.unlink()
    daemon.reaches("old", "failed")
    daemon.command("resume", "new", "--accept")
    daemon.reaches("new", "synced")
    needed.touch()
    daemon.reaches("old", "stalled")


def test_a_stack_that_waits_while_its_state_is_taken_over_does_not_recover(daemon, repository):
    state, wanted = daemon.out / "one.tfstate", daemon.out / "wanted"
    main = backend(state) + f'output "wanted" {{ value = file("{wanted}") }}\n'
    wanted.write_text("first")
    repository.commit({"apps/old/main.tf": main})
    stack = {"name": "{dir}", "source": "s", "discover": "apps/*"}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.start(drift="100ms").reaches("old", "synced")
    daemon.reaches("new", "stalled", repository.commit({"apps/new/main.tf": main}))
    with open(state, "r+") as locked:
        fcntl.lockf(locked, fcntl.LOCK_EX)
        wanted.write_text("second")
        daemon.reaches("old", "waiting")
        starts = daemon.metric("runs_total", stack="old", trigger="start")
        daemon.command("resume", "new", "--accept")
        daemon.wait(lambda: daemon.metric("runs_total", stack="old", trigger="start") > starts)
        assert daemon.status("old") == "waiting"
        wanted.write_text("first")
        daemon.reaches("old", "stalled")


def test_accepting_a_new_backend_does_not_take_over_another_stacks_state(daemon, repository):
    def folder(name):
        return {f"{name}/main.tf": job(name), f"{name}/backend.tf": backend(daemon.out / name)}

    def stalls(why):
        daemon.wait(lambda: daemon.api("stacks/dev")["summary"]["stall"] == why)

    repository.commit(folder("dev") | folder("prod"))
    stack = {"name": "{dir}", "source": "s", "discover": "*"}
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    daemon.start(drift="100ms").reaches("dev", "synced")
    daemon.reaches("prod", "synced")
    repository.commit({"dev/backend.tf": backend(daemon.out / "prod")})
    stalls("backend-changed")
    daemon.command("resume", "dev", "--accept")
    daemon.checks("dev", 3)
    assert (daemon.lines("prod.log"), daemon.status("prod")) == (["created"], "synced")
    stalls("state-claimed")

    repository.commit(folder("dev"))
    stalls("backend-changed")
    daemon.command("resume", "dev", "--accept")
    daemon.reaches("dev", "synced")
    assert daemon.lines("dev.log") == daemon.lines("prod.log") == ["created"]


def test_a_drift_check_does_not_apply_half_of_an_edit(daemon, tmp_path):
    lab = tmp_path / "lab"
    write_files(lab, {"main.tf": job("kept"), "edited.tf": job("edited")})
    daemon.start(lab, drift="10ms").reaches("lab", "synced")
    for _ in range(40):
        with open(lab / "edited.tf", "w") as file:
            time.sleep(0.01)
            file.write(job("edited"))
        time.sleep(0.02)
    daemon.checks("lab")
    assert daemon.lines("edited.log") == ["created"]


def test_a_folder_deleted_with_its_state_leaves_once_that_is_accepted(daemon, tmp_path):
    write_files(tmp_path / "lab", {"a/main.tf": job("a"), "b/main.tf": job("b")})
    stack = {"name": "{dir}", "source": "lab", "discover": "*"}
    daemon.configure(sources={"lab": {"directory": "lab"}}, stacks=[stack])
    daemon.start().reaches("b", "synced")
    write_files(tmp_path / "lab", {"b": None})
    daemon.reaches("b", "stalled")
    daemon.command("resume", "b", "--accept")
    daemon.wait(lambda: daemon.status("b") is None)
    assert not (tmp_path / "lab" / "b").exists()
