"""`-exclude` leaves out what OpenTofu leaves out."""

import json
import subprocess

import pytest

from reconciler.engine.plan import PlanMode
from reconciler.language.address_parsing import parse_target
from tests.rigs.command import Project, environment
from tests.rigs.engine import Lab, actions
from tests.rigs.programs import require

KEPT = """
resource "terraform_data" "base" { input = STEP }
resource "terraform_data" "many" {
  count = 2
  input = [STEP, terraform_data.base.id]
}
resource "terraform_data" "top" { input = [STEP, terraform_data.many[1].id] }
resource "terraform_data" "alone" { input = STEP }
module "m" {
  source = "./m"
  count  = 2
  step   = STEP
}
output "top" { value = terraform_data.top.input }
output "alone" { value = terraform_data.alone.input }
"""
REMOVED = """
resource "terraform_data" "old_base" {}
resource "terraform_data" "old_top" { input = terraform_data.old_base.id }
"""


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("excludes"))
    lab.write(
        'variable "step" {}\nresource "terraform_data" "in" { input = var.step }', "m/main.tf"
    )
    lab.apply(KEPT.replace("STEP", "1") + REMOVED)
    lab.write(KEPT.replace("STEP", "2"))
    tofu(lab, "init")
    yield lab
    lab.close()


def tofu(lab, *arguments):
    return subprocess.check_output([require("tofu"), *arguments], cwd=lab.path, env=environment())


@pytest.mark.parametrize("mode", [PlanMode.NORMAL, PlanMode.DESTROY])
@pytest.mark.parametrize(
    "address",
    [
        *(f"terraform_data.{name}" for name in ("many", "many[0]", "old_base", "old_top")),
        "module.m[1]",
    ],
)
def test_the_same_objects_change_as_in_opentofu(edited, address, mode):
    tofu(edited, "plan", f"-exclude={address}", f"-destroy={mode is PlanMode.DESTROY}", "-out=p")
    listed = json.loads(tofu(edited, "show", "-json", "p"))["resource_changes"]
    theirs = {each["address"]: each["change"]["actions"][0] for each in listed}
    if address.endswith("old_top") and mode is PlanMode.NORMAL:
        # OpenTofu deletes this although an object that stays depends on it.
        assert theirs.pop("terraform_data.old_base") == "delete"
    assert actions(edited.plan(excludes=(parse_target(address),), mode=mode)) == theirs


def test_what_was_excluded_is_all_that_the_next_plan_has(tmp_path):
    project = Project(tmp_path)
    project.write('variable "step" {}', "m/main.tf")
    project.apply(KEPT.replace("STEP", "1"))
    project.write("\ufeff# Not yet.\r\n\r\n  terraform_data.many[0] \r\n", "skip")
    project.apply(KEPT.replace("STEP", "2"), "-exclude-file=skip")
    outputs = project.json("output", "-json")
    assert (outputs["alone"]["value"], outputs["top"]["value"][0]) == (2, 1)
    assert "2 to change" in project.run("plan").stdout

    project.write("# Nothing.\n", "none")
    assert "Nothing is targeted" in project.run("destroy", "-target-file=none", code=1).stderr
    project.write("terraform_data.top\ntop\n", "bad")
    assert "bad line 2" in project.run("plan", "-target-file=bad", code=1).stderr
    assert "not both" in project.run("plan", "-target=a.b", "-exclude-file=skip", code=1).stderr
