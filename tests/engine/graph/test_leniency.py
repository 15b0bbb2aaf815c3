"""Mistakes that OpenTofu passes over while nothing evaluates them, and what `validate` accepts."""

import json

import pytest
from msgspec import structs

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.engine import Lab, actions
from tests.rigs.plugins import LAB, Site, install_lab, real_mirror, requiring

MODULE = 'module "m" { source = "./m" }\n'
NULL_ALIAS = """
terraform {
  required_providers {
    null = { source = "hashicorp/null", configuration_aliases = [null.far] }
  }
}
"""


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    install_lab(tmp_path / "mirror")
    made.mirrors(tmp_path / "mirror")
    return made


@pytest.mark.parametrize(("passed", "module"), [("", ("m",)), ("providers = { null = null }", ())])
def test_an_empty_provider_block_inherits_nothing_unless_one_is_passed(lab, passed, module):
    lab.write('provider "null" {}\nmodule "inner" { source = "./inner" }', "m/main.tf")
    lab.write('resource "null_resource" "a" {}', "m/inner/main.tf")
    plan = lab.plan(f'provider "null" {{}}\nmodule "m" {{\nsource = "./m"\n{passed}\n}}')
    assert [change.provider.module for change in plan.changes] == [module]


def test_a_dynamic_block_may_hold_bad_references_until_it_makes_a_block(site):
    site.write(
        requiring(LAB)
        + """
        provider "lab" { store = ".." }
        variable "items" { type = list(number) }
        resource "lab_thing" "a" {
          name = "a"
          dynamic "list_block" {
            for_each = var.items
            content { value = try(local.absent, each.key) }
          }
        }"""
    )
    site.reconciler("validate")
    assert "1 to add" in site.reconciler("plan", "-var=items=[]")
    said = site.reconciler("plan", "-var=items=[1]", status=1)
    assert "local.absent is not declared" in said


def test_validate_has_the_provider_check_its_own_block(site):
    text = 'provider "tls" {\nproxy { username = "u" }\n}\n'
    site.mirrors(real_mirror("tls"))
    site.write(text + 'resource "tls_private_key" "k" { algorithm = "RSA" }')
    assert "Invalid Attribute Combination" in site.reconciler("validate", status=1)


def test_try_catches_an_output_that_a_module_lacks(lab):
    lab.write('output "size" { value = 1 }', "m/main.tf")
    (output,) = lab.plan(MODULE + 'output "o" { value = try(module.m.sise, 7) }').outputs
    assert output.after == 7 and not lab.engine.validate()


@pytest.mark.parametrize(("repetition", "key"), [("", ""), ("count = 0", "[0]")])
def test_without_try_a_missing_output_is_refused_even_with_no_instances(lab, repetition, key):
    lab.write('output "size" { value = 1 }', "m/main.tf")
    text = f'module "m" {{\nsource = "./m"\n{repetition}\n}}\n'
    text += f'resource "terraform_data" "a" {{\ncount = 0\ninput = module.m{key}.sise\n}}'
    with pytest.raises(DiagnosticError, match='Did you mean "size"'):
        lab.plan(text)
    assert "sise" in lab.engine.validate()[0].detail


@pytest.mark.parametrize("mistake", ["colour = 1", "region = var.absent"])
def test_a_provider_block_is_checked_only_once_something_uses_it(lab, mistake):
    text = f'provider "aws" {{ {mistake} }}\n'
    assert actions(lab.plan(text + 'resource "terraform_data" "a" {}'))
    assert not lab.engine.validate()
    with pytest.raises(DiagnosticError, match=r"colour|absent"):
        lab.plan(text + 'resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16" }')


def test_a_module_that_expects_an_alias_is_valid_but_cannot_be_planned(lab):
    lab.write('resource "null_resource" "a" {}', "m/main.tf")
    lab.write(NULL_ALIAS + 'module "m" {\nsource = "./m"\nproviders = { null = null.far }\n}')
    assert not lab.engine.validate()
    with pytest.raises(DiagnosticError, match=r'No provider block defines "null\.far"'):
        lab.plan()


def test_a_module_may_output_a_sensitive_attribute_but_a_root_module_may_not(lab):
    text = 'resource "local_sensitive_file" "f" {\nfilename = "f"\ncontent = "hunter22"\n}\n'
    lab.write(text + 'output "o" { value = local_sensitive_file.f.content }')
    assert not lab.engine.validate()
    with pytest.raises(DiagnosticError, match="Output refers to sensitive values"):
        lab.plan()


def test_reading_a_deprecated_attribute_warns(lab):
    text = 'resource "local_file" "f" {\nfilename = "f"\ncontent = "c"\n}\n'
    (warning,) = lab.plan(text + "locals { x = local_file.f.sensitive_content }").warnings
    assert warning.summary == "Deprecated attribute" and lab.engine.validate() == [warning]


def test_the_state_follows_the_deprecation_of_an_output(lab):
    def stored():
        return json.loads(lab.read("terraform.tfstate"))["outputs"]["o"].get("deprecated")

    lab.apply('output "o" { value = 1 }')
    lab.apply('output "o" {\nvalue = 1\ndeprecated = "Use p."\n}')
    assert stored() == "Use p." and not lab.plan().needs_apply
    lab.apply('output "o" { value = 1 }')
    assert stored() is None


def test_an_object_that_its_modules_own_provider_misses_counts_as_in_another_account(tmp_path):
    """Release 0.1.0 made it with the root's provider, and kept no record of that configuration."""
    lab = Lab(tmp_path)
    text = 'resource "local_file" "f" {\nfilename = "f"\ncontent = "c"\n}\n'
    lab.write(text, "m/main.tf")
    lab.apply(MODULE)
    lab.engine.stack = structs.replace(lab.stack, source_root=tmp_path)
    (tmp_path / "f").unlink()
    assert not lab.plan().redirected
    lab.write(text + 'provider "local" {}', "m/main.tf")
    assert [address.module for address in lab.plan().redirected] == [("m",)]
    lab.close()
