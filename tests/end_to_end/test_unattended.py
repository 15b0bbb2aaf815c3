"""What must hold for stacks that nobody has looked at yet, and while the database is away."""

import json
import sqlite3

from tests.rigs.stacks import job


def discover(daemon, repository, glob):
    daemon.configure(
        sources={"infra": {"git": repository.url}},
        stacks=[{"name": "{dir}", "source": "infra", "discover": glob}],
    )


def test_a_pause_of_all_covers_later_stacks_and_outlasts_a_restart(daemon, repository):
    repository.commit({"apps/old/main.tf": job("old")})
    discover(daemon, repository, "apps/*")
    daemon.start().reaches("old", "synced")
    assert daemon.command("pause", "--all").stdout == "old: paused.\n"
    repository.commit({"apps/new/main.tf": job("new")})
    daemon.reaches("new", "paused")
    daemon.stop()

    repository.commit({"apps/newer/main.tf": job("newer")})
    daemon.start().reaches("newer", "paused")
    daemon.command("resume", "new")
    daemon.reaches("new", "synced")
    daemon.checks("new")
    assert (daemon.status("old"), daemon.lines("newer.log")) == ("paused", [])

    resumed = json.loads(daemon.command("resume", "--all", "--json").stdout)
    assert sorted(stack["name"] for stack in resumed) == ["new", "newer", "old"]
    repository.commit({"apps/newest/main.tf": job("newest")})
    daemon.reaches("newer", "synced")
    daemon.reaches("newest", "synced")


def test_a_folder_whose_name_is_taken_is_reported_until_it_is_renamed(daemon, repository):
    repository.commit({"eu/cache/main.tf": job("eu"), "us/cache/main.tf": job("us")})
    discover(daemon, repository, "*/*")
    daemon.once(code=1)
    daemon.start().reaches("cache", "synced")
    (said,) = daemon.wait(lambda: daemon.api("sources")[0]["unmanaged_folders"])
    assert "us/cache is not managed" in said
    assert "us/cache" in daemon.command("status").stderr
    assert daemon.metric("unmanaged_folders", source="infra") == 1

    repository.commit({"us/cache": None, "us/cache-us/main.tf": job("us")})
    daemon.reaches("cache-us", "synced")
    assert daemon.metric("unmanaged_folders", source="infra") == 0
    assert daemon.api("sources")[0]["unmanaged_folders"] == []


def test_an_apply_that_ends_during_an_outage_is_a_success_and_is_recorded_later(daemon, repository):
    wait = "touch $OUT/begun; until [ -e $OUT/locked ]; do sleep 0.05; done; echo last words"
    repository.commit({"apps/slow/main.tf": job("slow", create=wait)})
    discover(daemon, repository, "apps/*")
    daemon.start(drift="0").wait((daemon.out / "begun").exists)
    other = sqlite3.connect(daemon.data / "reconciler.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    (daemon.out / "locked").touch()
    daemon.reaches("slow", "synced")
    assert daemon.api("runs")[0]["outcome"] is None

    other.close()
    (run,) = daemon.wait(lambda: [run for run in daemon.api("runs") if run["outcome"]])
    assert (run["outcome"], daemon.metric("runs_total", outcome="failed")) == ("applied", 0)
    assert "last words" in [
        e.get("text") for e in daemon.api(f"runs/{run['id']}/timeline")["entries"]
    ]
    daemon.kill()
    summary = daemon.start(drift="0").api("stacks")[0]
    assert (summary["status"], summary["failed_attempts"]) == ("synced", 0)
