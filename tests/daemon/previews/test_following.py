"""A daemon follows the requests of an imitated forge, from their first commit to their end."""

import pytest

from tests.rigs.forges import GitLab
from tests.rigs.replicas import cluster  # noqa: F401

STACKS = [{"name": "{dir}", "source": "infra", "discover": "*"}]
WITH_TEARDOWN = """
resource "terraform_data" "a" {
  provisioner "local-exec" {
    when    = destroy
    command = "true"
  }
}
"""


def holding(value):
    return f'resource "terraform_data" "a" {{\n  input = "{value}"\n}}\n'


def start(daemon, forge, files, **settings):
    forge.repository.commit(files)
    daemon.env |= forge.environment
    daemon.configure(sources={"infra": forge.source}, stacks=STACKS, **settings)
    daemon.start(drift="0")
    for name in files:
        daemon.reaches(name.partition("/")[0], "synced")


def says(daemon, forge, number, words):
    return daemon.wait(lambda: words in (text := forge.comment(number)) and text)


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_the_comment_follows_commits_the_base_and_the_end(daemon, forge):
    start(daemon, forge, {"app/main.tf": holding("one"), "old/main.tf": WITH_TEARDOWN})
    change = {
        "app/main.tf": holding("two"),
        "old": None,
        "new/main.tf": 'output "a" { value = oops.x }',
    }
    number = forge.open(change, ready=False)
    daemon.wait(lambda: forge.states(number) == {"reconciler/preview": "running"})
    assert not forge.comment(number)
    forge.update_ref(number)
    text = says(daemon, forge, number, "- old: delete terraform_data.a (cause: commit)")
    for part in ("`old` (deleted stack)", "`new` (new stack)", "new/main.tf:1", '"one" -> "two"'):
        assert part in text
    assert "\nReconciler-Allow-Destroy: old:terraform_data.a\n" in text
    assert "would run:\n\n```text\nterraform_data.a: local-exec\n" in text
    states = {"": "failed", "/app": "success", "/new": "failed", "/old": "pending"}
    wanted = {f"reconciler/preview{name}": state for name, state in states.items()}
    daemon.wait(lambda: forge.states(number) == wanted)

    first = forge.statuses[forge.requests[number].head]
    forge.push(number, {"old/main.tf": WITH_TEARDOWN, "new": None})
    assert "#### `old`" not in says(daemon, forge, number, "Nothing would be destroyed")
    daemon.wait(lambda: first["reconciler/preview/old"]["state"] == "canceled")

    forge.is_private = False
    text = says(daemon, forge, number, "Values are left out")
    assert "update terraform_data.a" in text and "two" not in text

    forge.repository.commit({"app/main.tf": holding("three")})
    assert "app/main.tf" in says(daemon, forge, number, "This conflicts with the base branch")

    assert list(daemon.data.glob("sources/*/previews/*"))
    forge.requests[number].state = "closed"
    says(daemon, forge, number, "Closed without a merge")
    daemon.wait(lambda: not list(daemon.data.glob("sources/*/previews/*")))
    assert daemon.metric("previews_total", state="conflict") >= 1
    assert "closed" in daemon.command("previews").stdout


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_a_strangers_commit_waits_and_is_allowed_by_itself_alone(daemon, forge):
    start(daemon, forge, {"app/main.tf": holding("one")})
    pushed = forge.open({"app/main.tf": holding("theirs")}, pusher="mallory")
    number = forge.open({"app/main.tf": holding("two")}, author="mallory", pusher="mallory")
    says(daemon, forge, pushed, "mallory pushed this commit")
    head = forge.requests[number].head
    says(daemon, forge, number, f"reconciler preview infra {number} --commit {head[:12]}")
    assert not list(daemon.data.glob("sources/*/previews/*"))

    daemon.reaches("app", "synced", forge.repository.commit({"README": "The base moves."}))
    refused = daemon.command("preview", "infra", number, "--commit", "0123456", code=1)
    assert "Read that commit first" in refused.stderr
    daemon.command("preview", "infra", number, "--reason", "I read it")
    says(daemon, forge, number, '"one" -> "two"')
    forge.push(number, {"app/main.tf": holding("three")})
    assert "three" not in says(daemon, forge, number, "waits for an operator")
    assert len(daemon.events("previewed", preview=str(pushed))) == 1
    assert {one["ref"] for one in forge.statuses[head].values()} == {forge.REF.format(number)}
    entry = daemon.api("audit")[0]
    assert (entry["action"], entry["details"]["commit"]) == ("preview", head)


def test_a_checkouts_pushed_commit_is_previewed_for_one_stack(daemon, forge, tmp_path):
    start(daemon, forge, {"app/main.tf": holding("one"), "db/main.tf": holding("one")})
    clone = tmp_path / "clone"
    forge.repository.git("clone", "--quiet", ".", clone)
    for name in ("app", "db"):
        (clone / name / "main.tf").write_text(holding(f"new {name}"))
    forge.repository.git("-C", clone, "commit", "--quiet", "--all", "--message", "Edit")

    def plan(*flags, code):
        flags += ("--stack", "app", "--url", daemon.url, "--token", daemon.token)
        return daemon.command("plan", *flags, cwd=clone, code=code)

    assert "Push it" in plan(code=1).stdout
    assert "--destroy does not work with --url" in plan("--destroy", code=1).stderr
    forge.repository.git("-C", clone, "push", "--quiet", "origin", "HEAD:refs/heads/topic")
    shown = plan("--detailed-exitcode", code=2).stdout
    assert '"one" -> "new app"' in shown and "new db" not in shown
    daemon.wait(lambda: not list(daemon.data.glob("sources/*/previews/*")))


def test_one_replica_previews_and_another_takes_over(cluster, forge):  # noqa: F811
    forge.repository.commit({"app/main.tf": holding("one")})
    cluster.configure(sources={"infra": forge.source}, stacks=STACKS)
    replicas = [cluster.add(name) for name in "ab"]
    for replica in replicas:
        replica.env |= forge.environment
    cluster.settles(cluster.start(*replicas), 1)
    number = forge.open({"app/main.tf": holding("two")})
    cluster.wait(lambda: '"one" -> "two"' in forge.comment(number))
    (leader,) = [one for one in replicas for _ in one.events("previewed")]
    (other,) = set(replicas) - {leader}
    assert other.api(f"previews/infra/{number}")["preview"]["state"] == "planned"

    leader.perish()
    head = forge.push(number, {"app/main.tf": holding("three")})
    cluster.wait(lambda: '"one" -> "three"' in forge.comment(number))
    assert [event["commit"] for event in other.events("previewed")] == [head]


def test_a_renamed_stack_is_followed_to_its_end(daemon, forge):
    start(daemon, forge, {"old/main.tf": WITH_TEARDOWN})
    number = forge.open({"old": None, "new/main.tf": WITH_TEARDOWN})
    says(daemon, forge, number, "reconciler rename old new")
    forge.merge(number)
    for name in ("old", "new"):
        says(daemon, forge, number, f"`{name}`: not applied yet, as it is held")
    daemon.command("rename", "old", "new")
    says(daemon, forge, number, "Merged and applied")


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_a_refused_status_is_sent_again_after_a_restart(daemon, forge):
    start(daemon, forge, {"app/main.tf": holding("one")})
    forge.refuses_statuses = True
    number = forge.open({"app/main.tf": holding("two")})
    says(daemon, forge, number, '"one" -> "two"')
    daemon.wait(lambda: daemon.events("message not delivered"))
    daemon.stop()
    forge.refuses_statuses = False
    daemon.start(drift="0")
    wanted = {"reconciler/preview": "success", "reconciler/preview/app": "success"}
    daemon.wait(lambda: forge.states(number) == wanted)
