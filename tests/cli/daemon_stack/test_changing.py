"""A command that changes a daemon's stack obeys its policy, and is a run in its history."""

import subprocess

import pytest

from reconciler.state.locks import current_user
from tests.rigs.command import PROGRAM, TIME_LIMIT, environment, launch
from tests.rigs.daemon import daemon, eventually, repository  # noqa: F401
from tests.rigs.git import write_files
from tests.rigs.replicas import cluster  # noqa: F401
from tests.rigs.stacks import OUT, file, gate, job

# ruff: noqa: F811

VERSIONED = 'variable "v" { default = "1" }\n' + job("a", trigger="${var.v}")
CLOSED = {"windows": [{"kind": "deny", "cron": "* * * * *", "duration": "1h"}]}
APPLY = "apply", "--stack", "s", "-auto-approve"


def configure(daemon, repository, **settings):
    stacks = [{"name": "s", "source": "r", **settings}]
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=stacks)


def commands(daemon):
    """The runs of commands, oldest first."""
    return [run for run in daemon.api("runs")[::-1] if run["trigger"] == "command"]


def refused(daemon, why, *arguments):
    before = daemon.command("state", "pull", "--stack", "s").stdout
    assert why in daemon.command(*(arguments or APPLY), code=1).stderr
    assert daemon.command("state", "pull", "--stack", "s").stdout == before


@pytest.fixture
def synced(daemon, repository):
    """A running daemon without drift checks, so that only a command can start another run."""
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository)
    daemon.start(drift="0").reaches("s", "synced")
    return daemon


def test_an_apply_with_no_daemon_is_in_the_history(daemon, repository):
    revision = repository.commit({"main.tf": VERSIONED + job("b", create="echo hello")})
    configure(daemon, repository)
    daemon.command(*APPLY, "--config", daemon.config, "-var", "v=1")
    daemon.start().reaches("s", "synced")
    assert daemon.lines("a.log") == ["created"]
    [run] = commands(daemon)
    assert (run["outcome"], run["revision"]["id"]) == ("applied", revision)
    assert (run["requester"], run["approver"]) == (current_user(), current_user())
    assert (run["command"], run["causes"]) == ("apply", {"commit": 2})
    detail = daemon.api(f"runs/{run['id']}")
    assert [change["action"] for change in detail["plan"]["changes"]] == ["create", "create"]
    assert "hello" in [entry.get("text") for entry in detail["timeline"]["entries"]]


def test_a_variable_from_a_flag_is_the_operators_change_and_its_value_is_not_kept(synced):
    synced.command(*APPLY, "-var=v=other")
    [run] = commands(synced)
    assert (run["command"], run["causes"]) == ("apply --var=v=...", {"operator": 1})


def test_the_daemon_has_nothing_to_add_to_what_an_apply_has_stored(daemon, repository):
    def stored():
        return {path: path.read_bytes() for path in daemon.data.glob("stacks/s/terraform.tfstate*")}

    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository)
    daemon.command(*APPLY, "--config", daemon.config)
    before = stored()
    daemon.once()
    assert stored() == before != {}


def test_drift_is_left_alone_where_healing_is_off(daemon, repository):
    repository.commit({"main.tf": OUT + file("page")})
    configure(daemon, repository, drift={"heal": False})
    daemon.once()
    (daemon.out / "page").write_text("by hand")
    daemon.command(*APPLY)
    assert daemon.lines("page") == ["by hand"]


def test_a_trailer_releases_a_destroy_for_a_command_as_for_the_daemon(daemon, repository):
    protected = job("b", more="lifecycle { prevent_destroy = true }")
    repository.commit({"main.tf": VERSIONED, "b.tf": protected})
    configure(daemon, repository)
    daemon.once()
    repository.commit({"b.tf": None})
    refused(daemon, "holds this plan")
    repository.commit(message="Retire b\n\nReconciler-Allow-Destroy: s:terraform_data.b")
    daemon.command(*APPLY)
    daemon.start().reaches("s", "synced")
    [run] = commands(daemon)
    assert "Released by:" in daemon.command("history", "--run", run["id"]).stdout
    assert "Released by" in daemon.request("GET", f"/runs/{run['id']}").text


def test_a_new_trailer_does_not_release_what_a_command_destroys(daemon, repository):
    repository.commit({"main.tf": OUT + "".join(job(f"j{n}") for n in range(11))})
    configure(daemon, repository)
    daemon.once()
    repository.commit(message="Tidy up\n\nReconciler-Allow-Destroy: s:*")
    refusal = daemon.command("destroy", "--stack", "s", "-auto-approve", code=1)
    assert "holds this plan" in refusal.stderr


def test_a_paused_stack_takes_no_apply_by_any_flag_but_its_state_can_be_edited(synced):
    synced.command("plan", "--stack", "s", "-var=v=2", "-out=saved")
    synced.command("pause", "s")
    flags = ["saved", "-target=terraform_data.a", "-replace=terraform_data.a", "-refresh-only"]
    for flag in (*flags, "-var=v=2"):
        assert "is paused" in synced.command(*APPLY, flag, code=1).stderr
    refused(synced, "is paused", "destroy", *APPLY[1:])
    assert (synced.lines("a.log"), commands(synced)) == (["created"], [])
    synced.command("taint", "--stack", "s", "terraform_data.a")
    assert [run["command"] for run in commands(synced)] == ["taint"]


@pytest.mark.parametrize(
    ("policy", "why"),
    [
        ({"mode": "observe"}, "in observe mode"),
        ({"mode": "approve"}, "holds this plan"),
        ({"rules": [{"actions": ["create"], "then": "deny"}]}, "does not allow this plan"),
        ({"check": {"command": ["false"]}}, "does not allow this plan"),
        (CLOSED, "windows are closed"),
        ({"mode": "approve", **CLOSED}, "windows are closed"),
    ],
)
def test_the_policy_refuses(daemon, repository, policy, why):
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository, policy=policy)
    assert why in daemon.command(*APPLY, "--config", daemon.config, code=1).stderr
    assert daemon.lines("a.log") == []


def test_no_flag_and_no_other_settings_get_round_a_rejection_or_a_denial(daemon, repository):
    repository.commit({"main.tf": VERSIONED + job("b")})
    configure(daemon, repository, policy={"mode": "approve"})
    daemon.start(drift="0").reaches("s", "held")
    lax = daemon.folder / "lax.yaml"
    lax.write_text(daemon.config.read_text().replace("approve", "auto"))
    refused(daemon, "differs from the daemon's settings", *APPLY, "--config", lax)
    daemon.command("reject", "s")
    refused(daemon, "was rejected by", *APPLY, "-target=terraform_data.b")
    daemon.stop()

    rules = [{"resources": ["terraform_data.c"], "then": "deny"}]
    configure(daemon, repository, policy={"rules": rules})
    repository.commit({"more.tf": job("c")})
    daemon.once(code=2)
    refused(daemon, "is denied", *APPLY, "-target=terraform_data.b")


def test_a_held_plan_is_not_applied_in_parts(daemon, repository):
    repository.commit({"main.tf": VERSIONED, "more.tf": job("b") + job("c")})
    configure(daemon, repository, policy={"max_destroy": 1})
    daemon.once()
    repository.commit({"more.tf": None})
    daemon.once(code=2)
    refused(daemon, "The daemon holds a plan", *APPLY, "-target=terraform_data.b")
    refused(daemon, "The daemon holds a plan", *APPLY, "-exclude=terraform_data.c")
    refused(daemon, "--refresh=false", *APPLY, "-refresh=false")
    refused(daemon, "--minimal-refresh", *APPLY, "-minimal-refresh")


def test_an_import_obeys_the_policy_and_it_and_a_push_are_in_the_history(daemon, repository):
    repository.commit({"main.tf": VERSIONED + job("b") + job("c")})
    rules = [{"actions": ["import"], "resources": ["terraform_data.c"], "then": "deny"}]
    configure(daemon, repository, policy={"rules": rules, "check": {"command": ["true"]}})
    daemon.once()
    (daemon.folder / "whole").write_text(daemon.command("state", "pull", "--stack", "s").stdout)
    daemon.command("state", "rm", "--stack", "s", "terraform_data.b", "terraform_data.c")
    refused(daemon, "does not allow this plan", "import", "--stack", "s", "terraform_data.c", "1")
    daemon.command("import", "--stack", "s", "terraform_data.b", "other")
    daemon.command("state", "push", "--stack", "s", "-force", daemon.folder / "whole")
    daemon.start().reaches("s", "synced")
    _, imported, pushed = commands(daemon)
    assert (imported["command"], imported["causes"]) == ("import terraform_data.b", {"operator": 1})
    assert pushed["summary"] == "Pushed a state with 3 objects, and forgot terraform_data.b"
    assert daemon.lines("c.log") == ["created"]


def test_an_approval_through_the_daemon_lets_auto_approve_apply_that_plan(daemon, repository):
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository, policy={"mode": "approve", **CLOSED})
    daemon.start(drift="0").reaches("s", "held")
    daemon.command("approve", "s", daemon.api("stacks/s")["summary"]["plan_id"])
    daemon.reaches("s", "waiting")
    daemon.stop()
    configure(daemon, repository, policy={"mode": "approve"})
    refused(daemon, "holds this plan", *APPLY, "-var=v=2")
    daemon.command(*APPLY)
    daemon.start().reaches("s", "synced")
    [run] = commands(daemon)
    assert (run["requester"], run["approver"]) == (current_user(), "owner")


def test_a_state_that_has_vanished_is_not_made_again(daemon, repository):
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository)
    daemon.once()
    for path in (daemon.data / "stacks/s").glob("terraform.tfstate*"):
        path.unlink()
    refused(daemon, "The state has vanished")
    daemon.once(code=1)
    refused(daemon, "is stalled")
    assert daemon.lines("a.log") == ["created"]


def test_a_stack_that_has_used_up_its_attempts_can_be_tried_by_hand(daemon, repository):
    repository.commit({"main.tf": job("a") + job("b", create="test -e $OUT/fixed")})
    configure(daemon, repository, retry={"attempts": 1})
    daemon.start(drift="0").reaches("s", "stalled")
    daemon.command(*APPLY, code=1)
    (daemon.out / "fixed").touch()
    daemon.command(*APPLY)
    daemon.reaches("s", "synced")
    failed, applied = commands(daemon)
    assert (failed["outcome"], applied["outcome"]) == ("failed", "applied")
    assert "local-exec" in failed["reason"]


def test_a_yes_at_the_prompt_approves_the_plan_unless_the_stack_was_paused_meanwhile(
    daemon, repository, project
):
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository, policy={"mode": "approve"})
    daemon.start(drift="0").reaches("s", "held")
    held = daemon.api("stacks/s")["summary"]["plan_id"]
    command = "apply", "--stack", "s", "--data-dir", str(daemon.data)
    with project.on_terminal(*command, env=daemon.env) as dialogue:
        dialogue.expect("Only 'yes'")
        daemon.command("pause", "s")
        dialogue.type("yes")
        assert dialogue.finish() == 1 and "is paused" in dialogue.screen
    daemon.command("resume", "s")
    daemon.reaches("s", "held")
    with project.on_terminal(*command, env=daemon.env) as dialogue:
        dialogue.expect("counts as your approval")
        dialogue.expect("Only 'yes'")
        dialogue.type("yes")
        assert dialogue.finish() == 0
    daemon.reaches("s", "synced")
    [run] = commands(daemon)
    assert (run["plan_id"], run["approver"]) == (held, current_user())
    assert daemon.lines("a.log") == ["created"]


def test_a_saved_plan_is_applied_only_if_the_stacks_own_files_give_it(daemon, repository):
    repository.commit({"main.tf": VERSIONED})
    configure(daemon, repository)
    daemon.once()
    saved = daemon.folder / "saved"
    write_files(repository.path, {"unmerged.tf": job("b")})
    flags = "--config", daemon.config, "--stack", "s", "-out", saved
    daemon.command("plan", *flags, cwd=repository.path)
    refused(daemon, "not the stack's plan", "apply", "--stack", "s", saved)

    daemon.command("plan", *flags, "-var=v=2")
    daemon.command("apply", "--stack", "s", saved)
    assert daemon.lines("a.log") == ["created", "destroyed", "created"]
    refused(daemon, "stale", "apply", "--stack", "s", saved)


def test_edits_of_the_state_are_recorded_and_the_daemon_plans_again(synced):
    synced.command("state", "rm", "--stack", "s", "terraform_data.missing", code=1)
    synced.command("state", "rm", "--stack", "s", "terraform_data.a")
    synced.wait(lambda: synced.lines("a.log") == ["created", "created"])
    synced.reaches("s", "synced")
    synced.command("pause", "s")
    synced.command("state", "mv", "--stack", "s", "terraform_data.a", "terraform_data.z")
    synced.command("taint", "--stack", "s", "terraform_data.z")
    synced.command("untaint", "--stack", "s", "terraform_data.z")
    synced.command("init", "--stack", "s", "-upgrade")
    assert [(run["command"], run["summary"]) for run in commands(synced)] == [
        ("state rm", "Forgot terraform_data.a"),
        ("state mv", "Moved terraform_data.a to terraform_data.z"),
        ("taint", "terraform_data.z has been marked as tainted"),
        ("untaint", "terraform_data.z is no longer tainted"),
        ("init", "Upgraded modules and providers"),
    ]
    assert (
        f"Asked by:      {current_user()}"
        in synced.command("history", "--run", commands(synced)[0]["id"]).stdout
    )


@pytest.mark.parametrize("mishap", ["pause", "kill"])
def test_an_apply_that_is_cut_short_is_recorded_as_failed(daemon, repository, mishap):
    (daemon.out / "a.go").touch()
    second = job("b", trigger="${terraform_data.a.id}", destroy="true")
    repository.commit({"main.tf": job("a", create=gate("a"), destroy="true") + second})
    configure(daemon, repository)
    daemon.start(drift="0").reaches("s", "synced")
    (daemon.out / "a.go").unlink()
    command = [PROGRAM, *APPLY, "--data-dir", daemon.data, "-replace=terraform_data.a"]
    with subprocess.Popen(command, env=environment(daemon.env), stderr=subprocess.PIPE) as process:
        try:
            daemon.wait(lambda: daemon.lines("a.log") == ["started", "started"])
            daemon.command("pause", "s")
            if mishap == "kill":
                process.kill()
            else:
                assert b"paused" in next(line for line in process.stderr if b"Stopping" in line)
        finally:
            (daemon.out / "a.go").touch()
        process.communicate()
    daemon.wait(lambda: commands(daemon)[0]["outcome"] == "failed")
    assert daemon.lines("b.log") == ["created"]


def test_among_replicas(cluster, repository):
    repository.commit({"main.tf": VERSIONED})
    configure(cluster, repository)
    [replica] = cluster.start("one")
    replica.reaches("s", "synced")
    replica.command("destroy", *APPLY[1:])
    replica.wait(lambda: cluster.lines("a.log") == ["created", "destroyed", "created"])
    replica.reaches("s", "synced")
    [run] = commands(replica)
    assert (run["command"], run["applied"]) == ("apply --destroy", {"delete": 1})
    assert replica.api(f"runs/{run['id']}")["timeline"]["entries"]
    replica.command("pause", "s")
    refused(replica, "is paused", *APPLY, "-var=v=2")


def test_a_command_that_loses_its_lease_ends_its_apply(cluster, repository):
    repository.commit({"main.tf": job("a", create=gate("a"))})
    configure(cluster, repository)
    replica = cluster.add("one")
    command = [PROGRAM, *APPLY, "--config", cluster.config, "--data-dir", replica.data]
    with subprocess.Popen(command, env=environment(replica.env), stderr=subprocess.PIPE) as process:
        try:
            cluster.wait(lambda: cluster.lines("a.log"))
            cluster.sql("UPDATE owners SET epoch = 'of a successor'")
            said = process.communicate(timeout=60)[1].decode()
        finally:
            (cluster.out / "a.go").touch()
    assert process.returncode == 1 and "may take the stack over" in said, said
    [(summary,)] = cluster.sql("SELECT summary FROM runs")
    assert b'"outcome":"failed"' in summary


def test_a_plan_shows_the_daemon_s_resumption_and_an_apply_replaces(daemon, repository):
    configure(daemon, repository)
    repository.commit({"main.tf": OUT + job("a", create="test -e $OUT/fixed")})
    daemon.once(code=1)
    (daemon.out / "fixed").touch()
    plan = "plan", "--stack", "s", "--config", daemon.config
    assert "its provisioning will be resumed" in daemon.command(*plan).stdout
    assert "must be replaced" in daemon.command(*plan, "-out", "saved").stdout
    done = daemon.command("apply", "--stack", "s", "--config", daemon.config, "saved").stdout
    assert "1 added, 0 changed, 1 destroyed" in done


@pytest.mark.parametrize("in_place", [True, False])
def test_an_unconfirmed_delete_waits_until_a_directory_is_still(daemon, tmp_path, in_place):
    folder = tmp_path / "site"
    write_files(folder, {"main.tf": OUT + file("kept"), "a.tf": job("a")})
    source = {"directory": str(folder), "in_place": in_place, "settle": "10s"}
    daemon.configure(sources={"r": source}, stacks=[{"name": "s", "source": "r"}])
    daemon.once()
    (folder / "a.tf").unlink()
    arguments = [*APPLY, "--config", daemon.config, "--data-dir", daemon.data]
    log = tmp_path / "command.log"
    command = launch([PROGRAM, *map(str, arguments)], tmp_path, environment(daemon.env), log)
    eventually(lambda: "\nWaiting" in log.read_text(), log.read_text)
    write_files(folder, {"a.tf": job("a")})
    assert command.wait(TIME_LIMIT) == 1 and "The files have changed" in log.read_text()
    assert daemon.lines("a.log") == ["created"]

    daemon.configure(
        sources={"r": source | {"settle": "1s"}}, stacks=[{"name": "s", "source": "r"}]
    )
    (folder / "a.tf").unlink()
    daemon.command(*arguments)
    assert daemon.lines("a.log") == ["created", "destroyed"]
