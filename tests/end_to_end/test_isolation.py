"""What one stack does, and what it is given, stays with that stack."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rigs.git import write_files
from tests.rigs.programs import require
from tests.rigs.stacks import OUT, file, gate, job

BURNS_CPU = """
locals {
  n = range(1000)
}
output "sum" {
  value = sum([for a in local.n : sum([for b in local.n : sum([for c in local.n : a * b * c])])])
}
"""


def start(daemon, repository, stacks, source=None, **settings):
    entries = [
        {"name": name, "source": "infra", "path": name, **more} for name, more in stacks.items()
    ]
    sources = {"infra": {"git": repository.url, **(source or {})}}
    daemon.configure(workers=1, sources=sources, stacks=entries, **settings)
    return daemon.start()


def keeps_working(daemon, repository, content):
    daemon.reaches(
        "good", "synced", repository.commit({"good/main.tf": OUT + file("good", content)})
    )
    assert daemon.lines("good") == [content]
    assert daemon.request("GET", "/healthz").is_success


def test_a_stack_that_hangs_stalls_no_other_and_is_ended_after_the_grace(daemon, repository):
    repository.commit({"bad/main.tf": job("bad", create=gate("bad")), "good/main.tf": OUT})
    start(daemon, repository, {"bad": {}, "good": {}}, shutdown_grace="200ms")
    daemon.wait(lambda: daemon.lines("bad.log"))
    keeps_working(daemon, repository, "two")
    daemon.stop()
    state = json.loads((daemon.data / "stacks" / "bad" / "terraform.tfstate").read_text())
    assert state["resources"][0]["instances"][0]["status"] == "tainted"


def test_applies_that_hang_in_every_place_stop_no_healing_and_no_push(daemon, repository):
    repository.commit({"good/main.tf": OUT + file("good"), "a/main.tf": OUT, "b/main.tf": OUT})
    start(daemon, repository, {"good": {}, "a": {}, "b": {}}, concurrency=2)
    daemon.reaches("good", "synced")
    repository.commit({f"{name}/main.tf": job(name, create=gate(name)) for name in "ab"})
    daemon.wait(lambda: daemon.lines("a.log") and daemon.lines("b.log"))
    (daemon.out / "good").write_text("by hand")
    daemon.wait(lambda: daemon.lines("good") == ["one"])
    keeps_working(daemon, repository, "two")


def test_a_silent_apply_is_ended_and_its_worker_stays(daemon, repository):
    repository.commit({"bad/main.tf": job("bad", create=gate("bad")), "good/main.tf": OUT})
    bad = {"operation_timeout": "1s", "retry": {"attempts": 1}}
    start(daemon, repository, {"bad": bad, "good": {}}).reaches("bad", "stalled")
    assert "operation_timeout" in daemon.api("stacks/bad")["summary"]["reason"]
    assert (daemon.metric("workers"), daemon.metric("worker_losses_total")) == (1, 0)


def test_a_stack_heals_while_its_dependency_fails_and_its_commits_wait(daemon, repository):
    first = repository.commit({"dev/main.tf": OUT, "good/main.tf": OUT + file("good")})
    start(daemon, repository, {"dev": {}, "good": {"depends_on": ["dev"]}})
    daemon.reaches("good", "synced", first)
    daemon.reaches("dev", "failed", repository.commit({"dev/main.tf": "resource {"}))
    (daemon.out / "good").write_text("by hand")
    daemon.wait(lambda: daemon.lines("good") == ["one"])
    daemon.reaches("good", "waiting", repository.commit({"good/main.tf": OUT + file("good", "2")}))
    assert daemon.lines("good") == ["one"]


def test_a_stack_that_burns_cpu_is_moved_away_and_ended(daemon, repository):
    repository.commit({"bad/main.tf": BURNS_CPU, "good/main.tf": OUT})
    start(daemon, repository, {"bad": {"plan_timeout": "1h"}, "good": {}})
    daemon.wait(lambda: daemon.events("moving other stacks away from a busy one", stack="bad"))
    keeps_working(daemon, repository, "two")
    assert daemon.metric("workers") == 2


def test_a_plan_that_never_ends_fails_at_its_limit(daemon, repository):
    repository.commit({"bad/main.tf": BURNS_CPU, "good/main.tf": OUT})
    start(daemon, repository, {"bad": {"plan_timeout": "1s", "drift": {"interval": 0}}, "good": {}})
    daemon.reaches("bad", "failed")
    assert "plan_timeout" in daemon.events("failed", stack="bad")[0]["detail"]
    keeps_working(daemon, repository, "two")


def test_the_death_of_a_worker_fails_only_what_it_was_applying(daemon, repository):
    repository.commit({"bad/main.tf": job("bad", create=gate("bad")), "good/main.tf": OUT})
    start(daemon, repository, {"bad": {}, "good": {}}).wait(lambda: daemon.lines("bad.log"))
    (worker,) = daemon.workers()
    os.kill(worker, signal.SIGKILL)
    daemon.wait(lambda: daemon.lines("bad.log") == ["started", "started"])
    keeps_working(daemon, repository, "two")
    (daemon.out / "bad.go").touch()
    daemon.reaches("bad", "synced")
    assert not daemon.events("failed", stack="good")
    daemon.wait(lambda: (daemon.metric("workers"), daemon.metric("worker_losses_total")) == (1, 1))


def test_secrets_reach_only_the_stack_that_they_are_for(daemon, repository):
    secrets = {name: f"{name.lower()}-0123456789abcdef" for name in ("HOOK", "CI", "MINE", "VAR")}
    daemon.env |= secrets | {"RECONCILER_TOKEN": "given-0123456789abcdef"}
    shows = 'variable "password" {}\noutput "o" { value = var.password }\n'
    shows += job("mine", "${var.password}", create="env > $OUT/mine.env; echo key is $KEY")
    repository.commit(
        {"mine/main.tf": shows, "other/main.tf": job("o", create="env > $OUT/other.env")}
    )
    mine = {
        "env": {"KEY": {"env": "MINE"}, "COLOUR": "red"},
        "secret_variables": {"password": {"env": "VAR"}},
    }
    source, tokens = {"webhook_secret": {"env": "HOOK"}}, {"ci": {"secret": {"env": "CI"}}}
    start(daemon, repository, {"mine": mine, "other": {}}, source, tokens=tokens)
    daemon.reaches("mine", "synced")
    daemon.reaches("other", "synced")

    assert [v for v in daemon.lines("mine.env") if "0123456789" in v] == [f"KEY={secrets['MINE']}"]
    assert not [v for v in daemon.lines("other.env") if "0123456789" in v or v == "COLOUR=red"]
    assert daemon.events("output", line="key is (sensitive value)")
    daemon.stop()
    assert "0123456789abcdef" not in daemon.log
    assert b"0123456789abcdef" not in (daemon.data / "reconciler.db").read_bytes()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("secret.tfvars", 'password = "open-sesame"\n'),
        ("secret.json", '{"password": "open-sesame"}'),
        ("secret.yaml", "password: open-sesame\n"),
    ],
)
def test_variable_files_are_read_through_sops(daemon, repository, name, text):
    key = subprocess.run([require("age-keygen")], capture_output=True, text=True).stdout
    public = key.split("public key: ")[1].split()[0]
    write_files(daemon.folder, {name: text})
    encrypt = [require("sops"), "--encrypt", "--age", public, daemon.folder / name]
    main = (
        OUT
        + 'variable "password" {}\nvariable "size" {}\n'
        + file("v", "${var.password} ${var.size}")
    )
    repository.commit(
        {
            "main.tf": main
            + job("env", create="env > $OUT/env; cat $OUT/v", more="input = local_file.v.id"),
            "plain.tfvars": "size = 1\n",
            name: subprocess.run(encrypt, capture_output=True, check=True).stdout,
        }
    )
    stack = {
        "name": "a",
        "source": "s",
        "var_files": ["plain.tfvars", name],
        "variables": {"size": 3},
    }
    daemon.configure(sources={"s": {"git": repository.url}}, stacks=[stack])
    assert f"Cannot decrypt {name}" in daemon.once(code=1).stderr

    daemon.env["SOPS_AGE_KEY"] = key
    assert "open-sesame" not in daemon.once().stderr
    assert daemon.lines("v") == ["open-sesame 3"]
    assert "AGE-SECRET-KEY" not in (daemon.out / "env").read_text()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, body))
        self.send_response(201 if "statuses" in self.path else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_people_are_told_once_and_commits_get_their_status(daemon, repository):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        daemon.env |= {"CHAT": f"json://{address}/chat", "FORGE": "the-forge-token"}
        forge = {"forge": "gitea", "token": {"env": "FORGE"}, "repository": "acme/infra"}
        source = {"commit_status": forge | {"api_url": f"http://{address}/api/v1"}}

        def sent(to, field):
            return [body[field] for path, body in server.received if to in path]

        good = repository.commit({"a/main.tf": job("a")})
        chat = {"chat": {"url": {"env": "CHAT"}}}
        start(daemon, repository, {"a": {"retry": {"attempts": 3}}}, source, notifications=chat)
        daemon.wait(lambda: sent(good, "state")[-1:] == ["success"])
        held = repository.commit({"a/main.tf": "# nothing\n"})
        daemon.wait(lambda: sent("chat", "title") and sent(held, "state") == ["pending"])
        daemon.stop()
        daemon.start().checks("a")
        bad = repository.commit({"a/main.tf": job("a") + job("b", create="false")})
        daemon.reaches("a", "stalled", bad)
        daemon.checks("a")
        daemon.stop()
        server.shutdown()
    titles = sent("chat", "title")
    assert len(titles) == 3
    assert all(
        event in title for event, title in zip(["held", "failed", "stalled"], titles, strict=True)
    )
    assert sent(held, "state") == ["pending", "warning"]
    assert sent(bad, "state")[-1] == "failure"
