"""Today's daemon takes over all that an earlier release stored, and makes nothing a second time.

The tests of one recording share a daemon, and each leaves alone what the others look at.
"""

from collections import Counter
from types import SimpleNamespace

import pytest

from tests.rigs.daemon import Daemon
from tests.rigs.git import Repository
from tests.rigs.replicas import Cluster
from tests.upgrade import scenario
from tests.upgrade.recording import RECORDINGS, Recording

STANDING = {
    "synced": "synced",
    "held": "held",
    "paused": "paused",
    "rejected": "denied",
    "stalled": "stalled",
    "drifted": "drifted",
}


@pytest.fixture(scope="module", params=sorted(path.name for path in RECORDINGS.iterdir()))
def upgraded(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("upgrade").resolve()
    recording, repository = Recording(request.param, root), Repository(root / "git" / "infra")
    for number in range(len(scenario.COMMITS)):
        scenario.commit(repository, number)
    if request.param.endswith("postgres"):
        cluster = Cluster(root, request.getfixturevalue("postgres").new_database())
        cluster.configure(**scenario.settings(repository))
        daemon = cluster.add("one")
        recording.restore_files(daemon.data)
        recording.restore_postgres(cluster.database)
    else:
        daemon = Daemon(root)
        daemon.configure(**scenario.settings(repository))
        recording.restore_files(daemon.data)
        recording.restore_sqlite(daemon.data / "reconciler.db")
    try:
        daemon.start(drift="1s")
        for name in STANDING.keys() - {"paused"}:
            daemon.wait(lambda name=name: daemon.metric("runs_total", stack=name, trigger="timer"))
        yield SimpleNamespace(
            daemon=daemon,
            repository=repository,
            old=recording.answers(),
            stacks={name: daemon.api(f"stacks/{name}") for name in STANDING},
            log=daemon.lines("log"),
        )
    finally:
        daemon.close()
    assert "Traceback" not in daemon.log and "nternal fault" not in daemon.log, daemon.log


def assert_has(new, old, place="the answer"):
    """A later release may add fields to an answer, and changes none."""
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{place} lacks {key}"
            assert_has(new[key], old[key], f"{place}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for position, pair in enumerate(zip(new, old, strict=True)):
            assert_has(*pair, f"{place}[{position}]")
    else:
        assert new == old, place


def created(daemon):
    return Counter(line.removeprefix("create ") for line in daemon.lines("log"))


@pytest.mark.parametrize("name", STANDING)
def test_a_stack_stands_as_it_did(upgraded, name):
    new, old = upgraded.stacks[name], upgraded.old["stacks"][name]
    assert new["summary"]["status"] == STANDING[name], new["summary"]["reason"]
    kept = ["status", "managed_resources", "tainted_resources", "drifted_resources"]
    kept += ["failed_attempts"]
    kept += ["plan_id", "pending_changes"] if name in ("held", "rejected") else []
    assert_has(new["summary"], {field: old["summary"][field] for field in kept})
    assert_has(new, {part: old[part] for part in ("resources", "outputs")})
    assert [d["address"] for d in new["drift"]] == [d["address"] for d in old["drift"]]


def test_the_start_applies_nothing_but_what_the_kill_cut_off(upgraded):
    assert set(upgraded.log) <= {"create cut_off"}


def test_the_history_has_its_plans_and_timelines(upgraded):
    daemon, old = upgraded.daemon, upgraded.old["runs"]
    assert [run["id"] for run in daemon.api("runs?limit=1000") if run["id"] in old] == list(old)
    finished = {key: run for key, run in old.items() if run["summary"]["finished"]}
    assert any(run["plan"] and run["timeline"]["entries"] for run in finished.values())
    for key, run in finished.items():
        assert_has(daemon.api(f"runs/{key}"), run, key)


def test_the_journal_of_a_killed_apply_is_recovered(upgraded):
    daemon = upgraded.daemon
    daemon.reaches("killed", "synced")
    assert daemon.api("stacks/killed")["summary"]["managed_resources"] == 3
    made = created(daemon)
    assert (made["before_kill"], made["journaled"], made["cut_off"]) == (0, 0, 1)
    cut_off = upgraded.old["stacks"]["killed"]["summary"]["last_run"]
    assert daemon.api(f"runs/{cut_off}")["summary"]["outcome"] == "failed"


def test_a_held_plan_is_approved_by_its_old_id(upgraded):
    daemon = upgraded.daemon
    daemon.command("approve", "held", upgraded.old["stacks"]["held"]["summary"]["plan_id"])
    daemon.reaches("held", "synced")
    resources = daemon.api("stacks/held")["resources"]
    assert [each["address"] for each in resources] == ["terraform_data.beside_database"]


def test_a_paused_stack_catches_up_when_it_is_resumed(upgraded):
    daemon = upgraded.daemon
    daemon.command("resume", "paused")
    daemon.reaches("paused", "synced")
    assert (created(daemon)["before_pause"], created(daemon)["after_pause"]) == (0, 1)


def test_a_tainted_object_is_repaired_by_a_sync(upgraded):
    daemon = upgraded.daemon
    (daemon.out / "fixed").touch()
    daemon.command("sync", "stalled")
    daemon.reaches("stalled", "synced")
    assert daemon.api("stacks/stalled")["summary"]["tainted_resources"] == 0
    assert (created(daemon)["sound"], created(daemon)["broken"]) == (0, 1)


def test_the_recorded_teardown_runs_when_its_block_and_script_are_deleted(upgraded):
    daemon = upgraded.daemon
    revision = upgraded.repository.commit({"synced/server.tf": None, "synced/teardown.sh": None})
    daemon.wait(lambda: daemon.api("stacks/synced")["summary"]["synced_revision"] == revision)
    assert daemon.lines("log").count("teardown web-1") == 1
    assert created(daemon)["kept"] == 0
