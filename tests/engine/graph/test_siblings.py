"""Provisioners that refer to instances of their own block."""

import pytest

from reconciler.engine.graph.provisioners import ProvisionerStep
from reconciler.language.address_parsing import parse_target
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.types import STRING
from reconciler.language.values import Unknown


def block(repetition, value, then="true"):
    return f"""
    resource "terraform_data" "db" {{
      {repetition}
      provisioner "local-exec" {{ command = "echo ${{self.id}} ${{{value}}} >> log; {then}" }}
    }}"""


def joins(lab):
    return [tuple(line.split()) for line in lab.read("log").splitlines()]


@pytest.mark.parametrize(
    ("repetition", "instance"),
    [
        ("count = 4", "[2]"),
        ("count = 4", ".3"),
        ('for_each = toset(["a", "m", "z", "b"])', '["m"]'),
    ],
)
def test_the_named_instance_goes_first_and_its_computed_attributes_are_seen(
    lab, repetition, instance
):
    lab.apply(block(repetition, f"terraform_data.db{instance}.id"))
    own, named = zip(*joins(lab), strict=True)
    assert len(set(own)) == 4
    assert set(named) == {own[0]}


def test_an_instance_added_later_sees_the_one_that_exists(lab):
    for count in (1, 3):
        lab.apply(block(f"count = {count}", "terraform_data.db[0].id"))
    assert [named for _, named in joins(lab)] == [joins(lab)[0][0]] * 3


def test_each_module_instance_has_its_own_named_instance(lab):
    lab.write(block("count = 2", "terraform_data.db[1].id"), "db/main.tf")
    lab.apply('module "db" {\n source = "./db"\n for_each = toset(["eu", "us"])\n}')
    named = [named for _, named in joins(lab)]
    assert sorted(map(named.count, set(named))) == [2, 2]


def test_the_others_are_not_created_when_the_named_instance_fails(lab):
    lab.apply(block("count = 3", "terraform_data.db[1].id", "false"), fails=True)
    assert lab.addresses == ["terraform_data.db[1]"]


def test_a_target_brings_in_the_named_instance(lab):
    targets = (parse_target("terraform_data.db[2]"),)
    lab.apply(block("count = 3", "terraform_data.db[0].id"), targets=targets)
    assert lab.addresses == ["terraform_data.db[0]", "terraform_data.db[2]"]


@pytest.mark.parametrize(
    "value",
    [
        'join(",", terraform_data.db[*].id)',
        "terraform_data.db[count.index].id",
        'terraform_data.db["0"].id',
        "try(terraform_data.db[7].id, self.id)",
        "try(terraform_data.db[1].id, terraform_data.db[0].id)",
    ],
)
def test_other_references_work_for_one_instance_and_are_a_cycle_for_two(lab, value):
    lab.apply(block("count = 1", value))
    ((own, named),) = joins(lab)
    assert own == named
    with pytest.raises(DiagnosticError, match=r"(?s)Cycle.*main.tf line 4"):
        lab.plan(block("count = 2", value))


def test_an_unknown_argument_is_an_error_even_where_failures_are_ignored(lab, monkeypatch):
    plan = lab.plan("""
    resource "terraform_data" "a" {
      provisioner "local-exec" {
        command     = "touch ran"
        working_dir = "elsewhere"
        on_failure  = continue
      }
    }""")
    evaluate = ProvisionerStep.evaluate

    def leaving_an_unknown(step, scope):
        config, connection = evaluate(step, scope)
        return type(config)(config, working_dir=Unknown(STRING)), connection

    monkeypatch.setattr(ProvisionerStep, "evaluate", leaving_an_unknown)
    (problem,) = lab.engine.apply(plan, lab.events.append).diagnostics
    assert problem.is_error and '"working_dir" is still unknown' in problem.detail
    assert problem.range.line == 5
    assert not (lab.path / "ran").exists()
