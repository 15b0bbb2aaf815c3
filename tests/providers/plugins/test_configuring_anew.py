"""A warm plugin is reused only while all that it was configured from is unchanged."""

import pytest
from msgspec import structs

from reconciler.language.values import Object
from reconciler.providers.named_files import stamp_named_files
from tests.rigs.engine import Lab
from tests.rigs.plugins import LAB, install_lab, requiring

STACK = """
variable "cluster" { default = "one" }
variable "size" { default = 1 }
variable "other" { default = 1 }
resource "terraform_data" "cluster" { triggers_replace = var.cluster }
resource "terraform_data" "other" { input = var.other }
locals { store = terraform_data.cluster.triggers_replace == "" ? "" : ".." }
provider "lab" {
  store      = local.store
  token_file = "token"
}
data "lab_process" "planning" {}
resource "lab_thing" "a" {
  name = "a"
  size = var.size
}
"""


@pytest.fixture
def lab(site):
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    lab = Lab(site.directory)
    lab.engine.stack = structs.replace(lab.stack, environment=site.environment)
    lab.write("first", "token")
    lab.apply(requiring(LAB) + STACK)
    yield lab
    lab.close()


def planning_process(lab):
    return lab.plan().data[0].after["pid"]


def test_a_plugin_stays_warm_while_nothing_that_it_depends_on_changes(lab):
    before = planning_process(lab)
    lab.write("other = 2", "terraform.tfvars")
    lab.apply()
    assert planning_process(lab) == before


def test_a_named_file_that_changes_between_runs_is_read_again(lab):
    before = planning_process(lab)
    lab.write("again", "token")
    assert planning_process(lab) != before


@pytest.mark.parametrize("also", ["", "size = 2"], ids=["idle in the apply", "used in the apply"])
def test_a_change_upstream_ends_reuse_although_the_arguments_are_equal(lab, also):
    before = planning_process(lab)
    lab.write(f'cluster = "two"\n{also}', "terraform.tfvars")
    lab.apply()
    after = planning_process(lab)
    assert after != before
    assert planning_process(lab) == after


@pytest.mark.parametrize(
    ("config", "environment", "file"),
    [
        ({"nested": Object(path="~/ca.txt")}, {}, "home/ca.txt"),
        ({"cert_path": "certs"}, {}, "certs/ca.pem"),
        ({}, {"KUBE_CONFIG_PATHS": "absent:second"}, "second"),
        ({}, {}, "home/.kube/config"),
    ],
)
def test_files_are_found_in_the_block_the_environment_and_the_usual_places(
    tmp_path, config, environment, file
):
    def stamps():
        variables = {"HOME": str(tmp_path / "home"), "TF_LOG_PATH": "log", **environment}
        return stamp_named_files("kubernetes", Object(config, odd="a\0b"), variables, tmp_path)

    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    missing = stamps()
    (tmp_path / file).write_text("one")
    written = stamps()
    (tmp_path / "log").write_text("a line")
    assert missing != written == stamps()
    (tmp_path / file).write_text("another")
    assert stamps() != written
