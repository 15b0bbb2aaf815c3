"""Dependent stacks in one repository, fetched over HTTP and SSH, under a team's policy."""

import hashlib
import hmac
import json
import subprocess

import pytest

from tests.rigs.git import Repository, write_files
from tests.rigs.git_http import serve_http
from tests.rigs.git_ssh import serve_ssh
from tests.rigs.programs import require
from tests.rigs.stacks import OUT, file, job

READS_NETWORK = """
data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../../network/terraform.tfstate" }
}
"""
ALWAYS = {"kind": "deny", "cron": "* * * * *", "duration": "1h"}


def network(subnet, **more):
    return job("network", subnet, **more) + f'output "subnet" {{ value = "{subnet}" }}\n'


def app(name, version=1):
    subnet = "${data.terraform_remote_state.network.outputs.subnet}"
    return OUT + READS_NETWORK + file(name, f"{subnet} v{version}") + job(f"{name}_job")


class Team:
    def __init__(self, daemon, repository, source):
        self.daemon, self.commit, self.source = daemon, repository.commit, source
        files = {f"apps/{name}/main.tf": app(name) for name in "ab"}
        self.commit({"network/main.tf": network("10.0"), **files})

    def configure(self, **apps):
        stacks = [
            {"name": "app-{dir}", "discover": "apps/*", "depends_on": ["network"], **apps},
            {"name": "network", "path": "network"},
        ]
        stacks = [{"source": "infra", **stack} for stack in stacks]
        reloads = len(self.daemon.events("settings reloaded"))
        self.daemon.configure(sources={"infra": self.source}, stacks=stacks)
        if self.daemon.process:
            self.daemon.wait(lambda: self.daemon.events("settings reloaded")[reloads:])

    def start(self, **flags):
        self.configure()
        self.daemon.start(**{"drift": "0", **flags})
        for stack in ("network", "app-a", "app-b"):
            self.daemon.reaches(stack, "synced")
        return self

    def plan_id(self, stack):
        return self.daemon.events("held", stack=stack)[-1]["plan"]


@pytest.fixture
def team(daemon, repository):
    daemon.env["GIT_TOKEN"] = "the-git-token"
    with serve_http(repository.path.parent, token="the-git-token") as server:
        source = {"git": f"{server.url}/infra", "ref": "main", "token": {"env": "GIT_TOKEN"}}
        yield Team(daemon, repository, source)
    assert "the-git-token" not in daemon.log


def test_a_commit_plans_only_what_it_touches_and_what_reads_its_outputs(team, daemon):
    team.start()
    assert daemon.lines("a") == daemon.lines("b") == ["10.0 v1"]

    commit = team.commit({"apps/a/main.tf": app("a", 2)})
    for stack in ("app-a", "app-b", "network"):
        daemon.reaches(stack, "synced", commit)
    assert daemon.lines("a") == ["10.0 v2"]
    assert daemon.metric("runs_total", trigger="revision") == 1

    team.commit({"network/main.tf": network("10.1")})
    daemon.wait(lambda: (daemon.lines("a"), daemon.lines("b")) == (["10.1 v2"], ["10.1 v1"]))
    daemon.wait(lambda: daemon.metric("runs_total", trigger="dependency", outcome="applied") == 2)

    broken = {"network/main.tf": "resource {", "apps/a/main.tf": app("a", 3)}
    daemon.reaches("app-a", "waiting", team.commit(broken))
    assert (daemon.status("network"), daemon.lines("a")) == ("failed", ["10.1 v2"])
    daemon.reaches("app-a", "synced", team.commit({"network/main.tf": network("10.1")}))
    daemon.wait(lambda: daemon.lines("a") == ["10.1 v3"])


def test_an_approval_is_of_one_plan_and_outlasts_a_restart(team, daemon):
    team.start().configure(policy={"mode": "approve"})
    daemon.reaches("app-a", "held", team.commit({"apps/a/main.tf": app("a", 2)}))
    stale = team.plan_id("app-a")
    daemon.reaches("app-a", "held", team.commit({"apps/a/main.tf": app("a", 3)}))
    assert "not the pending plan" in daemon.command("approve", "app-a", stale, code=1).stderr

    daemon.command("reject", "app-a", team.plan_id("app-a"))
    daemon.reaches("app-a", "denied")
    team.configure(policy={"mode": "approve", "windows": [ALWAYS]})
    daemon.command("approve", "app-a", team.plan_id("app-a"))
    daemon.reaches("app-a", "waiting")
    daemon.stop()
    unrelated = team.commit({"README": "unrelated"})
    daemon.start(drift="0").reaches("app-a", "waiting", unrelated)
    assert daemon.lines("a") == ["10.0 v1"]

    team.configure(policy={"mode": "approve"})
    daemon.reaches("app-a", "synced")
    assert daemon.lines("a") == ["10.0 v3"]
    newest = json.loads(daemon.command("history", "app-a", "--json").stdout)[0]
    assert (newest["outcome"], newest["approver"]) == ("applied", "owner")
    assert "Test Author" in newest["revision"]["author"]


def test_an_approved_plan_that_changes_before_its_window_is_held_again(team, daemon):
    team.start().configure(policy={"mode": "approve", "windows": [ALWAYS]})
    daemon.reaches("app-a", "held", team.commit({"apps/a/main.tf": app("a", 2)}))
    daemon.command("approve", "app-a", team.plan_id("app-a"))
    daemon.reaches("app-a", "waiting")
    daemon.reaches("app-a", "held", team.commit({"apps/a/main.tf": app("a", 3)}))
    daemon.reaches("app-a", "held", team.commit({"apps/a/main.tf": app("a", 2)}))
    assert daemon.lines("a") == ["10.0 v1"]


def test_conftest_refuses_a_plan_and_a_pull_request_can_see_that_coming(team, daemon, repository):
    rule = """package main
deny contains "version 13 is unlucky" if {
  contains(input.resource_changes[_].change.after.content, "v13")
}
"""
    write_files(daemon.folder, {"policy/main.rego": rule})
    command = [require("conftest"), "test", "--parser", "json", "-"]
    team.start().configure(policy={"check": {"command": command, "directory": "."}})

    repository.git("remote", "add", "origin", team.source["git"])
    write_files(repository.path, {"apps/a/main.tf": app("a", 13)})
    preview = daemon.command(
        "plan", "--config", daemon.config, "--stack", "app-a", cwd=repository.path
    )
    assert "Verdict: deny" in preview.stdout and "unlucky" in preview.stdout

    daemon.reaches("app-a", "denied", team.commit())
    assert "unlucky" in daemon.events("denied")[0]["detail"]
    daemon.reaches("app-a", "synced", team.commit({"apps/a/main.tf": app("a", 14)}))
    team.configure(policy={"check": {"command": ["./no-such-check"]}})
    daemon.reaches("app-a", "denied", team.commit({"apps/a/main.tf": app("a", 15)}))
    assert daemon.lines("a") == ["10.0 v14"]


def test_a_deleted_folder_is_held_and_then_torn_down(team, daemon):
    team.start()
    daemon.reaches("app-b", "held", team.commit({"apps/b": None}))
    daemon.stop()
    daemon.start(drift="0").reaches("app-b", "held")
    assert daemon.lines("b") == ["10.0 v1"]
    daemon.command("approve", "app-b", team.plan_id("app-b"))
    daemon.wait(lambda: 'stack="app-b"' not in daemon.request("GET", "/metrics").text)
    assert (daemon.lines("b"), daemon.lines("b_job.log")) == ([], ["created", "destroyed"])

    daemon.reaches("app-c", "synced", team.commit({"apps/c/main.tf": app("c")}))


def test_stacks_that_go_together_are_torn_down_dependents_first(team, daemon):
    team.start()
    trailer = "Close down\n\nReconciler-Allow-Destroy: *:*"
    team.commit({"apps": None, "network": None, "README": "closed"}, message=trailer)
    daemon.wait(lambda: daemon.metric("managed_resources") == 0)
    order = [line["stack"] for line in daemon.events("provisioner succeeded", when="destroy")]
    assert (sorted(order[:2]), order[2:]) == (["app-a", "app-b"], ["network"])


def test_settings_are_reloaded_and_a_bad_edit_changes_nothing(team, daemon):
    team.start(drift="300ms")
    good = daemon.config.read_text()
    daemon.config.write_text(good.replace("depends_on", "depend_on"))
    daemon.wait(lambda: daemon.metric("settings_valid") == 0)
    (complaint,) = daemon.events("the settings in force stay")
    assert "line 11" in complaint["detail"] and '"depends_on"' in complaint["detail"]

    team.configure(drift={"heal": False})
    assert daemon.metric("settings_valid") == 1
    (daemon.out / "a").write_text("by hand")
    daemon.reaches("app-a", "drifted")
    daemon.checks("app-a")
    assert (daemon.lines("a"), daemon.metric("drifted_resources")) == (["by hand"], 1)
    daemon.command("sync", "app-a")
    daemon.reaches("app-a", "synced")
    assert daemon.lines("a") == ["10.0 v1"]

    team.configure(discover="apps/a")
    daemon.reaches("app-b", "orphaned")
    assert daemon.metric("managed_resources", stack="app-b") is None
    team.configure()
    daemon.reaches("app-b", "synced")
    assert daemon.lines("b_job.log") == ["created"]


def test_observing_and_pausing_write_nothing(team, daemon):
    team.start(drift="300ms").configure(policy={"mode": "observe"})
    daemon.reaches("app-a", "pending", team.commit({"apps/a/main.tf": app("a", 2)}))
    (daemon.out / "b").unlink()
    daemon.reaches("app-b", "drifted")
    daemon.command("pause", "app-a")
    team.configure()
    daemon.reaches("app-b", "synced")
    daemon.stop()
    daemon.start().checks("app-b")
    assert (daemon.status("app-a"), daemon.lines("a")) == ("paused", ["10.0 v1"])
    daemon.command("resume", "app-a")
    daemon.reaches("app-a", "synced")
    assert daemon.lines("a") == ["10.0 v2"]


def test_a_webhook_wakes_the_fetch(team, daemon):
    daemon.env["HOOK"] = "the-webhook-secret"
    team.source["webhook_secret"] = {"env": "HOOK"}
    team.start(poll="1h")
    commit = team.commit({"apps/a/main.tf": app("a", 2)})
    signature = hmac.new(b"the-webhook-secret", b"{}", hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": "push"}
    assert daemon.request("POST", "/webhooks/infra", content=b"{}", headers=headers).is_success
    daemon.reaches("app-a", "synced", commit)


def test_over_ssh_only_signed_commits_are_applied(daemon, tmp_path):
    repository, key = Repository(tmp_path / "signed"), tmp_path / "signer"
    subprocess.run([require("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text("author@example.com " + key.with_suffix(".pub").read_text())
    for name, value in {"gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": 1}.items():
        repository.git("config", name, str(value))
    (tmp_path / "sshd").mkdir()
    with serve_ssh(tmp_path / "sshd") as server:
        (tmp_path / "deploy-key").write_text(server.key.read_text())
        source = {
            "git": f"{server.url}{repository.path}",
            "ssh_key": {"file": "deploy-key"},
            "known_hosts": str(server.known_hosts),
            "allowed_signers": "signers",
        }
        team = Team(daemon, repository, source).start()
        unsigned = team.commit({"apps/a/main.tf": app("a", 2)}, options=["--no-gpg-sign"])
        daemon.wait(lambda: daemon.metric("source_errors_total"))
        assert daemon.metric("revision_info", revision=unsigned) is None
        assert daemon.lines("a") == ["10.0 v1"]
        daemon.reaches("app-a", "synced", team.commit({"apps/a/main.tf": app("a", 3)}))
        assert daemon.lines("a") == ["10.0 v3"]
