"""A command that only reads a daemon's stack changes nothing that the daemon keeps."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from tests.rigs.daemon import daemon, repository  # noqa: F401
from tests.rigs.git import Repository, write_files
from tests.rigs.replicas import cluster  # noqa: F401
from tests.rigs.stacks import OUT, file, gate, job

# ruff: noqa: F811

READERS = [
    "plan",
    "validate",
    "show",
    "output",
    "console",
    "graph",
    "state list",
    "state show terraform_data.a",
    "state pull",
    "state rm -dry-run terraform_data.a",
    "workspace list",
]
GENERATED = """
resource "local_file" "generated" {
  filename = "%s/generated"
  content  = "x"
}
"""


def contents(folder):
    """Leaves out the cache, which is safe to delete, and SQLite's index of its log."""
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    return {
        name: sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for name, path in paths.items()
        if name.split("/")[0] != "cache" and not name.endswith("-shm")
    }


def configure(daemon, repository):
    stacks = [{"name": "s", "source": "r"}]
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=stacks)


def calling(module, ref):
    return f'module "m" {{ source = "git::{module.url}?ref={ref}" }}\n'


def test_no_reader_fetches_or_moves_the_working_tree(daemon, repository):
    repository.commit({"main.tf": job("a") + GENERATED % "."})
    configure(daemon, repository)
    daemon.once()
    repository.commit({"more.tf": job("b")})
    before = contents(daemon.data)
    said = {line: daemon.command(*line.split(), "--stack", "s").stdout for line in READERS}
    assert contents(daemon.data) == before
    assert "1 to add, 0 to change, 0 to destroy" in said["plan"]
    assert "terraform_data.a" in said["state list"]


def test_a_plan_sees_the_daemons_absolute_paths_and_its_settled_time(daemon, repository):
    text = GENERATED % "${abspath(path.module)}" + job("a", trigger="${timestamp()}")
    repository.commit({"app/main.tf": text})
    stacks = [{"name": "s", "source": "r", "path": "app"}]
    daemon.configure(sources={"r": {"git": repository.url}}, stacks=stacks)
    daemon.once()
    repository.commit({"README": "unrelated"})
    before = contents(daemon.data)
    daemon.command("plan", "--stack", "s", "-detailed-exitcode")
    assert contents(daemon.data) == before


def test_a_preview_leaves_the_module_pins_alone(daemon, repository, tmp_path):
    module = Repository(tmp_path / "git" / "module")
    module.commit({"main.tf": job("old")})
    module.git("branch", "stable")
    module.commit({"main.tf": job("new")})
    repository.commit({"main.tf": calling(module, "stable")})
    configure(daemon, repository)
    daemon.once()
    before = contents(daemon.data)
    write_files(repository.path, {"main.tf": calling(module, "main")})
    done = daemon.command("plan", "--config", daemon.config, "--stack", "s", cwd=repository.path)
    assert "module.m.terraform_data.new will be created" in done.stdout
    assert contents(daemon.data) == before


def test_a_plan_before_the_first_run_sees_the_seed_and_leaves_no_trace(daemon, repository):
    repository.commit({"main.tf": job("a")})
    daemon.command("apply", "-auto-approve", cwd=repository.path)
    repository.commit({".terraform": None})
    configure(daemon, repository)
    for cwd in (daemon.folder, repository.path):
        flags = "--config", daemon.config, "--stack", "s", "-detailed-exitcode"
        daemon.command("plan", *flags, cwd=cwd)
    assert not daemon.data.exists()


def test_a_directory_in_place_gets_no_notes(daemon):
    folder = daemon.folder / "lab"
    write_files(folder, {"main.tf": job("a")})
    daemon.once(folder)
    write_files(folder, {"more.tf": job("b")})
    before = contents(daemon.data), contents(folder)
    assert "1 to add" in daemon.command("plan", "--stack", "lab").stdout
    assert (contents(daemon.data), contents(folder)) == before


def test_what_a_killed_daemon_left_is_read_and_not_tidied(daemon, repository):
    slow = job("b", create=gate("b"), more="depends_on = [terraform_data.a]")
    repository.commit({"main.tf": job("a") + slow})
    configure(daemon, repository)
    daemon.start().wait(lambda: daemon.lines("b.log"))
    daemon.kill()
    before = contents(daemon.data)
    assert "terraform_data.a" in daemon.command("state", "list", "--stack", "s").stdout
    assert contents(daemon.data) == before


@pytest.mark.parametrize(("layout", "age"), [("0001", "an older"), ("9999", "a newer")])
def test_a_database_of_another_version_is_refused_as_it_is(daemon, repository, layout, age):
    repository.commit({"main.tf": job("a")})
    configure(daemon, repository)
    daemon.once()
    with closing(sqlite3.connect(daemon.data / "reconciler.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [layout])
    before = contents(daemon.data)
    for command in (["plan"], ["taint", "terraform_data.a"]):
        done = daemon.command(*command, "--stack", "s", code=1)
        assert f"The database was written by {age} reconciler" in done.stderr
    assert contents(daemon.data) == before


def test_readers_write_no_row_of_the_replicas_database(cluster, repository):
    def rows():
        tables = cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        # A row's xmin changes even if it is written with the same values.
        return {
            name: sorted(cluster.sql(f"SELECT xmin::text, t::text FROM {name} t"))
            for (name,) in tables
        }

    repository.commit({"main.tf": OUT + job("a") + file("page")})
    configure(cluster, repository)
    replica = cluster.add("one")
    replica.command("plan", "--config", cluster.config, "--stack", "s")
    assert rows() == {}

    cluster.start(replica)
    replica.reaches("s", "synced")
    replica.stop()
    repository.commit({"more.tf": job("b")})
    before = rows(), contents(replica.data)
    assert "1 to add" in replica.command("plan", "--stack", "s").stdout
    assert json.loads(replica.command("state", "pull", "--stack", "s").stdout)["resources"]
    assert (rows(), contents(replica.data)) == before
