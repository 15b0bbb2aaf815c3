"""Sequences of commits, outside changes and commands, in which nothing may go unasked."""

import json
import time

import pytest

from tests.rigs.git import write_files
from tests.rigs.stacks import OUT, file, job

KEPT = OUT + 'resource "terraform_data" "kept" {}\n'
PROTECTED = "lifecycle { prevent_destroy = true }"


def allow(*globs):
    return "Retire\n\n" + "\n".join(f"Reconciler-Allow-Destroy: {glob}" for glob in globs)


def notes(result):
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    return [line["detail"] for line in lines if line["event"] == "note"]


@pytest.fixture
def environments(daemon, repository):
    """Two stacks with a protected object at the same address, whose blocks are then deleted."""
    stacks = [{"name": "{dir}", "source": "infra", "discover": "*"}]
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=stacks)
    for name in ("dev", "live"):
        teardown = f"echo {name} >> $OUT/gone"
        repository.commit({f"{name}/main.tf": KEPT + job("db", destroy=teardown, more=PROTECTED)})
    daemon.once()


@pytest.mark.usefixtures("environments")
def test_a_trailer_releases_only_the_stacks_that_it_names(daemon, repository):
    repository.commit({"dev/main.tf": KEPT, "live/main.tf": KEPT})
    assert "Reconciler-Allow-Destroy: live:terraform_data.db" in daemon.once(code=2).stderr
    repository.commit(message=allow("terraform_data.db", "de?:terraform_data.*", "live:typo.db"))
    bare, unused = sorted(notes(daemon.once(code=2)), reverse=True)
    assert "`terraform_data.db`" in bare and "names no stack" in bare
    assert "`live:typo.db` by Test Author" in unused and "released nothing" in unused
    assert daemon.lines("gone") == ["dev"]
    daemon.start()
    [run] = [run for run in daemon.api("runs?stack=dev") if run["released_by"]]
    assert run["causes"] == {"commit": 1} and "de?:terraform_data.*" in run["released_by"][0]
    assert daemon.api(f"runs/{run['id']}")["plan"]["changes"][0]["cause"] == "commit"


@pytest.mark.usefixtures("environments")
def test_a_trailer_binds_at_its_own_commit_even_if_the_daemon_comes_later(daemon, repository):
    repository.commit({"dev/main.tf": KEPT}, allow("*:*"))
    repository.commit({"live/main.tf": KEPT, "dev/more.tf": file("more")})
    daemon.once(code=2)
    assert daemon.lines("gone") == ["dev"] and daemon.lines("more") == ["one"]


@pytest.mark.usefixtures("environments")
@pytest.mark.parametrize("is_seen", [True, False])
def test_no_rewriting_of_the_history_revives_a_trailer(daemon, repository, is_seen):
    before = repository.git("rev-parse", "HEAD")
    spent = repository.commit({"dev/main.tf": KEPT}, allow("*:terraform_data.db"))
    daemon.once()
    repository.git("reset", "--hard", before)
    repository.commit({"dev/main.tf": KEPT, "live/main.tf": KEPT})
    if is_seen:
        daemon.once(code=2)
    repository.git("cherry-pick", "--keep-redundant-commits", spent)
    daemon.once(code=2)
    assert daemon.lines("gone") == ["dev"]


def tenants(more=""):
    return f"""{KEPT}
data "local_file" "names" {{ filename = "${{var.out}}/names" }}
resource "terraform_data" "tenant" {{
  for_each = setsubtract(jsondecode(data.local_file.names.content), [{more}])
  provisioner "local-exec" {{
    when    = destroy
    command = "test ! -e $OUT/broken && echo ${{each.key}} >> $OUT/gone"
  }}
}}
"""


def test_a_hold_outlasts_its_cause_and_a_release_outlasts_a_failure(daemon, repository):
    def once(code):
        return daemon.once(repository.url, "--name", "app", code=code).stderr

    write_files(daemon.out, {"names": '["a", "b"]'})
    repository.commit({"main.tf": tenants()})
    once(0)
    write_files(daemon.out, {"names": '["a"]'})
    assert "(cause: data)" in once(2)
    write_files(daemon.out, {"names": '["a", "b"]', "broken": ""})
    repository.commit({"main.tf": tenants('"b"')})
    assert "These were held before" in once(2)
    repository.commit(message=allow("terraform_data.tenant"))
    once(1)
    write_files(daemon.out, {"broken": None})
    repository.commit({"README": "Mended"})
    once(0)
    write_files(daemon.out, {"names": "[]"})
    once(2)
    assert daemon.lines("gone") == ["b"]


def test_causes_and_spent_trailers_outlive_the_data_directory(daemon, repository):
    backend = f'terraform {{\n backend "local" {{ path = "{daemon.out}/state" }}\n}}\n'
    write_files(daemon.out, {"names": '["a", "b", "c"]'})
    repository.commit({"main.tf": tenants(), "backend.tf": backend})
    daemon.once(repository.url)
    repository.commit({"main.tf": tenants('"c"')}, allow("*"))
    write_files(daemon.folder, {"data": None})
    daemon.once(repository.url)
    write_files(daemon.folder, {"data": None, "out/names": "[]"})
    daemon.once(repository.url, code=2)
    assert daemon.lines("gone") == ["c"]


@pytest.mark.parametrize("is_fixed_first", [True, False])
def test_a_sync_during_a_hold_does_not_stay_armed(daemon, repository, is_fixed_first):
    stack = {"name": "app", "source": "infra", "drift": {"heal": False}}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[stack])
    first = repository.commit({"main.tf": KEPT + file("page"), "db.tf": job("db", more=PROTECTED)})
    daemon.start().reaches("app", "synced", first)
    daemon.reaches("app", "held", repository.commit({"db.tf": None}))
    if is_fixed_first:
        write_files(daemon.out, {"page": "by hand"})
    daemon.command("sync", "app")
    daemon.wait(lambda: daemon.metric("runs_total", stack="app", trigger="sync"))
    if not is_fixed_first:
        write_files(daemon.out, {"page": "by hand"})
        daemon.checks("app")
        daemon.command("approve", "app", daemon.api("stacks/app")["summary"]["plan_id"])
    else:
        repository.commit(message=allow("app:*"))
    daemon.reaches("app", "drifted")
    assert daemon.lines("page") == ["by hand"] and daemon.lines("db.log")[-1] == "destroyed"


def test_a_delete_in_a_directory_waits_until_its_files_are_still(daemon, tmp_path):
    folder = tmp_path / "infra"
    source = {"directory": str(folder), "settle": "1h"}
    daemon.configure(sources={"infra": source}, stacks=[{"name": "app", "source": "infra"}])
    write_files(folder, {"main.tf": KEPT, "web.tf": job("web")})
    daemon.start().reaches("app", "synced")
    write_files(folder, {"web.tf": None})
    daemon.reaches("app", "waiting")
    write_files(folder, {"web.tf": job("web", trigger="2")})
    daemon.wait(lambda: daemon.lines("web.log") == ["created", "destroyed", "created"])
    daemon.stop()

    source["settle"] = "3s"
    daemon.configure(sources={"infra": source}, stacks=[{"name": "app", "source": "infra"}])
    deleted = time.time()
    write_files(folder, {"web.tf": None})
    daemon.once()
    assert daemon.lines("web.log")[3:] == ["destroyed"]
    assert (daemon.out / "web.log").stat().st_mtime >= deleted + 2.9


def test_an_object_that_has_vanished_is_named_when_it_leaves_the_state(daemon, repository):
    repository.commit({"main.tf": KEPT, "page.tf": file("page")})
    daemon.once(repository.url)
    write_files(daemon.out, {"page": None})
    repository.commit({"page.tf": None})
    assert notes(daemon.once(repository.url)) == [
        "local_file.page is gone already, and leaves the state."
    ]


@pytest.mark.parametrize("change", ["account", "configuration", "nothing"])
def test_one_missing_object_is_held_only_under_another_account_or_configuration(
    daemon,
    repository,
    aws,
    change,
):
    def use_account(number):
        role = f"arn:aws:iam::{number}:role/deploy"
        keys = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
        daemon.env |= {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    daemon.env |= aws.plugin_environment
    use_account(123456789012)
    repository.commit({"main.tf": 'resource "aws_vpc" "main" { cidr_block = "10.9.0.0/16" }'})
    daemon.once(repository.url)
    use_account(210987654321 if change == "account" else 123456789012)
    if change == "configuration":
        repository.commit({"provider.tf": 'provider "aws" { max_retries = 3 }'})
    if change != "account":
        ec2, block = aws.client("ec2"), [{"Name": "cidr", "Values": ["10.9.0.0/16"]}]
        ec2.delete_vpc(VpcId=ec2.describe_vpcs(Filters=block)["Vpcs"][0]["VpcId"])
    said = daemon.once(repository.url, code=0 if change == "nothing" else 2).stderr
    assert ("is not that of the last apply" in said) == (change != "nothing")
