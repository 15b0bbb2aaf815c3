"""What published modules rely on, and what OpenTofu checks or reports beside the changes."""

import pytest

from reconciler.engine.plan import PlanMode
from reconciler.language.diagnostics import DiagnosticError
from reconciler.reports.json_plan import plan_json
from reconciler.reports.summary import has_changes
from tests.rigs.engine import actions
from tests.rigs.plugins import LAB, Site, install_lab, requiring


def test_a_read_only_attribute_takes_null_and_nothing_else(lab):
    text = 'resource "terraform_data" "a" { output = VALUE }'
    assert actions(lab.plan(text.replace("VALUE", "null"))) == {"terraform_data.a": "create"}
    with pytest.raises(DiagnosticError, match="Read-only attribute"):
        lab.plan(text.replace("VALUE", '"x"'))


@pytest.mark.parametrize(
    ("repetition", "key"), [("", ""), ("count = 0", "[0]"), ("for_each = {}", '["k"]')]
)
def test_try_does_not_hide_an_attribute_that_the_schema_lacks(lab, repetition, key):
    text = f'resource "terraform_data" "a" {{ {repetition} }}\n'
    text += f'output "o" {{ value = try(terraform_data.a{key}.NAME, 1) }}'
    lab.plan(text.replace("NAME", "output"))
    with pytest.raises(DiagnosticError, match='Did you mean "output"'):
        lab.plan(text.replace("NAME", "outptu"))


def test_a_deprecated_output_warns_where_it_is_used(lab):
    lab.write('output "old" {\nvalue = 1\ndeprecated = "Use new."\n}', "m/main.tf")
    call = 'module "m" { source = "./m" }\n'
    assert not lab.plan(call).warnings
    (warning,) = lab.plan(call + "locals { x = module.m.old }").warnings
    assert (warning.detail, warning.range.text) == ("Use new.", "module.m.old")
    assert lab.engine.validate() == [warning]


def test_a_refresh_reports_the_moves_that_it_stores(lab):
    lab.apply('resource "terraform_data" "a" {}')
    moved = "moved {\nfrom = terraform_data.a\nto = terraform_data.b\n}\n"
    plan = lab.plan(moved + 'resource "terraform_data" "b" {}', mode=PlanMode.REFRESH_ONLY)
    (drift,) = plan_json(plan)["resource_drift"]
    assert (drift["previous_address"], drift["change"]["actions"]) == (
        "terraform_data.a",
        ["no-op"],
    )
    assert has_changes(plan) and "resource_changes" not in plan_json(plan)
    lab.apply(mode=PlanMode.REFRESH_ONLY)
    assert lab.addresses == ["terraform_data.b"]


def test_a_provider_may_not_plan_other_than_what_is_configured(tmp_path):
    thing = 'name = "a"\nmode = "wilful"\nlist_block { value = "mine" }'
    provider = 'provider "lab" { store = ".." }\n'
    site = Site(tmp_path, f'{requiring(LAB)}{provider}resource "lab_thing" "a" {{\n{thing}\n}}')
    install_lab(tmp_path / "mirror")
    site.mirrors(tmp_path / "mirror")
    said = site.reconciler("plan", status=1)
    assert "invalid plan" in said and "size" in said and "list_block[0].value" in said


def test_a_data_source_keeps_the_null_that_its_provider_gives_for_no_blocks(tmp_path):
    text = 'provider "lab" { store = ".." }\ndata "lab_process" "p" {}\n'
    text += 'output "is_null" { value = data.lab_process.p.filter == null }'
    site = Site(tmp_path, requiring(LAB) + text)
    install_lab(tmp_path / "mirror")
    site.mirrors(tmp_path / "mirror")
    site.tofu("init")
    for program in (site.tofu, site.reconciler):
        assert "is_null = true" in program("plan", "-no-color")
