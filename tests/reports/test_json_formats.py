"""Both programs plan from one state, and must print the same JSON."""

import json
import subprocess

import pytest

from tests.rigs.command import Project, environment
from tests.rigs.programs import require

ROOT = """
variable "step" {
  type        = number
  description = "Which step"
  validation {
    condition     = var.step > 0
    error_message = "Count from one."
  }
}
variable "secret" {
  default   = "hunter2"
  sensitive = true
}
resource "terraform_data" "edited" {
  input = { list = [1, var.step], set = toset(["a"]), key = var.secret, none = null }
  lifecycle {
    postcondition {
      condition     = self.id != ""
      error_message = "No id."
    }
  }
}
resource "terraform_data" "replaced" {
  count            = 3 - var.step
  triggers_replace = { step = var.step }
  provisioner "local-exec" { command = "true" }
}
module "m" {
  source     = "./m"
  for_each   = toset(["x", "y z"])
  given      = [terraform_data.replaced[0].id, terraform_data.edited.input["list"]]
  depends_on = [terraform_data.edited]
}
check "first" {
  assert {
    condition     = var.step == 1
    error_message = "Not the first."
  }
}
output "unknown" { value = terraform_data.replaced[0].id }
output "partly" { value = { a = 1.5, b = module.m["x"].back } }
output "known" {
  value       = tolist([var.step])
  description = "A list"
}
output "secret" {
  value     = var.secret
  sensitive = true
}
"""
CHILD = """
variable "given" {}
resource "terraform_data" "inner" { input = var.given }
output "back" { value = var.given }
"""
UNUSED = """
module "unused" {
  source = "./unused"
  count  = 0
}
module "outer" { source = "./outer" }
"""
CHECKED = """
variable "never" {
  default   = { never = 1 }
  ephemeral = true
  validation {
    condition     = var.never["never"] > 0
    error_message = "Too small."
  }
}
resource "terraform_data" "a" { input = var.again.key["key"] }
variable "again" { default = { key = { key = 1 } } }
"""
MOVE = """
resource "terraform_data" "new" {}
moved {
  from = terraform_data.old
  to   = terraform_data.new
}
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    program = require("tofu")
    project = Project(tmp_path_factory.mktemp("formats"))

    def tofu(*arguments):
        return subprocess.check_output([program, *arguments], cwd=project.path, env=environment())

    project.write(ROOT)
    project.write(CHILD, "m/main.tf")
    project.write(UNUSED, "unused.tf")
    project.write('module "inner" { source = "./inner" }', "outer/main.tf")
    project.write('resource "terraform_data" "a" {}', "outer/inner/main.tf")
    project.write(CHECKED, "unused/main.tf")
    project.write('resource "terraform_data" "old" {}', "more.tf")
    project.write("step = 1", "terraform.tfvars")
    tofu("init")
    tofu("apply", "-auto-approve")
    project.write(MOVE, "more.tf")
    project.write("step = 2", "terraform.tfvars")
    return project, tofu


def test_the_state(both):
    project, tofu = both
    assert project.json("show", "-json")["values"] == json.loads(tofu("show", "-json"))["values"]
    assert project.json("output", "-json") == json.loads(tofu("output", "-json"))


def test_the_plan(both):
    project, tofu = both
    project.run("plan", "-out=ours")
    tofu("plan", "-out=theirs")
    ours, theirs = (
        project.json("show", "-json", "ours"),
        json.loads(tofu("show", "-json", "theirs")),
    )
    for plan in (ours, theirs):
        plan["prior_state"] = plan["prior_state"]["values"]["root_module"]
        plan["relevant_attributes"] = sorted(set(map(json.dumps, plan["relevant_attributes"])))
    for field in theirs.keys() - {"terraform_version", "timestamp"}:
        assert ours[field] == theirs[field], field


def test_a_destroy_plan_lists_its_checks_as_undecided(both):
    project, tofu = both
    project.run("plan", "-destroy", "-out=ours")
    tofu("plan", "-destroy", "-out=theirs")
    ours, theirs = (
        {check["address"]["to_display"]: check["status"] for check in plan["checks"]}
        for plan in (
            project.json("show", "-json", "ours"),
            json.loads(tofu("show", "-json", "theirs")),
        )
    )
    assert ours == theirs
