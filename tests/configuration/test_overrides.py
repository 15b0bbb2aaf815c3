import pytest

from tests.rigs.module_folder import constants

BASE = """
terraform {
  required_version = "< 0.1"
  required_providers {
    a = { source = "x/a" }
    b = { source = "x/b" }
  }
  backend "s3" {}
}
variable "v" { default = "1" }
locals {
  kept    = 1
  changed = 1
}
resource "a_b" "c" {
  kept    = 1
  changed = 1
  depends_on = [a_b.d]
  disk { size = 1 }
  dynamic "rule" {}
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [kept]
  }
  provisioner "one" {}
}
"""
OVERRIDE = """
terraform {
  required_version = ">= 1"
  required_providers { b = { source = "y/b" } }
  backend "local" {}
}
provider "a" {}
variable "v" { type = number }
locals { changed = 2 }
resource "a_b" "c" {
  changed = 2
  depends_on = []
  rule {}
  lifecycle {
    create_before_destroy = true
    ignore_changes        = []
  }
  provisioner "two" {}
}
"""


def test_arguments_merge_and_blocks_are_replaced(folder):
    last = 'resource "a_b" "c" { changed = 3 }'
    module = folder.module({"z.tf": BASE, "a_override.tf": OVERRIDE, "override.tofu": last})
    resource = module.resources["a_b.c"]
    content = resource.body.content(("kept", "changed"), {"disk": 0, "rule": 0, "dynamic": 1})
    assert constants(content.attributes) == {"kept": 1, "changed": 3}
    assert [block.type for block in content.blocks] == ["disk", "rule"]
    assert resource.lifecycle.prevent_destroy and resource.lifecycle.create_before_destroy
    assert resource.lifecycle.ignore_changes[0][0] == ("kept",) and resource.depends_on
    assert [provisioner.type for provisioner in resource.provisioners] == ["two"]
    assert constants(module.locals) == {"kept": 1, "changed": 2}
    assert module.variables["v"].default == 1 and module.backend.type == "local"
    assert [r.address.namespace for r in module.requirements.values()] == ["x", "y"]
    assert [str(name) for name in module.providers] == ["a"]


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ('resource "a_b" "cc" {}', 'Did you mean "a_b.c"'),
        ("locals { other = 1 }", 'Missing local value "other" to override'),
        ('provider "a" { alias = "x" }', 'Missing provider "a.x" to override'),
        ('resource "a_b" "c" { depends_on = [a_b.d] }', 'cannot change "depends_on"'),
        ('resource "a_b" "c" {\nlifecycle { replace_triggered_by = [a_b.d] }\n}', "cannot change"),
        ('resource "a_b" "c" {\nlifecycle { enabled = false }\n}', 'cannot change "enabled"'),
        ("removed { from = a_b.d }", 'Cannot override "removed" blocks'),
    ],
)
def test_what_an_override_cannot_do(folder, override, said):
    errors = folder.errors({"main.tf": 'resource "a_b" "c" {}', "override.tf": override})
    assert said in str(errors) and "override.tf line" in str(errors)
