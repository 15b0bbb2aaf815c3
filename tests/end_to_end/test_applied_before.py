"""A git stack without a state, whose objects someone may have created already."""

import shlex
import shutil
import subprocess

import pytest

from tests.rigs.git import write_files
from tests.rigs.stacks import job

LONG_AGO = "2021-06-01T08:00:00Z"
HELD = "This stack may have been applied before."
IGNORED = {".gitignore": "*.tfstate*\n.terraform\n"}


def summary(daemon, name):
    return daemon.api(f"stacks/{name}")["summary"]


def test_an_old_folder_is_held_until_someone_answers_and_never_again(daemon, repository):
    fails_once = job("server", create="test -e $OUT/ready")
    with repository.dated(LONG_AGO):
        repository.commit({"main.tf": fails_once})
    assert HELD in daemon.once(repository.url, code=2).stderr

    trailer = "Go\n\nReconciler-Allow-Destroy: infra:*"
    repository.git("switch", "--quiet", "--orphan", "rewritten")
    repository.commit({"main.tf": fails_once}, trailer)
    repository.git("branch", "--force", "main")
    shutil.rmtree(daemon.data / "sources")
    daemon.start(repository.url, drift="0").reaches("infra", "held", repository.commit())
    daemon.command("resume", "infra", "--accept")
    daemon.wait(lambda: daemon.metric("runs_total", stack="infra", trigger="resume"))
    held = summary(daemon, "infra")
    assert (held["status"], held["managed_resources"]) == ("held", 0)

    daemon.command("approve", "infra", held["plan_id"])
    daemon.reaches("infra", "failed")
    daemon.stop()
    write_files(daemon.out, {"ready": ""})
    repository.commit({"more.tf": job("other")})
    daemon.once(repository.url)


def test_new_is_remembered_even_if_no_state_came_of_it(daemon, repository):
    with repository.dated(LONG_AGO):
        repository.commit({"main.tf": job("server") + 'variable "missing" {}\n'})
    daemon.once(repository.url, "--new", code=1)
    repository.commit({"main.tf": job("server")})
    daemon.once(repository.url)
    assert daemon.lines("server.log") == ["created"]


def test_only_old_folders_with_a_local_state_and_something_to_create_are_held(
    daemon,
    repository,
    database,
):
    remote = f'terraform {{\n  backend "pg" {{ conn_str = "{database}" }}\n}}\n'
    with repository.dated(LONG_AGO):
        repository.commit({"old/main.tf": job("old"), "remote/main.tf": remote + job("remote")})
        repository.commit({"idle/main.tf": 'output "a" { value = 1 }\n'})
    repository.commit({"fresh/main.tf": job("fresh")})
    stack = {"name": "{dir}", "source": "infra", "discover": "*"}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    daemon.once(code=2)
    with repository.dated(LONG_AGO):
        repository.commit({"later/main.tf": job("later")})
    daemon.start().reaches("later", "synced")
    held = [one["name"] for one in daemon.api("stacks") if one["status"] != "synced"]
    assert held == ["old"]


@pytest.mark.parametrize(
    ("workspace", "backend"),
    [
        ("default", ""),
        ("blue", ""),
        ("default", 'terraform {\n  backend "local" { path = "kept here/live.tfstate" }\n}\n'),
    ],
)
def test_the_steps_in_the_message_bring_the_state_of_a_clone(
    daemon, repository, workspace, backend
):
    repository.commit(IGNORED | {"live/main.tf": backend + job("server")})
    folder = repository.path / "live"
    if workspace != "default":
        daemon.command("workspace", "new", workspace, cwd=folder)
    daemon.command("apply", "-auto-approve", cwd=folder)
    stack = {"name": "live", "source": "infra", "path": "live", "workspace": workspace}
    daemon.configure(sources={"infra": {"git": str(repository.path)}}, stacks=[stack])
    daemon.start(drift="0").reaches("live", "held")

    lines = summary(daemon, "live")["reason"].splitlines()
    *copies, sync = [shlex.split(line) for line in lines if line.startswith("  ")]
    for copy in copies:
        subprocess.run(copy, check=True)
    repository.commit({"live/main.tf": backend + job("other")})
    daemon.command(*sync[1:])
    daemon.wait(lambda: daemon.lines("other.log") and summary(daemon, "live")["status"] == "synced")
    assert daemon.lines("server.log") == ["created", "destroyed"]


@pytest.mark.parametrize("route", ["backend", "commit"])
def test_a_commit_can_bring_the_state(daemon, repository, database, route):
    repository.commit(IGNORED | {"main.tf": job("server")})
    daemon.command("apply", "-auto-approve", cwd=repository.path)
    assert "git does not bring" in daemon.once(repository.url, code=2).stderr
    if route == "backend":
        block = f'terraform {{\n  backend "pg" {{ conn_str = "{database}" }}\n}}\n'
        write_files(repository.path, {"backend.tf": block})
        daemon.command("init", "--migrate-state", cwd=repository.path)
    else:
        repository.git("add", "--force", "terraform.tfstate")
    repository.commit()
    daemon.once(repository.url)
    assert daemon.lines("server.log") == ["created"]


def test_taking_the_state_file_away_is_no_answer(daemon, repository):
    repository.commit(IGNORED | {"main.tf": job("server")})
    daemon.command("apply", "-auto-approve", cwd=repository.path)
    daemon.once(repository.url, code=2)
    (repository.path / "terraform.tfstate").unlink()
    assert HELD in daemon.once(repository.url, code=2).stderr
