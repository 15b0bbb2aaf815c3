"""An approval of a preview counts for that request's merge, and for nothing else."""

import re
from datetime import UTC, datetime

import pytest
import yaml

from tests.daemon.previews.test_following import holding, says

PEOPLE = {"ana": "author@example.com", "ben": "ben@example.com", "cy": "cy@example.com"}


class Team:
    """Its stacks hold every plan. Ana writes all commits."""

    def __init__(self, daemon, forge):
        self.daemon, self.forge = daemon, forge

    def start(self, *stacks, **policy):
        daemon, forge = self.daemon, self.forge
        forge.repository.commit({f"{name}/main.tf": holding("start") for name in stacks})
        daemon.env |= forge.environment | {name: name * 10 for name in PEOPLE}
        tokens = {
            name: {"secret": {"env": name}, "role": "operator", "email": email}
            for name, email in PEOPLE.items()
        }
        rules = [{"actions": ["update"], "then": "hold"}]
        entry = {"name": "{dir}", "source": "infra", "discover": "*"}
        entry["policy"] = {"rules": rules, **policy}
        daemon.configure(sources={"infra": forge.source}, stacks=[entry], tokens=tokens)
        daemon.start(drift="0")
        for name in stacks:
            daemon.reaches(name, "synced")

    def previewed(self, number, stack):
        head = self.forge.requests[number].head

        def digest():
            answer = self.daemon.request("GET", f"/api/v1/previews/infra/{number}").json()
            preview = answer.get("preview", {})
            found = [one["digest"] for one in preview.get("stacks", ()) if one["stack"] == stack]
            return preview.get("head") == head and found and found[0]

        return self.daemon.wait(digest)

    def approve(self, number, stack, by="ben", digest=None):
        body = {"pull_request": number, "digest": digest or self.previewed(number, stack)}
        path, headers = (
            f"/api/v1/stacks/{stack}/approve-preview",
            {"Authorization": f"Bearer {by * 10}"},
        )
        return self.daemon.request("POST", path, json=body, headers=headers)

    def holds(self, stack, commit):
        self.daemon.reaches(stack, "held", commit)
        return self.daemon.api(f"stacks/{stack}")["summary"]["reason"]


@pytest.fixture
def team(daemon, forge):
    return Team(daemon, forge)


def test_it_carries_over_once_however_the_request_is_merged(team, daemon, forge):
    team.start("app", "db")
    for style in ("merge", "squash", "rebase"):
        number = forge.open({"app/main.tf": holding(style)})
        assert team.approve(number, "app").is_success
        before = forge.repository.commit({"README": style})
        daemon.reaches("app", "synced", forge.merge(number, style))
        run = daemon.api("runs?stack=app")[0]
        assert (run["outcome"], run["approver"]) == ("applied", "ben")
        assert [one["origin"] for one in run["approvals"]] == [f"pull request {number}"]
    assert not daemon.events("held")
    says(daemon, forge, number, "`app`: applied (0 to add, 1 to change, 0 to destroy), approved by")

    forge.repository.git("reset", "--quiet", "--hard", before)
    team.holds("app", before)
    daemon.command("approve", "app", daemon.api("stacks/app")["summary"]["plan_id"])
    daemon.reaches("app", "synced")
    forge.repository.git("reset", "--quiet", "--hard", forge.requests[number].merge)
    team.holds("app", forge.requests[number].merge)


def test_it_is_for_those_changes_that_stack_and_that_merge(team, daemon, forge):
    team.start("app", "db", "dns", "web")
    number = forge.open({f"{name}/main.tf": holding("new") for name in ("app", "db", "dns")})
    closed = forge.open({"web/main.tf": holding("new")})
    for request, stack in ((number, "app"), (number, "dns"), (closed, "web")):
        assert team.approve(request, stack).is_success
    old = team.previewed(number, "app")
    page = f"/previews/infra/{number}"
    page += daemon.request("GET", page, headers={"Accept": "text/html"}).headers["Location"]
    assert "<button>Approve" in daemon.request("GET", page).text
    forge.push(number, {"app/main.tf": holding("sneaked in")})
    team.previewed(number, "app")
    assert "<button disabled>Approve" in daemon.request("GET", page).text
    assert "Review that preview first" in team.approve(number, "app", digest=old).text

    daemon.command("pause", "dns")
    commit = forge.merge(number)
    reason = team.holds("app", commit)
    assert f"The approval of pull request {number} does not carry over" in reason
    assert re.search(r'approved: .*"new"\n(.*\n)* +now: .*"sneaked in"', reason)
    assert "pull request" not in team.holds("db", commit)
    says(daemon, forge, number, "`dns`: not applied yet, as it is paused")
    daemon.command("resume", "dns")
    daemon.reaches("dns", "synced", commit)

    # The same changes arrive without the request, which is then closed, reopened and merged.
    team.holds("web", forge.repository.commit({"web/main.tf": holding("new")}))
    forge.requests[closed].state = "closed"
    says(daemon, forge, closed, "Closed without a merge")
    assert "is closed" in team.approve(closed, "web", digest="0" * 64).text
    forge.requests[closed].state = "open"
    says(daemon, forge, closed, "No stack is affected")
    forge.merge(closed)
    says(daemon, forge, closed, "### Merged")
    assert daemon.status("web") == "held"


def test_it_obeys_the_policy_and_waits_for_a_forge_that_is_late(team, daemon, forge):
    team.start("app", approvals={"count": 2, "not_author": True})
    number = forge.open({"app/main.tf": holding("new")})
    assert "ana is an author" in team.approve(number, "app", by="ana").text
    assert team.approve(number, "app").is_success
    says(daemon, forge, number, "with 1 of 2 approvals")
    forge.close_and_reopen(number)
    says(daemon, forge, number, "with 0 of 2 approvals")
    assert team.approve(number, "app").is_success

    team.holds("app", forge.merge(number, tell=False))
    forge.requests[number].state = "merged"
    daemon.wait(lambda: "Approved so far by ben" in daemon.api("stacks/app")["summary"]["reason"])
    plan_id = daemon.api("stacks/app")["summary"]["plan_id"]
    daemon.command("approve", "app", plan_id, "--token", "cy" * 10)
    says(daemon, forge, number, "approved by `ben, cy`")


def test_it_lifts_no_window_and_keeps_its_age(team, daemon, forge):
    team.start("app")
    number = forge.open({"app/main.tf": holding("new")})
    assert team.approve(number, "app").is_success
    settings = yaml.safe_load(daemon.config.read_text())
    policy = settings["stacks"][0]["policy"]
    policy["windows"] = [{"kind": "deny", "cron": "0 0 * * *", "duration": "25h"}]
    daemon.configure(**settings)
    daemon.wait(lambda: daemon.events("in sync", trigger="settings"))
    before = datetime.now(UTC)
    daemon.reaches("app", "waiting", forge.merge(number))
    (approval,) = daemon.api("stacks/app")["summary"]["approvals"]
    assert datetime.fromisoformat(approval["time"]) < before

    policy |= {"windows": [], "approvals": {"expires_after": "1ms"}}
    daemon.configure(**settings)
    daemon.command("sync", "app")
    daemon.wait(lambda: "It expired" in daemon.api("stacks/app")["summary"]["reason"])
    assert daemon.status("app") == "held"


def test_whoever_approves_may_merge_and_push_to_other_stacks(team, daemon, forge):
    team.start("app", approvals={"not_author": True})
    number = forge.open({"app/main.tf": holding("new")})
    assert team.approve(number, "app").is_success
    daemon.command("pause", "app")
    forge.repository.environment |= {
        f"GIT_{role}_EMAIL": PEOPLE["ben"] for role in ("AUTHOR", "COMMITTER")
    }
    forge.repository.commit({"README.md": "Unrelated"})
    commit = forge.merge(number)
    says(daemon, forge, number, "as it is paused")
    daemon.command("resume", "app")
    daemon.reaches("app", "synced", commit)


def test_whoever_approves_may_rebase_but_a_committer_may_not_approve(team, daemon, forge):
    team.start("app", "web", approvals={"not_author": True})
    number = forge.open({"app/main.tf": holding("new")})
    assert team.approve(number, "app").is_success
    forge.commit_as(PEOPLE["ben"])
    daemon.reaches("app", "synced", forge.merge(number, "rebase"))

    # Ben amends a commit, in the request and then in its base.
    forge.commit_as(PEOPLE["ana"])
    number = forge.open({"app/main.tf": holding("newer")})
    forge.commit_as(PEOPLE["ben"])
    forge.push(number, {"web/main.tf": holding("new")})
    assert "ben is the committer" in team.approve(number, "web").text
    team.holds("web", forge.merge(number))
    plan_id = daemon.api("stacks/web")["summary"]["plan_id"]
    refusal = daemon.command("approve", "web", plan_id, "--token", "ben" * 10, code=1)
    assert "ben is the committer" in refusal.stderr
    forge.commit_as(PEOPLE["ana"])
    number = forge.open({"web/more.tf": 'resource "terraform_data" "more" {}'})
    assert "ben is the committer" in team.approve(number, "web").text
