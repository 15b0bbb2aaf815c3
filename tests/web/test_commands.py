import json
import subprocess
import sys

import pytest

from reconciler.cli.daemon.client import Client
from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.command import environment, reconciler
from tests.rigs.programs import free_port
from tests.rigs.stacks import job


def test_a_held_plan_is_read_rejected_and_approved(site):
    name, run = site.held(), site.daemon.command
    plan_id = site.summary(name)["plan_id"]
    rows = [row.split() for row in run("status").stdout.splitlines()]
    assert rows[0][:2] == ["STACK", "STATUS"]
    assert [row[0] for row in rows].index(name) < [row[0] for row in rows].index("calm")
    shown = run("status", name).stdout
    assert "terraform_data.work will be created" in shown and f"approve {name} {plan_id}" in shown

    run("reject", name)
    site.daemon.reaches(name, "denied")
    assert "Review that plan first" in run("approve", name, "0000", code=1).stderr
    assert json.loads(run("approve", name, plan_id, "--json").stdout)["name"] == name
    site.daemon.reaches(name, "synced")
    newest = run("history", name).stdout.splitlines()[1].split()
    assert {"approval", "applied", "owner"} <= set(newest)
    assert "(local-exec): success" in run("history", "--run", newest[0]).stdout


def test_pause_resume_and_sync(site):
    name, run = site.push("auto/größe", job("size"), "synced"), site.daemon.command
    assert run("pause", name).stdout == "größe: paused.\n"
    assert "Resume it first" in run("sync", name, code=1).stderr
    assert "`reconciler resume 'größe'` lifts that" in run("resume", "--all", code=1).stderr
    assert json.loads(run("resume", name, "--json").stdout)["pauses"] == []
    site.daemon.reaches(name, "synced")
    run("sync", name)
    site.daemon.wait(lambda: site.daemon.api(f"runs?stack={name}")[0]["trigger"] == "sync")


def test_a_commit_message_cannot_drive_the_terminal(site):
    name = site.push("auto/noisy", job("noisy"), "synced", "Clear \x1b[2J the screen")
    shown = site.daemon.command("status", name).stdout
    assert "\x1b" not in shown and "the screen" in shown


def test_from_another_machine(site, tmp_path):
    env = {"RECONCILER_DATA_DIR": str(tmp_path), "RECONCILER_URL": site.url + "/"}
    assert "No token for" in reconciler("status", env=env, code=1).stderr
    assert "calm" in reconciler("status", env=env | {"RECONCILER_TOKEN": site.reader}).stdout
    refusal = reconciler("pause", "calm", "--token", site.reader, env=env, code=1)
    assert "read-only" in refusal.stderr


def test_an_empty_token_is_not_taken_for_the_owners(site):
    assert "The token is empty" in site.daemon.command("status", "--token", "", code=1).stderr
    env = {"RECONCILER_DATA_DIR": str(site.daemon.data), "RECONCILER_TOKEN": ""}
    assert "The token is empty" in reconciler("status", env=env, code=1).stderr


def test_the_local_token_goes_only_to_its_own_daemon(site):
    assert "calm" in site.daemon.command("status", "--url", site.url).stdout
    other = f"http://127.0.0.1:{free_port()}"
    assert "No token for" in site.daemon.command("status", "--url", other, code=1).stderr
    unreachable = site.daemon.command("status", "--url", other, "--token", "t", code=1)
    assert "Cannot reach the daemon" in unreachable.stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["status", "clam"], 'Did you mean "calm"'),
        (["status", "--token", "wrong"], "does not know this token"),
        (["status", "--token", "a\nb"], "characters"),
        (["status", "--url", "127.0.0.1:1"], "Write it like"),
        (["status", "--data-dir", "nowhere"], "No daemon is running"),
        (["sync", "a/b"], "not a valid name"),
        (["pause", ""], "empty"),
        (["resume", "--all", "--accept"], "one stack at a time"),
    ],
)
def test_mistakes_are_named(site, arguments, says):
    assert says in site.daemon.command(*arguments, code=1).stderr


def test_a_request_that_an_older_daemon_lacks_points_to_the_version(site):
    with pytest.raises(DiagnosticError) as refusal:
        Client(site.url, site.reader).call("novelties?limit=1")
    (said,) = refusal.value.diagnostics
    assert said.summary.endswith("does not know /api/v1/novelties")
    assert "this version" in said.detail


def test_the_shell_completes_stacks_and_plans(site):
    def completed(line, data=site.daemon.data):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        env = {"_RECONCILER_COMPLETE": "bash_complete", "RECONCILER_DATA_DIR": str(data)}
        return reconciler(env=env | words).stdout.split()

    name = site.held()
    assert completed("reconciler sync ca") == ["plain,calm"]
    assert completed(f"reconciler approve {name} ") == [f"plain,{site.summary(name)['plan_id']}"]
    assert completed("reconciler sync ca", site.daemon.out) == []


def test_the_commands_import_nothing_heavy(site):
    command = [sys.executable, "-X", "importtime", "-m", "reconciler", "status"]
    env = environment({"RECONCILER_DATA_DIR": str(site.daemon.data)})
    report = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"fastapi", "jinja2", "pydantic", "sqlalchemy", "yaml"}
