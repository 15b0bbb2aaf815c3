"""`policy.approvals`, through a real daemon, its API and its commands."""

import pytest
import yaml

from tests.rigs.command import Project
from tests.rigs.stacks import OUT, job

PEOPLE = ("ana", "bo", "cy", "di")
KEPT = OUT + 'resource "terraform_data" "kept" {}\n'
PROTECTED = job("db", more="lifecycle { prevent_destroy = true }")
CLOSED = [{"kind": "deny", "cron": "* * * * *", "duration": "2m"}]


def secret(name):
    return f"{name}-has-a-long-token"


def start(daemon, source, **policy):
    emails = {name: f"{name}@example.com" for name in PEOPLE} | {"laptop": "cy@example.com"}
    daemon.env |= {f"TOKEN_{name}": secret(name) for name in emails}
    tokens = {
        name: {"secret": {"env": f"TOKEN_{name}"}, "role": "operator", "email": email}
        for name, email in emails.items()
    }
    stacks = [{"name": "app", "source": "infra", "policy": policy}]
    daemon.configure(sources={"infra": source}, stacks=stacks, tokens=tokens)
    return daemon.start(drift="0")


def summary(daemon):
    return daemon.api("stacks/app")["summary"]


def answer(daemon, name, command="approve", **fields):
    body = {"plan_id": summary(daemon)["plan_id"], **fields}
    headers = {"Authorization": f"Bearer {secret(name)}"}
    return daemon.request("POST", f"/api/v1/stacks/app/{command}", json=body, headers=headers)


def says(daemon, text):
    daemon.wait(lambda: text in summary(daemon)["reason"])


def by(name):
    return [f"--author={name.title()} Example <{name}@example.com>"]


def test_a_held_destroy_takes_two_people_who_wrote_none_of_it(daemon, repository):
    repository.commit({"main.tf": KEPT + PROTECTED}, options=by("di"))
    start(daemon, {"git": repository.url}, approvals={"count": 2, "not_author": True})
    daemon.reaches("app", "synced")
    repository.commit({"main.tf": KEPT}, options=by("ana"))
    trailer = "Retire\n\nReconciler-Allow-Destroy: app:terraform_data.db"
    daemon.reaches("app", "held", repository.commit({"notes.tf": ""}, trailer, by("bo")))
    says(daemon, "It needs 2 approvals")
    assert "Allow-Destroy" not in summary(daemon)["reason"]
    notes = [note for run in daemon.api("runs") for note in run["notes"]]
    assert any("released nothing, because the policy sets `approvals`" in note for note in notes)

    for name in ("ana", "bo"):
        refusal = answer(daemon, name)
        assert refusal.status_code == 409 and f"{name} is an author" in refusal.text
    plan_id = summary(daemon)["plan_id"]
    assert "no `email`" in daemon.command("approve", "app", plan_id, code=1).stderr
    first = daemon.command("approve", "app", plan_id, "--token", secret("cy"), "--comment", "Fine")
    assert "It needs 1 more approval." in first.stdout
    assert answer(daemon, "laptop").json()["approvals_missing"] == 1

    shell = Project(daemon.folder)
    with shell.on_terminal(
        "apply", "--stack=app", f"--data-dir={daemon.data}", env=daemon.env
    ) as t:
        assert t.finish() == 1 and "a prompt cannot approve it" in t.screen

    answer(daemon, "bo", "reject").raise_for_status()
    daemon.reaches("app", "denied")
    assert answer(daemon, "di", comment="Backed up").json()["approvals_missing"] == 1
    says(daemon, "Approved so far by di.")
    daemon.kill()
    daemon.start(drift="0").reaches("app", "held")
    assert daemon.lines("db.log") == ["created"]
    answer(daemon, "cy").raise_for_status()
    daemon.reaches("app", "synced")
    assert daemon.lines("db.log") == ["created", "destroyed"]
    run = next(run for run in daemon.api("runs") if run["outcome"] == "applied")
    assert (run["approver"], run["approvals"][0]["comment"]) == ("di, cy", "Backed up")
    assert "  Backed up" in daemon.command("history", "--run", run["id"]).stdout


def test_an_approval_stops_counting_when_its_giver_pushes(daemon, repository):
    repository.commit({"main.tf": OUT + job("work")}, options=by("ana"))
    rule = {"count": 2, "not_author": True}
    start(daemon, {"git": repository.url}, mode="approve", approvals=rule).reaches("app", "held")
    plan_id = answer(daemon, "bo").json()["plan_id"]
    repository.commit({"main.tf": OUT + job("work") + "# Tidied.\n"}, options=by("bo"))
    says(daemon, "The approval by bo does not count. bo is an author")
    assert summary(daemon)["plan_id"] == plan_id
    answer(daemon, "cy").raise_for_status()
    says(daemon, "Approved so far by cy.")
    assert not daemon.lines("work.log")


def test_a_waiting_approval_ends_when_the_provider_is_pointed_elsewhere(
    daemon,
    repository,
    aws,
):
    def push(region):
        provider = f'provider "aws" {{\nregion = "{region}"\ntoken = var.token\n}}\n'
        vpc = 'resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16" }\n'
        return repository.commit({"main.tf": f'{provider}{vpc}variable "token" {{}}'})

    def configure(token, **env):
        (daemon.folder / token).write_text(token)
        stack = {"name": "app", "source": "infra", "env": aws.environment | env}
        stack["secret_variables"] = {"token": {"file": token}}
        stack["policy"] = {"mode": "approve", "windows": CLOSED}
        daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])

    def approve():
        daemon.command("approve", "app", summary(daemon)["plan_id"])
        daemon.reaches("app", "waiting")

    push("eu-west-1")
    configure("first-token")
    daemon.start(drift="0").reaches("app", "held")
    approve()
    daemon.stop()
    configure("second-token", AWS_SECRET_ACCESS_KEY="another-secret-key")
    daemon.start(drift="0").wait(lambda: daemon.metric("runs_total", stack="app"))
    assert summary(daemon)["status"] == "waiting"
    daemon.reaches("app", "held", push("us-east-2"))
    approve()
    configure("second-token", AWS_ACCOUNT_ID="210987654321")
    daemon.reaches("app", "held")


def test_an_approval_stops_counting_when_its_giver_loses_the_role(daemon, repository):
    repository.commit({"main.tf": OUT + job("work")})
    start(daemon, {"git": repository.url}, mode="approve", windows=CLOSED).reaches("app", "held")
    settings = yaml.safe_load(daemon.config.read_text())
    for name, edit in {
        "ana": lambda: settings["tokens"].pop("ana"),
        "bo": lambda: settings["tokens"]["bo"].update(role="read-only"),
        "cy": lambda: settings.update(
            grants=[{"who": ["token:cy"], "stacks": ["web"], "role": "operator"}]
        ),
    }.items():
        answer(daemon, name).raise_for_status()
        daemon.reaches("app", "waiting")
        edit()
        daemon.configure(**settings)
        says(daemon, f"The approval by {name} does not count. Its giver is no longer an operator")
    settings["stacks"][0]["policy"]["windows"] = []
    runs = daemon.metric("runs_total", trigger="settings")
    daemon.configure(**settings)
    daemon.wait(lambda: daemon.metric("runs_total", trigger="settings") > runs)
    assert daemon.status("app") == "held" and not daemon.lines("work.log")
    answer(daemon, "di").raise_for_status()
    daemon.reaches("app", "synced")


@pytest.mark.parametrize("end", ["rejection", "expiry"])
def test_an_approval_that_has_ended_does_not_say_that_a_stack_is_new(daemon, repository, end):
    with repository.dated("2021-06-01T08:00:00Z"):
        repository.commit({"main.tf": OUT + job("work")})
    rule = {"approvals": {"expires_after": "2s"}} if end == "expiry" else {}
    start(daemon, {"git": repository.url}, windows=CLOSED, **rule).reaches("app", "held")
    answer(daemon, "ana").raise_for_status()
    if end == "expiry":
        says(daemon, "It expired at")
    else:
        daemon.reaches("app", "waiting")
        answer(daemon, "bo", "reject").raise_for_status()
        daemon.reaches("app", "denied")
    daemon.reaches("app", "held", repository.commit({"more.tf": job("more")}))
    assert "may have been applied before" in summary(daemon)["reason"]


def test_an_approval_expires_while_the_plan_waits(daemon, repository):
    repository.commit({"main.tf": OUT + job("work")})
    rule = {"expires_after": "1s"}
    start(daemon, {"git": repository.url}, mode="approve", approvals=rule, windows=CLOSED)
    daemon.reaches("app", "held")
    answer(daemon, "ana").raise_for_status()
    says(daemon, "It expired at")
    assert summary(daemon)["status"] == "held" and not daemon.lines("work.log")


@pytest.mark.parametrize("is_git", [True, False])
def test_a_plan_whose_authors_cannot_be_matched_stays_held(daemon, repository, is_git):
    repository.commit({"main.tf": OUT + job("work")}, options=["--author=A <1+a@forge.example>"])
    source = {"git": repository.url} if is_git else {"directory": str(repository.path)}
    start(daemon, source, mode="approve", approvals={"not_author": True}).reaches("app", "held")
    refusal = answer(daemon, "ana")
    assert refusal.status_code == 409
    assert ("author_aliases" if is_git else "no git history") in refusal.text
