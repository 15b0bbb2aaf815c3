"""The `import` command, and `plan -generate-config-out`."""

import pytest

from tests.rigs.plugins import LAB, Site, install_lab, requiring

HEAD = requiring(LAB) + 'provider "lab" { store = ".." }\n'
ODD_THING = r"""
resource "lab_thing" "odd" {
  name      = "odd"
  size      = 0
  anything  = { "a key" = ["$${x} \"%%{y}\"\n", 1.5], for = true }
  single_of = { value = "" }
  map_of    = { "k.1" = { value = "v" } }
  list_block { value = "one" }
  list_block { value = "two" }
}
"""


def test_instances_are_imported_one_by_one_into_blocks_that_are_still_empty(project):
    text = """
    resource "local_file" "unfinished" {}
    resource "terraform_data" "a" { for_each = toset(["x", "y"]) }
    module "m" { source = "./m" }
    output "last" { value = terraform_data.a["y"].id }
    """
    project.write(text)
    project.write('resource "terraform_data" "inner" {}', "m/main.tf")
    for address in (
        'terraform_data.a["x"]',
        'terraform_data.a["y"]',
        "module.m.terraform_data.inner",
    ):
        assert "Import complete" in project.run("import", address, address[-3:]).stdout
    for address, why in {
        'terraform_data.a["x"]': "already has",
        'terraform_data.a["z"]': "has no instance",
        "module.m[0].terraform_data.inner": "has no instance",
        "terraform_data.aa": 'Did you mean "terraform_data.a"',
    }.items():
        assert why in project.run("import", address, "1", code=1).stderr
    assert "0 added" in project.apply(text.replace('resource "local_file"', "#")).stdout
    assert project.run("output", "-raw", "last").stdout == 'y"]'


@pytest.fixture
def site(tmp_path):
    """The provider has an object that the state has forgotten, and an import block names it."""
    made = Site(tmp_path, HEAD + ODD_THING)
    install_lab(tmp_path / "mirror")
    made.mirrors(tmp_path / "mirror")
    made.reconciler("apply", "-auto-approve")
    made.reconciler("state", "rm", "lab_thing.odd")
    made.write(HEAD + 'import {\nto = lab_thing.odd\nid = "odd"\n}\n')
    return made


def test_a_generated_file_plans_to_no_changes_in_both_programs(site):
    unchanged = "1 to import, 0 to add, 0 to change, 0 to destroy"
    assert unchanged in site.reconciler("plan", "-generate-config-out=../elsewhere.txt")
    assert unchanged in site.reconciler("plan", "-generate-config-out=new.tf")
    assert "exists already" in site.reconciler("plan", "-generate-config-out=new.tf", status=1)
    site.tofu("init")
    site.tofu("fmt", "-check", "-diff", "new.tf")
    assert unchanged in site.tofu("plan", "-no-color")
