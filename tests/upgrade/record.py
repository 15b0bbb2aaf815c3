"""Records what a release stores, for the upgrade tests of all later ones.

    python -m tests.upgrade.record PATH_TO_THAT_RELEASES_PROGRAM NAME

Record each release once. A recording is never edited or made again to get a test to pass.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository
from tests.rigs.postgres import running_postgres
from tests.rigs.replicas import Cluster, Replica
from tests.upgrade import scenario
from tests.upgrade.recording import Recording


def play(daemon, repository):
    """Brings each stack into the state that it is named after. Returns the API's last answers."""
    scenario.commit(repository, 0)
    daemon.start()
    for name in ("synced", "held", "paused", "drifted", "killed"):
        daemon.reaches(name, "synced")
    daemon.reaches("stalled", "stalled")
    daemon.reaches("rejected", "held")
    daemon.command("reject", "rejected")
    daemon.reaches("rejected", "denied")
    daemon.command("pause", "paused")
    daemon.reaches("paused", "paused")
    (daemon.data / "sources/infra/stacks/drifted/tree/drifted/page.txt").write_text("by hand")
    daemon.reaches("drifted", "drifted")
    daemon.reaches("held", "held", scenario.commit(repository, 1))

    (daemon.out / "hang").touch()
    scenario.commit(repository, 2)
    daemon.wait(lambda: "create cut_off" in daemon.lines("log"))
    daemon.checks("synced")
    answers = {
        "stacks": {s["name"]: daemon.api(f"stacks/{s['name']}") for s in daemon.api("stacks")},
        "runs": {run["id"]: daemon.api(f"runs/{run['id']}") for run in daemon.api("runs")},
    }
    daemon.perish()
    (daemon.out / "hang").unlink()
    return answers


class Single(Daemon):
    freeze, perish = Replica.freeze, Replica.perish


def record_single(name, root):
    daemon, repository = Single(root), Repository(root / "git" / "infra")
    daemon.configure(**scenario.settings(repository))
    recording = Recording(f"{name}-sqlite", root)
    try:
        recording.save_answers(play(daemon, repository))
    finally:
        daemon.close()
    recording.save_files(daemon.data)
    recording.save_sqlite(daemon.data / "reconciler.db")


def record_replica(name, root):
    with running_postgres() as server:
        cluster, repository = Cluster(root, server.new_database()), Repository(root / "git/infra")
        cluster.configure(**scenario.settings(repository))
        replica, recording = cluster.add("one"), Recording(f"{name}-postgres", root)
        try:
            recording.save_answers(play(replica, repository))
        finally:
            replica.close()
        recording.save_files(replica.data)
        recording.save_postgres(cluster.database)


def main(program, name):
    with patch("tests.rigs.daemon.PROGRAM", program), patch("tests.rigs.command.PROGRAM", program):
        for record in (record_single, record_replica):
            with tempfile.TemporaryDirectory() as root:
                record(name, Path(root).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
