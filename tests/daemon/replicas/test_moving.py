"""From a single daemon into the database, and the guards against looking for state elsewhere."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from reconciler.daemon.approvals import Approval
from reconciler.daemon.data_directory import DataDirectory, Launch
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.previews import ApprovedPlan, ApprovedPlanTable
from reconciler.daemon.replicas.moving import move
from reconciler.daemon.rights import Caller
from reconciler.daemon.settings.source import SettingsSource
from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.previews import store_preview
from tests.rigs.replicas import PASSWORD

THING = """
resource "terraform_data" "thing" {
  provisioner "local-exec" { command = "echo made NAME >>$OUT/book" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroyed NAME >>$OUT/book"
  }
}
"""
HALFWAY = """
resource "terraform_data" "slow" {
  depends_on = [terraform_data.thing]
  provisioner "local-exec" { command = "touch $OUT/began; until [ -e $OUT/go ]; do sleep 1; done" }
}
"""


def setup_of(cluster, replica):
    launch = Launch(config=str(cluster.config))
    return SettingsSource(launch=launch, environment=replica.env, data_dir=replica.data).read()


def test_an_installation_moves_whole_even_if_interrupted(
    cluster, repository, postgres, monkeypatch
):
    repository.commit({"main.tf": THING.replace("NAME", "git") + HALFWAY})
    lab = cluster.folder / "lab"
    lab.mkdir()
    (lab / "main.tf").write_text(THING.replace("NAME", "lab"))
    settings = {
        "sources": {"git": {"git": repository.url}, "lab": {"directory": str(lab)}},
        "stacks": [{"name": name, "source": name} for name in ("git", "lab")],
    }
    cluster.configure(**settings, database=None)
    [single] = cluster.start("single")
    single.reaches("lab", "synced")
    cluster.wait((cluster.out / "began").exists)
    cluster.configure(**settings)
    with pytest.raises(DiagnosticError, match="Another daemon is using"):
        move(setup_of(cluster, single))
    runs = [run["id"] for run in single.api("runs")]
    single.perish()
    store_preview(single, "git", "git")
    approved = ApprovedPlan("git", "git", "1", "d" * 64)
    approval = Approval(by=Caller("ben", None), time=datetime.now(UTC), origin="pull request 1")
    with closing(Database.in_file(single.data / "reconciler.db")) as old:
        ApprovedPlanTable(old).add(approved, b"as shown", approval.time)
        ApprovalTable(old).add("git", approved.key, approval)
    (cluster.out / "go").touch()

    def refusal(replica):
        return replica.command("run", "--config", cluster.config, code=1).stderr

    assert "have not been moved" in refusal(single)
    real_mark = DataDirectory.mark

    def mark_and_die(data, installation):
        real_mark(data, installation)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DataDirectory, "mark", mark_and_die)
        move(setup_of(cluster, single))
    fresh = cluster.add("fresh")
    assert "is being moved" in refusal(fresh)

    command = "move-to-database", "--config", cluster.config
    assert "Moved 2 stacks" in single.command(*command, "--reason", "Growth").stdout
    assert "already" in single.command(*command).stdout
    cluster.start(fresh)
    cluster.settles([fresh], 2)
    assert fresh.token == single.token
    assert fresh.api("previews/git/1")["preview"]["concerned"] == ["git"]
    with closing(Database.shared(setup_of(cluster, fresh).database)) as new:
        assert ApprovedPlanTable(new).plan(approved) == b"as shown"
        assert ApprovalTable(new).read("git", approved.key) == [approval]
    assert [run["id"] for run in fresh.api("runs")][-len(runs) :] == runs
    trail = [(entry["action"], entry["reason"]) for entry in fresh.api("audit")]
    assert trail[-2:] == [("move-to-database", "Growth"), ("start", "")]
    assert sorted(cluster.lines("book")) == ["made git", "made lab"]
    (lab / "main.tf").write_text('resource "terraform_data" "other" { input = 1 }')
    cluster.wait(lambda: "destroyed lab" in cluster.lines("book"))

    single.env["DATABASE"] = postgres.new_database()
    with pytest.raises(DiagnosticError, match="already been moved into another"):
        move(setup_of(cluster, single))
    assert "used with another database" in refusal(single)
    cluster.configure(**settings, database=None)
    assert "is in a database" in refusal(single)


@pytest.mark.parametrize(
    ("setting", "url", "said"),
    [
        (f"postgresql://u:{PASSWORD}@127.0.0.1/d", "", "cannot be written in"),
        (f"postgresql://u@127.0.0.1/d?password={PASSWORD}", "", "cannot be written in"),
        ({"env": "DATABASE"}, f"mysql://u:{PASSWORD}@127.0.0.1/d", "Give a URL"),
        ({"env": "DATABASE"}, f"postgresql://u:x@{PASSWORD}@127.0.0.1/d", "%40"),
        ({"env": "DATABASE"}, f"postgresql://u:{PASSWORD}/x@127.0.0.1/d", "%2F"),
        ({"env": "DATABASE"}, f"postgresql://u:%zz{PASSWORD}@127.0.0.1/d", "%25"),
    ],
)
def test_a_bad_url_is_refused_without_being_shown(cluster, setting, url, said):
    cluster.configure(sources={}, stacks=[], database=setting)
    replica = cluster.add("a")
    replica.env["DATABASE"] = url
    with pytest.raises(DiagnosticError, match=said) as refused:
        setup_of(cluster, replica).check()
    assert PASSWORD not in str(refused.value)


def test_a_password_in_the_environment_serves_the_database_and_reaches_no_stack(cluster):
    cluster.configure(sources={}, stacks=[], database="postgresql://u@127.0.0.1/d")
    replica = cluster.add("a")
    replica.env = {"PGPASSWORD": PASSWORD}
    setup = setup_of(cluster, replica)
    assert setup.database["password"] == PASSWORD
    assert setup.worker_environment == {}
