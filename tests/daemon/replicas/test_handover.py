"""Stacks that change hands while their owner is well."""

import json
import shutil

from tests.rigs.front import authority  # noqa: F401
from tests.rigs.git import write_files
from tests.rigs.gitlab_state import gitlab  # noqa: F401

SLOW = """
resource "terraform_data" "slow" {
  provisioner "local-exec" {
    command = "echo $REPLICA >>$OUT/book; until [ -e $OUT/go ]; do sleep 0.1; done"
  }
}
"""
SEED = {
    "version": 4,
    "serial": 7,
    "lineage": "seeded",
    "outputs": {"old": {"value": "x", "type": "string"}},
    "resources": [],
}


def test_a_stack_moves_only_between_runs_and_its_state_can_leave_the_database(cluster, postgres):
    folder = cluster.folder / "infra"
    write_files(folder, {"x/main.tf": SLOW, "y/main.tf": SLOW})
    write_files(folder, {"x/terraform.tfstate": json.dumps(SEED)})
    stacks = [{"name": "{dir}", "source": "infra", "discover": "*"}]
    cluster.configure(sources={"infra": {"directory": str(folder)}}, stacks=stacks)
    [first] = cluster.start("a")
    cluster.wait(lambda: len(cluster.lines("book")) == 2)
    [second] = cluster.start("b")
    cluster.wait(lambda: cluster.sql("SELECT 1 FROM owners WHERE wanted_by <> 0"))
    # A reader takes no running apply for an interrupted one.
    second.command("plan", "--stack", "y")
    assert (first.owned(), second.owned()) == ({"x": "applying", "y": "applying"}, {})
    (cluster.out / "go").touch()
    both = [first, second]
    owner = cluster.settles(both, 2)["x"]
    assert cluster.lines("book") == ["a", "a"]

    def with_backend(block):
        write_files(folder, {"x/backend.tf": f"terraform {{\n{block}\n}}"})

    with_backend('backend "local" { path = "mine.tfstate" }')
    owner.reaches("x", "failed")
    assert "cannot share a state" in owner.api("stacks/x")["summary"]["reason"]
    with_backend(f'backend "pg" {{ conn_str = "{postgres.new_database()}" }}')
    owner.reaches("x", "stalled")
    owner.command("init", "--migrate-state", "--stack", "x")
    cluster.settles(both, 2)
    cluster.sql("DELETE FROM states WHERE stack = 'x'")
    for replica in both:
        pulled = json.loads(replica.command("state", "pull", "--stack", "x").stdout)
        assert (pulled["lineage"], len(pulled["resources"])) == ("seeded", 1)
    assert cluster.lines("book") == ["a", "a"]


def test_records_that_the_backend_has_no_place_for_follow_the_stack(cluster, gitlab):  # noqa: F811
    folder, block = cluster.folder / "infra", gitlab.settings | {"skip_cert_verification": True}
    backend = json.dumps({"terraform": {"backend": {"http": block}}})
    command = {"when": "destroy", "command": "echo $REPLICA >>$OUT/book"}
    resource = {"terraform_data": {"one": {"provisioner": {"local-exec": command}}}}
    write_files(
        folder, {"backend.tf.json": backend, "one.tf.json": json.dumps({"resource": resource})}
    )
    write_files(folder, {"other.tf": 'resource "terraform_data" "other" {}'})
    source = {"directory": str(folder), "settle": "0s"}
    cluster.configure(sources={"infra": source}, stacks=[{"name": "x", "source": "infra"}])
    [first] = cluster.start("a")
    first.reaches("x", "synced")
    assert "The records are not kept with the state" in first.log
    first.perish()
    (folder / "one.tf.json").unlink()
    shutil.rmtree(folder / ".terraform", ignore_errors=True)
    cluster.start("b")
    assert cluster.wait(lambda: cluster.lines("book")) == ["b"]
