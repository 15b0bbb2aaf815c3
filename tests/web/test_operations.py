"""Pauses of several people, and the mistakes that the commands for incidents refuse."""

import pytest

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository

TOKENS = {"kim": "k" * 32, "lee": "l" * 32, "max": "m" * 32, "kim-ci": "c" * 32}
POLICY = {"approvals": {"not_author": True}, "rules": [{"actions": ["replace"], "then": "hold"}]}
MAIN = 'resource "terraform_data" "pool" {\n  count = 2\n}\n'


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    rig = Daemon(tmp_path_factory.mktemp("operations"))
    repository = Repository(rig.folder / "infra")
    rig.empty = repository.commit({"README.md": ""})
    repository.commit({f"{name}/main.tf": MAIN for name in ("pay-a", "pay-b", "web")})
    rig.env |= {name.upper(): token for name, token in TOKENS.items()}
    rig.configure(
        sources={"infra": {"git": repository.url}},
        stacks=[{"name": "{dir}", "source": "infra", "discover": "*", "policy": POLICY}],
        tokens={
            n: {"role": "operator", "secret": {"env": n.upper()}, "email": f"{n[:3]}@example.com"}
            for n in TOKENS
        },
        grants=[{"who": ["token:max"], "stacks": ["pay-*"], "role": "operator"}],
        workers=1,
    )
    rig.start(drift="0")
    for name in ("pay-a", "pay-b", "web"):
        rig.reaches(name, "synced")
    yield rig
    rig.close()


def post(daemon, who, path, **body):
    headers = {"Authorization": f"Bearer {TOKENS[who]}"}
    return daemon.request("POST", f"/api/v1/{path}", json=body, headers=headers)


def paused(daemon):
    return {(v["pause"]["selection"], v["pause"]["by"]): v["stacks"] for v in daemon.api("pauses")}


def test_two_people_pause_one_selection_and_each_lifts_their_own(daemon):
    for who in ("kim", "lee"):
        assert post(daemon, who, "pause", stacks=["pay-*"]).is_success
    assert "by kim and lee" in post(daemon, "max", "resume", stacks=["pay-*"]).text
    assert "no pause of exactly" in post(daemon, "kim", "resume").text
    post(daemon, "lee", "resume", stacks=["pay-*"])
    assert paused(daemon) == {("pay-*", "kim"): ["pay-a", "pay-b"]}
    assert post(daemon, "max", "resume", stacks=["pay-*"], by="kim").is_success
    assert paused(daemon) == {}


def test_resuming_one_stack_breaks_a_freeze_only_on_purpose(daemon):
    post(daemon, "kim", "pause")
    post(daemon, "max", "stacks/pay-a/pause")
    assert post(daemon, "max", "stacks/pay-a/resume").json()["status"] == "paused"
    assert post(daemon, "max", "stacks/pay-a/resume").status_code == 403
    assert post(daemon, "lee", "stacks/pay-a/resume", accept=True).status_code == 409
    assert post(daemon, "lee", "stacks/pay-a/resume").json()["pauses"] == []
    assert paused(daemon) == {("*", "kim"): ["pay-b", "web"]}
    post(daemon, "kim", "resume")


@pytest.mark.parametrize(
    ("path", "body", "says"),
    [
        ("pause", {"stacks": ["web", "nope"]}, "no stack"),
        ("pause", {"stacks": ["envs/*"]}, "not a valid stack name or glob"),
        ("pause", {"for": "2"}, "with its unit"),
        ("stacks/web/pause", {"for": ""}, "not a duration"),
        ("stacks/web/snooze", {"addresses": "*"}, "missing required field `for`"),
        ("stacks/web/snooze", {"addresses": "*", "for": "0s"}, "longer than 0s"),
        ("stacks/web/snooze", {"addresses": "aws_*", "for": "1h"}, "No object"),
        ("stacks/web/unsnooze", {}, "no such snooze"),
        (
            "stacks/web/replace",
            {"address": "terraform_data.pool"},
            "such as terraform_data.pool[0]",
        ),
        ("stacks/web/replace", {"address": "terraform_data.pol[1]"}, "Did you mean"),
        ("stacks/web/rerun", {"address": '\0"${'}, "has no object"),
        ("stacks/web/pin", {"revision": "--all"}, "not a commit id"),
        ("stacks/web/pin", {"revision": "HEAD~1"}, "'HEAD~1' is not a commit id"),
        ("stacks/web/pin", {"revision": "v1.2"}, "git rev-list -1 NAME"),
        ("stacks/web/pin", {"revision": "ABCDEF0"}, "not a commit of"),
        ("stacks/web/pin", {"revision": "0" * 40}, "not a commit of"),
        ("stacks/web/unpin", {}, "not pinned"),
    ],
)
def test_mistakes_are_named_and_change_nothing(daemon, path, body, says):
    refusal = post(daemon, "kim", path, **body)
    assert refusal.is_client_error and says in refusal.json()["detail"]
    assert paused(daemon) == {}


def test_a_pin_needs_a_commit_that_has_the_stack(daemon):
    assert (
        "no configuration in web"
        in post(daemon, "kim", "stacks/web/pin", revision=daemon.empty).text
    )


def test_a_rerun_of_nothing_says_so(daemon):
    daemon.reaches("web", "synced")
    post(daemon, "kim", "stacks/web/rerun", address="terraform_data.pool[ 1 ]")
    daemon.wait(lambda: "no creation-time provisioner" in str(daemon.api("stacks/web")["summary"]))


def test_whoever_asks_for_a_replacement_is_its_author(daemon):
    daemon.reaches("pay-b", "synced")
    post(daemon, "kim", "stacks/pay-b/replace", address="terraform_data.pool[0]")
    daemon.reaches("pay-b", "held")
    plan_id = daemon.api("stacks/pay-b")["summary"]["plan_id"]
    assert "kim has asked for" in post(daemon, "kim", "stacks/pay-b/approve", plan_id=plan_id).text
    assert "has asked for" in post(daemon, "kim-ci", "stacks/pay-b/approve", plan_id=plan_id).text
    assert post(daemon, "lee", "stacks/pay-b/approve", plan_id=plan_id).is_success
    daemon.reaches("pay-b", "synced")
    [run] = [run for run in daemon.api("runs?stack=pay-b") if "replace" in run["applied"]]
    assert (run["requester"], run["approver"], run["causes"]) == ("kim", "lee", {"operator": 1})
