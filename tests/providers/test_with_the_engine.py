"""Plugins through the command line, taking turns with OpenTofu on one state."""

import json

import pytest

from tests.rigs.plugins import LAB, install_lab, real_mirror, requiring

EVERY_NESTING = """
resource "lab_thing" "seed" {
  name = "seed"
}

resource "lab_thing" "a" {
  name      = "a"
  size      = 0.1
  anything  = { id = lab_thing.seed.id, big = [18446744073709551616] }
  single_of = { value = "WORD", hidden = "h1dden" }
  list_of   = [{ value = "WORD" }, { value = lab_thing.seed.id }]
  set_of    = [{ value = "WORD" }, { value = "kept" }]
  map_of    = { k = { value = "WORD" } }

  single_block {
    value = "WORD"
  }
  list_block {
    value  = provider::lab::join("-", "WORD", lab_thing.seed.id)
    hidden = "h1dden"
  }
  dynamic "set_block" {
    for_each = ["WORD", "kept"]
    content {
      value = set_block.value
    }
  }
  map_block "k" {
    value = "WORD"
  }
  group_block {
    value = "WORD"
  }
}
"""


@pytest.fixture
def lab(site):
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")

    def write(text):
        site.write(f'{requiring(LAB)}provider "lab" {{\n  store = ".."\n}}\n{text}')

    return write


def instances(site):
    resources = json.loads((site.directory / "terraform.tfstate").read_text())["resources"]
    return {resource["name"]: resource["instances"][0] for resource in resources}


def test_every_nesting_mode_gives_the_state_that_opentofu_gives(lab, site):
    def story(first, second):
        states = []
        for word in ("one", "two"):
            lab(EVERY_NESTING.replace("WORD", word))
            assert "h1dden" not in first("apply", "-auto-approve")
            states.append(instances(site)["a"]["attributes"])
        second("plan", "-detailed-exitcode")
        second("destroy", "-auto-approve")
        assert not (site.root / "a").exists()
        return states

    lab("")
    site.reconciler("init")
    site.tofu("init", "-lockfile=readonly")
    assert story(site.reconciler, site.tofu) == story(site.tofu, site.reconciler)


def test_a_write_only_value_reaches_the_provider_and_never_the_state(lab, site):
    lab('resource "lab_thing" "a" {\n name = "a"\n password = "hunter2"\n}')
    said = site.reconciler("apply", "-auto-approve")
    assert instances(site)["a"]["attributes"]["password_length"] == 7
    assert "hunter2" not in said + (site.directory / "terraform.tfstate").read_text()
    site.reconciler("plan", "-detailed-exitcode")


def test_a_partial_create_is_kept_as_tainted_and_points_at_its_line(lab, site):
    lab('resource "lab_thing" "a" {\n name = "a"\n mode = "partial"\n}')
    said = site.reconciler("apply", "-auto-approve", status=1)
    assert "Half made" in said
    assert "main.tf line 11" in said
    assert instances(site)["a"]["status"] == "tainted"
    assert instances(site)["a"]["attributes"]["password_length"] is None
    lab('resource "lab_thing" "a" {\n name = "a"\n}')
    site.reconciler("apply", "-auto-approve")
    assert "status" not in instances(site)["a"]


def test_a_crash_is_shown_and_what_came_before_it_is_kept(lab, site):
    lab("""
    resource "lab_thing" "a" { name = "a" }
    resource "lab_thing" "b" {
      name = lab_thing.a.id
      mode = "crash"
    }""")
    assert "panic: the lab is on fire" in site.reconciler("apply", "-auto-approve", status=1)
    assert list(instances(site)) == ["a"]


def test_built_ins_and_their_plugins_take_turns_on_one_state(site):
    site.mirrors(real_mirror("local", "null", "random"))
    text = """
    resource "random_pet" "a" {}
    resource "null_resource" "a" { triggers = { pet = random_pet.a.id, none = null } }
    resource "terraform_data" "a" { input = [null_resource.a.id, 1.5] }
    resource "local_sensitive_file" "a" {
      filename = "out/secret"
      content  = null_resource.a.id
    }
    """
    site.write(text)
    site.reconciler("apply", "-auto-approve")
    site.tofu("init")
    site.tofu("plan", "-detailed-exitcode")
    site.tofu("apply", "-auto-approve", "-replace=random_pet.a")
    site.reconciler("plan", "-detailed-exitcode")
    site.write(text + 'data "local_command" "a" { command = "true" }')
    assert "local_command is not built in" in site.reconciler("plan", "-detailed-exitcode")


def test_protocol_5_functions_imports_and_diagnostics(site):
    site.mirrors(real_mirror("time"))
    text = """
    import {
      to = time_static.a
      id = "2020-02-12T06:36:13Z"
    }
    resource "time_static" "a" { triggers = {} }
    output "year" { value = provider::time::rfc3339_parse(time_static.a.id).year }
    """
    site.write(requiring("hashicorp/time") + text)
    site.reconciler("apply", "-auto-approve")
    assert site.reconciler("output", "-json", "year").strip() == "2020"
    site.write('resource "time_sleep" "a" {\n  create_duration = "soon"\n}')
    assert "main.tf line 2" in site.reconciler("validate", status=1)
