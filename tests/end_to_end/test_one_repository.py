"""`reconciler run URL`, from the first commit to a restart."""

import json

from tests.rigs.git_http import serve_http
from tests.rigs.stacks import OUT, file, gate, job

SERVICE = """
resource "terraform_data" "release" {{ input = "{release}" }}

resource "terraform_data" "service" {{
  input = "{notes}"
  lifecycle {{
    ignore_changes       = [input]
    replace_triggered_by = [terraform_data.release]
  }}
  provisioner "local-exec" {{ command = "echo deployed >> $OUT/service.log" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "./teardown.sh"
  }}
}}
"""
TEARDOWN = "#!/bin/sh\necho torn down >> $OUT/service.log\n"
EVERY_REVISION = job("stamp", trigger="${timestamp()}${uuid()}")


def test_commits_are_applied_cleaned_up_after_and_measured(daemon, repository):
    service = SERVICE.format(release=1, notes="a")
    files = {"main.tf": OUT + file("page"), "service.tf": service, "teardown.sh": TEARDOWN}
    first = repository.commit(files)
    daemon.start(repository.url).reaches("infra", "synced", first)
    assert daemon.lines("page") == ["one"]
    assert daemon.lines("service.log") == ["deployed"]
    assert daemon.metric("applied_changes_total", action="create") == 3
    assert daemon.metric("managed_resources", stack="infra") == 3
    assert daemon.metric("provisioner_failures_total", stack="infra") == 0
    assert daemon.metric("drift_detected_total", resource_type="local_file") == 0

    ignored = repository.commit({"service.tf": SERVICE.format(release=1, notes="b")})
    daemon.reaches("infra", "synced", ignored)
    assert daemon.metric("runs_total", trigger="revision", outcome="unchanged") == 1
    assert daemon.metric("applied_changes_total") == 3

    triggered = repository.commit({"service.tf": SERVICE.format(release=2, notes="b")})
    daemon.reaches("infra", "synced", triggered)
    assert daemon.lines("service.log") == ["deployed", "torn down", "deployed"]
    assert daemon.metric("applied_changes_total", action="replace") == 1

    removed = repository.commit({"service.tf": None, "teardown.sh": None})
    daemon.reaches("infra", "synced", removed)
    daemon.checks("infra")
    assert daemon.lines("service.log") == ["deployed", "torn down", "deployed", "torn down"]
    assert daemon.metric("provisioner_runs_total", when="destroy", outcome="success") == 2
    assert [s.labels["revision"] for s in daemon.samples("revision_info")] == [removed]
    assert daemon.metric("change_to_applied_seconds_count") == 3

    (daemon.out / "page").write_text("tampered")
    daemon.wait(lambda: daemon.metric("drift_healed_total", resource_type="local_file") == 1)
    daemon.reaches("infra", "synced")
    assert daemon.lines("page") == ["one"]
    assert daemon.metric("drift_detected_total") == 1
    assert daemon.metric("drifted_resources") == 0
    assert daemon.events("drift", address="local_file.page", stack="infra", revision=removed)


def test_a_failing_provisioner_is_counted_retried_and_stalled(daemon, repository):
    repository.commit({"main.tf": job("bad", create="echo try >> $OUT/tries; exit 3")})
    daemon.start(repository.url, drift="100ms").reaches("infra", "stalled")
    daemon.checks("infra")
    assert len(daemon.lines("tries")) == 5
    assert daemon.metric("provisioner_failures_total", provisioner="local-exec", when="create") == 5
    assert daemon.metric("tainted_resources") == 1
    assert "reconciler sync infra" in daemon.events("stalled")[0]["detail"]

    daemon.stop()
    daemon.start(repository.url, drift="100ms").checks("infra")
    assert daemon.status("infra") == "stalled"
    assert len(daemon.lines("tries")) == 5

    daemon.reaches("infra", "synced", repository.commit({"main.tf": job("bad")}))
    assert daemon.metric("tainted_resources") == 0


def test_a_broken_commit_and_a_lost_remote_destroy_nothing(daemon, repository):
    good = OUT + file("page") + job("server")
    first = repository.commit({"main.tf": good})
    with serve_http(repository.path.parent) as server:
        daemon.start(f"{server.url}/infra").reaches("infra", "synced", first)

        typo = repository.commit({"main.tf": good.replace("local-exec", "local_exec", 1)})
        daemon.reaches("infra", "failed", typo)
        daemon.checks("infra")
        (failure,) = daemon.events("failed")
        assert "main.tf line 11" in failure["detail"]
        assert 'Did you mean "local-exec"?' in failure["detail"]

        emptied = repository.commit({"main.tf": None, "README": "moved"})
        daemon.reaches("infra", "held", emptied)
        assert "Reconciler-Allow-Destroy" in daemon.events("held")[0]["detail"]

        daemon.reaches("infra", "synced", repository.commit({"main.tf": good}))
    daemon.wait(lambda: daemon.metric("source_errors_total", source="infra") >= 2)
    (daemon.out / "page").unlink()
    daemon.wait(lambda: daemon.lines("page") == ["one"])
    assert daemon.lines("server.log") == ["created"]
    assert len(daemon.events("cannot read the source; nothing changes")) == 1


def test_a_trailer_in_an_empty_commit_releases_a_held_plan(daemon, repository):
    repository.commit({"main.tf": job("server")})
    daemon.start(repository.url, drift="0").reaches("infra", "synced")
    daemon.reaches("infra", "held", repository.commit({"main.tf": "# nothing\n"}))
    assert daemon.metric("pending_changes", action="delete") == 1

    release = repository.commit(message="Let it go\n\nReconciler-Allow-Destroy: terraform_data.*")
    daemon.reaches("infra", "synced", release)
    assert daemon.lines("server.log") == ["created", "destroyed"]
    assert daemon.metric("pending_changes") == 0


def test_a_restart_repeats_nothing_and_gauges_are_right_again(daemon, repository):
    first = repository.commit({"main.tf": EVERY_REVISION})
    daemon.start(repository.url).reaches("infra", "synced", first)
    daemon.checks("infra")
    daemon.kill()
    repository.path.rename(repository.path.with_name("away"))

    daemon.start(repository.url)
    assert daemon.metric("managed_resources") == 1
    assert daemon.metric("last_success_timestamp_seconds") > 0
    daemon.checks("infra")
    assert daemon.lines("stamp.log") == ["created"]

    repository.path.with_name("away").rename(repository.path)
    daemon.reaches("infra", "synced", repository.commit({"main.tf": EVERY_REVISION + "\n"}))
    assert daemon.lines("stamp.log") == ["created", "destroyed", "created"]


def test_commits_during_a_run_merge_into_one_more_run(daemon, repository):
    slow = job("slow", create=gate("slow"))
    repository.commit({"main.tf": slow})
    daemon.start(repository.url).wait(lambda: daemon.lines("slow.log"))
    assert daemon.status("infra") == "applying"
    for number in range(3):
        last = repository.commit({"main.tf": slow + job("next", trigger=number)})
        daemon.wait(lambda last=last: daemon.events("new revision", revision=last))
    (daemon.out / "slow.go").touch()
    daemon.reaches("infra", "synced", last)
    assert daemon.lines("next.log") == ["created"]


def test_sigterm_lets_what_runs_end_and_starts_nothing_new(daemon, repository):
    after = job("after", more="depends_on = [terraform_data.slow]")
    repository.commit({"main.tf": job("slow", create=gate("slow")) + after})
    daemon.start(repository.url).wait(lambda: daemon.lines("slow.log"))
    daemon.process.terminate()
    daemon.wait(lambda: daemon.events("stopping", waiting_for=["infra"]))
    assert daemon.request("GET", "/readyz").status_code == 503
    (daemon.out / "slow.go").touch()
    assert daemon.process.wait(60) == 0
    assert not daemon.lines("after.log")

    daemon.once(repository.url)
    assert (daemon.lines("slow.log"), daemon.lines("after.log")) == (["started"], ["created"])


def test_a_kill_in_the_middle_of_an_apply_loses_nothing(daemon, repository):
    slow = job("slow", create=gate("slow"), more="depends_on = [terraform_data.first]")
    repository.commit({"main.tf": job("first") + slow})
    daemon.start(repository.url).wait(lambda: daemon.lines("slow.log"))
    daemon.kill()
    (daemon.out / "slow.go").touch()
    daemon.start(repository.url).reaches("infra", "synced")
    assert daemon.lines("first.log") == ["created"]
    assert daemon.lines("slow.log") == ["started", "started"]
    outcomes = [run["outcome"] for run in json.loads(daemon.command("history", "--json").stdout)]
    assert outcomes == ["applied", "failed"]


def test_once_says_by_its_exit_code_how_things_stand(daemon, repository):
    repository.commit({"main.tf": job("server")})
    daemon.once(repository.url, code=0)
    repository.commit({"main.tf": "# nothing\n"})
    daemon.once(repository.url, code=2)
    repository.commit({"main.tf": "resource {"})
    daemon.once(repository.url, code=1)
    assert daemon.lines("server.log") == ["created"]


def test_a_state_in_the_repository_seeds_the_first_run(daemon, repository):
    repository.commit({"main.tf": job("server")})
    daemon.command("apply", "-auto-approve", cwd=repository.path)
    repository.commit({"main.tf": job("other"), ".terraform": None})
    daemon.once(repository.url)
    assert daemon.lines("server.log") == ["created", "destroyed"]
