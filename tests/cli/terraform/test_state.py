import copy
import json

import pytest

WITH_TEARDOWN = """
resource "terraform_data" "a" {
  count = 2
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${count.index} >> torn-down"
  }
}
resource "terraform_data" "b" { depends_on = [terraform_data.a] }
"""
WITH_MODULES = """
resource "terraform_data" "one" {}
resource "terraform_data" "many" { count = 2 }
module "m" {
  source = "./m"
  count  = 2
}
"""


def listed(project, *arguments):
    return project.run("state", "list", *arguments).stdout.split()


def test_records_and_dependencies_follow_a_move_and_go_with_a_removal(project):
    project.apply(WITH_TEARDOWN)
    project.run("state", "mv", "terraform_data.a", "terraform_data.z")
    resources = {r["name"]: r for r in project.json("state", "pull")["resources"]}
    assert resources["b"]["instances"][0]["dependencies"] == ["terraform_data.z"]
    project.run("state", "rm", "terraform_data.z[0]")
    assert listed(project) == ["terraform_data.b", "terraform_data.z[1]"]
    project.apply('resource "terraform_data" "b" {}')
    assert (project.path / "torn-down").read_text() == "1\n"


@pytest.fixture
def modules(project):
    project.write('resource "terraform_data" "inner" {}', "m/main.tf")
    project.apply(WITH_MODULES)
    return project


def test_what_each_kind_of_address_moves(modules):
    def moved(*addresses):
        said = modules.run("state", "mv", "-dry-run", *addresses).stdout
        return [line.split()[-1] for line in said.splitlines()]

    before = listed(modules)
    assert moved("terraform_data.one", "terraform_data.many[2]") == ["terraform_data.many[2]"]
    assert moved("terraform_data.many[1]", "module.m[0]") == ["module.m[0].terraform_data.many"]
    assert moved("module.m[1]", "module.n") == ["module.n.terraform_data.inner"]
    assert moved("module.m", "module.n") == [f"module.n[{n}].terraform_data.inner" for n in (0, 1)]
    assert listed(modules) == before
    assert listed(modules, "module.m[1]") == ["module.m[1].terraform_data.inner"]


def test_a_bad_move_or_removal_changes_nothing(modules):
    before = modules.run("state", "pull").stdout
    for line, message in {
        "mv terraform_data.one terraform_data.many[0]": "is in use",
        "mv terraform_data.one terraform_data.many": "is in use",
        "mv terraform_data.one null_resource.one": "same resource type",
        "mv module.m terraform_data.x": "module's address",
        "rm terraform_data.one terraform_data.onne": 'Did you mean "terraform_data.one"?',
        "rm module.m.terraform_data.inner": "The state has no",
    }.items():
        assert message in modules.run("state", *line.split(), code=1).stderr
    assert modules.run("state", "pull").stdout == before


def test_taint_and_untaint(project):
    project.apply('resource "terraform_data" "a" { input = ["x"] }')
    project.run("taint", "terraform_data.a")
    assert "is tainted, so it must be replaced" in project.run("plan").stdout
    shown = project.run("state", "show", "terraform_data.a").stdout
    assert shown.startswith('# terraform_data.a: (tainted)\nresource "terraform_data" "a" {\n')
    assert '    input  = [\n        "x",\n    ]\n' in shown
    project.run("untaint", "terraform_data.a")
    project.run("plan", "-detailed-exitcode")
    assert "not tainted" in project.run("untaint", "terraform_data.a", code=1).stderr
    project.run("taint", "-allow-missing", "terraform_data.b")


def test_workspaces_keep_their_states_apart(project):
    project.apply('output "w" { value = terraform.workspace }')
    assert "workspace new" in project.run("workspace", "select", "blue", code=1).stderr
    project.run("workspace", "new", "blue")
    assert (project.path / ".terraform/environment").read_text() == "blue"
    assert project.run("workspace", "list").stdout == "  default\n* blue\n"
    assert "exists" in project.run("workspace", "new", "blue", code=1).stderr
    project.apply()
    assert project.run("output", "-raw", "w").stdout == "blue"
    default = {"TF_WORKSPACE": "default"}
    assert project.run("output", "-raw", "w", env=default).stdout == "default"
    assert "TF_WORKSPACE" in project.run("workspace", "select", "blue", env=default, code=1).stderr
    project.run("workspace", "select", "default")
    assert project.run("workspace", "show").stdout == "default\n"
    assert "Invalid workspace name" in project.run("workspace", "new", "../up", code=1).stderr


def test_init_moves_the_state_to_a_changed_backend(project):
    resource = 'resource "terraform_data" "a" {}\n'
    project.apply(resource)
    project.write(resource + 'terraform {\n  backend "local" {}\n}\n')
    project.run("init", "-migrate-state", "-backend-config=path=moved.tfstate")
    assert "terraform_data" in (project.path / "moved.tfstate").read_text()
    project.run("plan", "-detailed-exitcode")


def test_a_lock_is_not_released_without_approval(project):
    assert "--force" in project.run("force-unlock", "some-id", code=1).stderr


def test_a_push_takes_only_a_newer_state_of_the_same_lineage_unless_it_is_forced(project):
    def push(state, *flags, code=0):
        done = project.run("state", "push", *flags, "-", stdin=json.dumps(state), code=code)
        return done.stdout + done.stderr

    project.write(WITH_TEARDOWN)
    nothing = project.run("state", "pull")
    assert (nothing.stdout, nothing.stderr) == ("", "There is no state.\n")
    project.apply(WITH_TEARDOWN)
    whole = project.json("state", "pull")
    edited = copy.deepcopy(whole)
    edited["resources"][0]["instances"][0]["attributes"]["id"] = "another"
    assert "the same already" in push(whole)
    assert "is not newer" in push(edited, code=1)
    assert "is older" in push(edited | {"serial": 0}, code=1)
    assert "unrelated" in push(edited | {"lineage": "other", "serial": 9}, code=1)
    assert "is empty" in project.run("state", "push", "-force", "-", code=1).stderr
    assert project.json("state", "pull") == whole

    assert "forgot terraform_data.a[0]." in push(edited | {"lineage": "other"}, "-force")
    assert project.json("state", "pull") == edited | {
        "lineage": "other",
        "serial": whole["serial"] + 1,
    }
    project.apply('resource "terraform_data" "b" {}')
    assert (project.path / "torn-down").read_text() == "1\n"


def test_a_pushed_state_is_stored_encrypted_and_may_be_so_itself(project):
    project.env["TF_ENCRYPTION"] = """
    key_provider "pbkdf2" "k" {
      passphrase = "sixteen characters or more"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    """
    project.apply(WITH_TEARDOWN)
    stored = project.path / "terraform.tfstate"
    project.write(stored.read_text(), "encrypted")
    project.write(project.run("state", "pull").stdout, "clear")
    for name in ("encrypted", "clear"):
        project.run("state", "rm", "terraform_data.b")
        project.run("state", "push", "-force", name)
        assert "terraform_data.b" in listed(project) and "terraform_data" not in stored.read_text()
