"""The commands for an incident, through holds, failures, kills and mistakes."""

import json

from tests.rigs.stacks import OUT, file, gate, job


def start(daemon, repository, files, drift="0", **more):
    revision = repository.commit({f"app/{name}.tf": text for name, text in files.items()})
    stacks = [{"name": "app", "source": "infra", "path": "app", **more}]
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=stacks, workers=1)
    daemon.start(drift=drift).reaches("app", "synced", revision)
    return revision


def ask(daemon, command, status=200, **body):
    response = daemon.request("POST", f"/api/v1/stacks/app/{command}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def summary(daemon):
    return daemon.api("stacks/app")["summary"]


def ends(daemon, state, status="synced"):
    """Waits for the last command to end so, and gives its detail."""

    def has_ended():
        shown = summary(daemon)
        return (shown["commands"][-1]["state"], shown["status"]) == (state, status) and shown

    return daemon.wait(has_ended)["commands"][-1]["detail"]


def test_a_replacement_releases_no_other_object_and_waits_for_nothing_unseen(daemon, repository):
    follower = job("follower", "${terraform_data.first.id}")
    start(daemon, repository, {"main": job("first") + follower})
    ask(daemon, "replace", address="terraform_data.first")
    ends(daemon, "pending", "held")
    reason = summary(daemon)["reason"]
    assert "replace terraform_data.follower (cause: operator)" in reason and ".first" not in reason
    assert "Reconciler-Allow-Destroy" not in reason
    assert "still pending" in ask(daemon, "rerun", 409, address="terraform_data.first")["detail"]

    repository.commit({"app/more.tf": job("more")})
    assert "new commit" in ends(daemon, "dropped")
    ask(daemon, "replace", address="terraform_data.first")
    ends(daemon, "pending", "held")
    ask(daemon, "reject", plan_id=summary(daemon)["plan_id"])
    assert "rejected" in ends(daemon, "dropped")
    ask(daemon, "replace", address="terraform_data.first")
    ends(daemon, "pending", "held")
    ask(daemon, "pause")
    assert "paused" in ask(daemon, "replace", 409, address="terraform_data.more")["detail"]
    daemon.wait(lambda: "by owner was dropped. The stack was paused." in str(daemon.api("runs")))
    ask(daemon, "resume")
    assert "paused" in ends(daemon, "dropped")
    assert daemon.lines("first.log") == ["created"]

    ask(daemon, "replace", address="terraform_data.first")
    ends(daemon, "pending", "held")
    ask(daemon, "replace", address="terraform_data.follower")
    ends(daemon, "done")
    for name in ("first", "follower"):
        assert daemon.lines(f"{name}.log") == ["created", "destroyed", "created"]


def test_the_policy_has_the_last_word(daemon, repository):
    def with_policy(**policy):
        stacks = [{"name": "app", "source": "infra", "path": "app", "policy": policy}]
        reloads = len(daemon.api("runs"))
        daemon.configure(sources={"infra": {"git": repository.url}}, stacks=stacks, workers=1)
        daemon.wait(lambda: len(daemon.api("runs")) > reloads)

    kept = job("kept", more="lifecycle { prevent_destroy = true }")
    start(daemon, repository, {"main": job("work") + kept})
    ask(daemon, "replace", address="terraform_data.kept")
    assert "cannot be destroyed" in ends(daemon, "dropped")
    for policy in (
        {"approvals": {"count": 2}},
        {"rules": [{"causes": ["operator"], "then": "hold"}]},
    ):
        with_policy(**policy)
        ask(daemon, "replace", address="terraform_data.work")
        ends(daemon, "pending", "held")
        with_policy()
        assert "nobody approved" in ends(daemon, "dropped")
    with_policy(rules=[{"actions": ["update"], "then": "deny"}])
    ask(daemon, "rerun", address="terraform_data.work")
    assert "denies" in ends(daemon, "dropped")
    with_policy(mode="observe")
    assert "observe mode" in ask(daemon, "rerun", 409, address="terraform_data.work")["detail"]
    with_policy(windows=[{"kind": "allow", "cron": "0 0 29 2 *", "duration": "1s"}])
    ask(daemon, "replace", address="terraform_data.work")
    ends(daemon, "pending", "waiting")
    daemon.command("state", "rm", "--stack", "app", "terraform_data.kept")
    assert "state has changed" in ends(daemon, "dropped", "waiting")
    assert daemon.lines("work.log") == daemon.lines("kept.log") == ["created"]


def test_a_kill_neither_loses_nor_repeats_a_command_and_a_rerun_never_taints(daemon, repository):
    slow = f"{gate('work')}; test ! -e $OUT/broken"
    go = daemon.out / "work.go"
    go.touch()
    start(daemon, repository, {"main": job("work", create=slow)})

    def killed_in(command, starts):
        go.unlink()
        ask(daemon, command, address="terraform_data.work")
        daemon.wait(lambda: daemon.lines("work.log").count("started") == starts)
        daemon.kill()
        go.touch()
        daemon.start(drift="0")
        ends(daemon, "done")

    killed_in("replace", 2)
    assert daemon.lines("work.log") == ["started", "destroyed", "started", "started"]
    killed_in("rerun", 4)
    (daemon.out / "broken").touch()
    ask(daemon, "rerun", address="terraform_data.work")
    assert "provisioner" in ends(daemon, "dropped", "failed")
    ask(daemon, "sync")
    ends(daemon, "dropped")
    assert daemon.lines("work.log")[4:] == ["started"] * 3
    state = json.loads((daemon.data / "stacks/app/terraform.tfstate").read_text())
    assert "status" not in state["resources"][0]["instances"][0]


def test_a_snooze_covers_its_objects_alone_and_holds_a_commit_that_would_undo_it(
    daemon, repository
):
    start(daemon, repository, {"main": OUT + file("a") + file("b")}, drift="300ms")
    ask(daemon, "snooze", **{"addresses": "local_file.a", "for": "1h"})
    for name in "ab":
        (daemon.out / name).write_text("by hand")
    daemon.wait(lambda: daemon.lines("b") == ["one"])
    daemon.reaches("app", "drifted", repository.commit({"app/more.tf": file("c")}))
    ask(daemon, "sync")
    daemon.reaches(
        "app", "held", repository.commit({"app/main.tf": OUT + file("a", "two") + file("b")})
    )
    assert "The drift is snoozed" in summary(daemon)["reason"]
    assert (daemon.lines("a"), daemon.lines("c")) == (["by hand"], ["one"])
    ask(daemon, "snooze", **{"addresses": "local_file.a", "for": "300ms"})
    daemon.wait(lambda: daemon.lines("a") == ["two"])


def test_a_snooze_follows_its_object_through_moves_and_a_restart(daemon, repository):
    def moved(old, new):
        block = file("a").replace('"local_file" "a"', f'"local_file" "{new}"')
        move = f"moved {{\n from = local_file.{old}\n to = local_file.{new}\n}}\n"
        daemon.reaches("app", "drifted", repository.commit({"app/main.tf": OUT + block + move}))
        assert f"The drift of local_file.{new} is snoozed" in summary(daemon)["reason"]

    start(daemon, repository, {"main": OUT + file("a")})
    ask(daemon, "snooze", **{"addresses": "local_file.a", "for": "1h"})
    (daemon.out / "a").write_text("by hand")
    moved("a", "b")
    daemon.kill()
    daemon.start(drift="0")
    moved("b", "c")
    assert daemon.lines("a") == ["by hand"]
    ask(daemon, "unsnooze")
    daemon.wait(lambda: daemon.lines("a") == ["one"])


def test_a_pin_does_not_release_a_commit_that_a_rule_holds(daemon, repository):
    rules = [{"causes": ["commit"], "actions": ["update"], "then": "hold"}]
    text = 'resource "terraform_data" "a" {{ input = {} }}'
    start(daemon, repository, {"main": text.format(1)}, policy={"rules": rules})
    daemon.reaches("app", "held", held := repository.commit({"app/main.tf": text.format(2)}))
    ask(daemon, "pin", revision=held)
    daemon.wait(lambda: "(cause: operator)" in summary(daemon)["reason"])
    assert summary(daemon)["status"] == "held"


def test_a_pin_outlasts_a_force_push_and_the_store_and_spends_trailers(daemon, repository):
    first = start(daemon, repository, {"main": OUT + file("a")})
    good = repository.commit({"app/main.tf": OUT + file("a", "good") + job("kept")})
    daemon.reaches("app", "synced", repository.commit({"app/main.tf": OUT + file("a", "good")}))
    ask(daemon, "pin", revision=good[:8])
    daemon.reaches("app", "synced", good)
    repository.git("reset", "--hard", first)
    newest = repository.commit(message="Go\n\nReconciler-Allow-Destroy: app:*")
    daemon.wait(lambda: daemon.api("sources")[0]["revision"]["id"] == newest)
    daemon.stop()
    [store] = daemon.data.glob("sources/infra/store-*")
    store.rename(daemon.folder / "lost")
    (daemon.out / "a").unlink()
    daemon.start(drift="0").wait(lambda: daemon.lines("a") == ["good"])
    daemon.reaches("app", "synced", good)
    assert "No changes" in daemon.command("plan", "--stack", "app").stdout
    assert "not a commit of" in ask(daemon, "pin", 409, revision=good)["detail"]
    ask(daemon, "unpin")
    daemon.reaches("app", "synced", newest)
    assert "was pinned when it arrived" in str(daemon.api("runs"))


def test_production_heals_while_it_waits_and_follows_by_itself(daemon, repository):
    def commit(content):
        return repository.commit(
            {f"{n}/main.tf": OUT + file(n, content) for n in ("stage", "prod")}
        )

    first = commit("one")
    after = {"stacks": ["stage"], "for": "500ms"}
    stacks = [{"name": n, "source": "infra", "path": n} for n in ("stage", "prod")]
    stacks[1]["after"] = after
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=stacks, workers=1)
    daemon.start().reaches("prod", "synced", first)
    daemon.api("stacks/stage/pause", "POST")
    second = commit("two")
    daemon.reaches("prod", "waiting")
    (daemon.out / "prod").unlink()
    daemon.wait(lambda: daemon.lines("prod") == ["one"])
    daemon.checks("prod")
    runs = daemon.api("runs?stack=prod")
    daemon.checks("prod")
    assert daemon.api("runs?stack=prod") == runs
    daemon.api("stacks/stage/resume", "POST")
    daemon.reaches("prod", "synced", second)
    assert daemon.lines("prod") == ["two"]
