"""A run's line in the history says first what the run applied."""

from tests.rigs.stacks import OUT, file

CACHE = 'resource "null_resource" "cache" { count = 2 }\n'
BROKEN = """
resource "null_resource" "broken" {
  provisioner "local-exec" { command = "exit 3" }
}
"""


def summary_in_history(daemon, revision):
    run = next(r for r in daemon.api("runs") if r["plan_id"] and r["revision"]["id"] == revision)
    return next(x for x in daemon.command("history").stdout.splitlines() if run["id"] in x)


def test_deletes_come_before_standing_drift_and_before_a_failure(daemon, repository):
    repository.commit({"main.tf": OUT + file("page"), "cache.tf": CACHE})
    stack = {"name": "s", "source": "r", "drift": {"heal": False}, "retry": {"attempts": 1}}
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=[stack])
    daemon.start().reaches("s", "synced")
    (daemon.out / "page").write_text("by hand")
    daemon.reaches("s", "drifted")

    smaller = repository.commit({"cache.tf": CACHE.replace("2", "1")})
    daemon.wait(lambda: daemon.api("stacks/s")["summary"]["synced_revision"] == smaller)
    expected = "0 to add, 0 to change, 1 to destroy. 1 object changed outside"
    assert expected in summary_in_history(daemon, smaller)

    failing = repository.commit({"cache.tf": BROKEN})
    daemon.reaches("s", "stalled", failing)
    assert "Applied 1 delete. Gave up" in summary_in_history(daemon, failing)


def test_a_sync_and_a_resume_name_who_asked(daemon, repository):
    repository.commit({"cache.tf": CACHE})
    daemon.start(repository.url, drift="0").reaches("infra", "synced")
    for commands in (["sync infra"], ["pause --all", "resume --all"]):
        for command in commands:
            daemon.command(*command.split())
        trigger = commands[-1].split()[0]
        daemon.wait(lambda trigger=trigger: daemon.api("runs")[0]["trigger"] == trigger)
    runs = [(run["trigger"], run["requester"]) for run in daemon.api("runs")]
    assert runs == [("resume", "owner"), ("sync", "owner"), ("start", "")]
    assert " commit " in daemon.command("history").stdout.splitlines()[-1]
