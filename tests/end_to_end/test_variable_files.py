"""One folder that is run once for each of its variable files."""

import pytest

from tests.rigs.git import write_files

WEB = """
variable "size" {}
resource "terraform_data" "server" {
  input = var.size
  provisioner "local-exec" {
    command = "echo created ${self.input} >> $OUT/servers.log"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroyed ${self.input} >> $OUT/servers.log"
  }
}
output "size" { value = var.size }
"""
FILES = {
    "web/main.tf": WEB,
    "web/envs/qa.tfvars": 'size = "small"',
    "web/envs/live.tfvars": 'size = "large"',
}
ENTRY = {
    "name": "web-{file}",
    "source": "infra",
    "path": "web",
    "discover_var_files": "envs/*.tfvars",
    "workspace": "{file}",
    "labels": {"env": "{file}"},
}
CREATED = ["created large", "created small"]


def statuses(daemon):
    return {one["name"]: one["status"] for one in daemon.api("stacks")}


def summary(daemon, name):
    return daemon.api(f"stacks/{name}")["summary"]


@pytest.mark.parametrize("kind", ["git", "directory", "backend path"])
def test_a_variable_file_is_renamed_and_deleted_as_a_folder_is(daemon, repository, tmp_path, kind):
    entry, files = dict(ENTRY), dict(FILES)
    if kind == "git":
        source, change = {"git": repository.url}, repository.commit
    else:
        source = {"directory": str(tmp_path / "infra"), "settle": "0s"}

        def change(files):
            write_files(tmp_path / "infra", files)

    if kind == "backend path":
        entry |= {"workspace": "default", "backend_config": {"path": "{file}.tfstate"}}
        files["web/backend.tf"] = 'terraform {\n  backend "local" {}\n}\n'
    change(files)
    daemon.configure(sources={"infra": source}, stacks=[entry])
    daemon.start(drift="0").wait(lambda: list(statuses(daemon).values()) == ["synced"] * 2)
    assert summary(daemon, "web-qa")["labels"] == {"env": "qa"}
    assert "env=live" in daemon.command("status").stdout

    change({"web/envs/qa.tfvars": None, "web/envs/test.tfvars": 'size = "small"'})
    daemon.wait(lambda: "web-test" in statuses(daemon))
    for name in ("web-qa", "web-test"):
        daemon.wait(lambda name=name: "rename web-qa web-test" in summary(daemon, name)["reason"])
    daemon.command("rename", "web-qa", "web-test")
    daemon.wait(lambda: statuses(daemon) == {"web-live": "synced", "web-test": "synced"})

    change({"web/envs/test.tfvars": None})
    daemon.reaches("web-test", "held")
    held = summary(daemon, "web-test")
    assert "variable file is gone" in held["reason"]
    assert sorted(daemon.lines("servers.log")) == CREATED
    daemon.command("approve", "web-test", held["plan_id"])
    daemon.wait(lambda: statuses(daemon) == {"web-live": "synced"})
    assert daemon.lines("servers.log")[2:] == ["destroyed small"]


def test_an_excluded_stack_is_orphaned_and_its_neighbour_can_be_read(daemon, repository):
    reader = """
data "terraform_remote_state" "web" {
  backend = "local"
  config  = { path = "../web/terraform.tfstate.d/${var.of}/terraform.tfstate" }
}
variable "of" {}
output "size" { value = data.terraform_remote_state.web.outputs.size }
"""
    repository.commit(FILES | {"dns/main.tf": reader})
    sources = {"infra": {"git": repository.url}}
    dns = {
        "name": "dns-{file}",
        "source": "infra",
        "path": "dns",
        "discover_var_files": "../web/envs/*.tfvars",
        "variables": {"of": "{file}"},
        "depends_on": ["web-{file}"],
    }
    daemon.configure(sources=sources, stacks=[ENTRY, dns])
    daemon.start(drift="0").wait(lambda: list(statuses(daemon).values()) == ["synced"] * 4)
    sizes = [daemon.api(f"stacks/dns-{env}")["outputs"][0]["value"] for env in ("qa", "live")]
    assert sizes == ['"small"', '"large"']

    daemon.configure(sources=sources, stacks=[ENTRY | {"exclude": ["web/envs/qa.tfvars"]}])
    daemon.reaches("web-qa", "orphaned")
    repository.commit({"web/envs/qa.tfvars": None}, "Tidy\n\nReconciler-Allow-Destroy: *:*")
    daemon.wait(lambda: summary(daemon, "web-live")["revision"]["subject"] == "Tidy")
    assert statuses(daemon)["web-qa"] == "orphaned"
    assert sorted(daemon.lines("servers.log")) == CREATED


def test_a_folder_that_takes_its_variable_files_with_it_is_torn_down(daemon, repository):
    repository.commit(FILES)
    entry = {"name": "web", "source": "infra", "path": "web", "var_files": ["envs/qa.tfvars"]}
    daemon.configure(sources={"infra": {"git": repository.url}}, stacks=[entry])
    daemon.once()
    repository.commit({"web": None, "README.md": ""}, "Go\n\nReconciler-Allow-Destroy: web:*")
    daemon.once()
    assert daemon.lines("servers.log") == ["created small", "destroyed small"]
