"""In a daemon's stack, each call of the clock keeps its value for as long as the revision lasts."""

import json
from datetime import UTC, datetime, timedelta

import bcrypt
import pytest
from msgspec.structs import replace

from reconciler.configuration.inputs import Assignment
from reconciler.engine.events import ProvisionerStarted
from reconciler.engine.plan import PlanOptions
from reconciler.language.values import has_unknown, unmark_deep
from reconciler.state import transaction
from tests.rigs.engine import actions

ONE = {"revision": "one"}
EVERYWHERE = """
locals { shared = uuid() }
module "part" {
  source   = "./part"
  for_each = toset(["a", "b"])
  given    = uuid()
}
resource "terraform_data" "many" {
  count = 2
  input = [
    uuid(),
    uuid(),
    [for row in ["x", "y"] : [for column in [1, 2] : uuid()]],
    [for word in sensitive(toset(["p", "q"])) : uuid()],
    split(" ", templatefile("ids.tftpl", {})),
    split(" ", templatefile("ids.tftpl", {})),
  ]
}
output "all" {
  value     = flatten([local.shared, terraform_data.many[*].input, values(module.part)[*].ids])
  sensitive = true
}
"""


def value(name, expression):
    return f'resource "terraform_data" "{name}" {{ input = {expression} }}\n'


def stored(lab, name):
    objects = lab.engine.store().read().state.objects
    (found,) = [each for key, each in objects.items() if key.address.name == name]
    return found.attributes["input"]["value"]


def cold_plan(lab, **options):
    engine = lab.cold_engine()
    try:
        return engine.plan(PlanOptions(**options))
    finally:
        engine.close()


def give(lab, **variables):
    inputs = [Assignment(*each) for each in variables.items()]
    lab.stack = lab.engine.stack = replace(lab.stack, inputs=inputs)


def test_each_call_has_a_value_of_its_own_and_keeps_it(lab):
    lab.write("%{ for n in [1, 2] }${uuid()} %{ endfor }${uuid()}", "ids.tftpl")
    lab.write('variable "given" {}\noutput "ids" { value = [var.given, uuid()] }', "part/main.tf")
    assert all(has_unknown(change.after["input"]) for change in lab.plan(EVERYWHERE, **ONE).pending)
    ids = list(lab.apply(**ONE).snapshot.state.outputs["all"].value)
    assert len(ids) == len(set(ids)) == 1 + 2 * 14 + 4
    assert not lab.plan(**ONE).needs_apply
    assert not cold_plan(lab, **ONE).needs_apply
    assert len(lab.plan().pending) == 2, "Without a revision, a plan is as Terraform's."


def test_an_element_keeps_its_value_when_others_come_and_go(lab):
    text = 'variable "users" { type = set(string) }\n'
    give(lab, users='["bob"]')
    lab.apply(text + value("ids", "{ for user in var.users : user => uuid() }"), **ONE)
    first = stored(lab, "ids")
    give(lab, users='["ann", "bob"]')
    lab.apply(**ONE)
    assert stored(lab, "ids")["bob"] == first["bob"] != stored(lab, "ids")["ann"]


def test_a_real_change_in_the_same_argument_is_applied_with_the_kept_time(lab):
    give(lab, address="old")
    lab.apply('variable "address" {}\n' + value("hosts", '"${timestamp()} ${var.address}"'), **ONE)
    time = stored(lab, "hosts").split()[0]
    lab.ahead = timedelta(hours=1)
    give(lab, address="new")
    lab.apply(**ONE)
    assert stored(lab, "hosts") == f"{time} new"


def test_a_new_name_is_a_new_revision_only_if_an_input_or_the_settings_differ(lab):
    lab.write("first", "motd.txt")
    lab.apply(value("step", "timestamp()") + 'locals { motd = file("motd.txt") }', **ONE)
    assert not cold_plan(lab, revision="after losing the data directory").needs_apply
    assert lab.plan(revision="one", settings="other").pending
    lab.write("second", "motd.txt")
    assert not lab.plan(**ONE).pending
    assert actions(lab.plan(revision="two")) == {"terraform_data.step": "update"}


def test_a_hash_is_kept_for_its_own_password_and_cost_only(lab):
    text = 'variable "password" { sensitive = true }\nvariable "cost" { default = 4 }\n'
    give(lab, password="first")
    lab.apply(text + value("hash", "bcrypt(var.password, var.cost)"), **ONE)
    assert not cold_plan(lab, **ONE).needs_apply
    give(lab, password="first", cost="5")
    assert lab.plan(**ONE).pending
    give(lab, password="second")
    lab.apply(**ONE)
    assert bcrypt.checkpw(b"second", stored(lab, "hash").encode())
    assert not lab.plan(**ONE).needs_apply


def test_the_hash_of_an_ephemeral_value_is_not_stored(lab):
    give(lab, password="fleeting")
    text = """
    variable "password" { ephemeral = true }
    resource "terraform_data" "user" {
      provisioner "local-exec" { command = "echo '${bcrypt(var.password, 4)}' > hash" }
    }"""
    assert not lab.apply(text, **ONE).snapshot.records.kept.values
    assert lab.read("hash").startswith("$2a$04$")


def test_a_retry_gets_the_values_of_the_first_attempt(lab):
    text = """
    resource "terraform_data" "done" { triggers_replace = uuid() }
    resource "terraform_data" "failing" {
      depends_on = [terraform_data.done]
      provisioner "local-exec" { command = "echo ${uuid()} >> log; test -e open" }
    }"""
    lab.apply(text, fails=True, **ONE)
    lab.write("", "open")
    assert list(actions(lab.plan(**ONE))) == ["terraform_data.failing"]
    lab.apply(**ONE)
    first, second = lab.read("log").split()
    assert first == second


def test_a_value_is_in_the_journal_before_it_is_used(lab, monkeypatch):
    monkeypatch.setattr(transaction, "FOLD_SECONDS", 1000)
    text = """
    resource "terraform_data" "step" {
      provisioner "local-exec" { command = "echo ${uuid()} > log" }
    }"""
    journals = {}

    def copy_journal(event):
        if isinstance(event, ProvisionerStarted):
            journals.update({path: path.read_bytes() for path in lab.path.rglob("*.journal")})

    lab.engine.apply(lab.plan(text, **ONE), copy_journal)
    first = lab.read("log")
    for path in lab.path.glob("terraform.tfstate*"):
        path.unlink()
    for path, content in journals.items():
        path.write_bytes(content)
    lab.engine = lab.cold_engine()
    assert list(lab.apply(**ONE).snapshot.records.kept.values.values()) == [first.strip()]
    assert lab.read("log") == first


def test_a_revision_that_was_applied_without_kept_values_stays_applied(lab):
    text = """
    locals { now = uuid() }
    resource "terraform_data" "step" { triggers_replace = [local.now, plantimestamp()] }
    resource "local_file" "page" {
      filename = "page"
      content  = local.now
    }
    output "now" { value = local.now }"""
    plan = lab.plan(text)
    lab.engine.apply(plan, lab.events.append)
    lab.ahead = timedelta(days=1)
    settled = {"settled_at": plan.time, **ONE}
    assert not lab.plan(**settled).needs_apply
    (lab.path / "page").unlink()
    assert actions(lab.plan(**settled)) == {"local_file.page": "create"}
    lab.apply(**settled)
    assert not lab.plan(**settled).needs_apply
    assert not cold_plan(lab, revision="after losing the data directory").needs_apply
    assert len(lab.plan(f"{text}\n# Edited.", revision="two").pending) == 2


DEADLINE = """
locals {
  now   = plantimestamp()
  grant = { at = local.now, open = timecmp(local.now, "2090-01-01T00:00:00Z") < 0 }
}
module "access" {
  source   = "./access"
  for_each = { main = local.grant }
  grant    = each.value
}
resource "terraform_data" "outer" { input = module.access["main"].grant }
resource "terraform_data" "keyed" { for_each = toset([local.now]) }
resource "terraform_data" "while_open" { count = local.grant.open ? 1 : 0 }
output "at" { value = local.now }
"""


def test_a_deadline_passes_while_the_time_beside_it_is_kept(lab):
    module = 'variable "grant" {}\noutput "grant" { value = var.grant }\n'
    lab.write(module + value("inner", "var.grant"), "access/main.tf")
    lab.apply(DEADLINE, **ONE)
    before = stored(lab, "outer")
    lab.ahead = timedelta(minutes=1)
    assert not lab.plan(**ONE).needs_apply
    lab.ahead = timedelta(days=100 * 365)
    assert actions(lab.plan(**ONE)) == {
        'module.access["main"].terraform_data.inner': "update",
        "terraform_data.outer": "update",
        "terraform_data.while_open[0]": "delete",
    }
    lab.apply(**ONE)
    assert stored(lab, "inner") == stored(lab, "outer") == {"at": before["at"], "open": False}


@pytest.mark.parametrize("second", [58, 59])
def test_a_date_does_not_go_back_just_before_midnight(lab, second):
    lab.apply(value("day", 'formatdate("YYYY-MM-DD", plantimestamp())'), **ONE)
    lab.ahead = datetime(2090, 1, 1, 23, 59, second, tzinfo=UTC) - datetime.now(UTC)
    assert lab.plan(**ONE).pending[0].after["input"] == "2090-01-01"


def test_a_plan_that_waits_for_its_first_attempt_stays_the_same(lab):
    first = lab.plan(value("stamp", "jsonencode({ at = plantimestamp() })"), **ONE)
    lab.ahead = timedelta(hours=1)
    plans = [first, lab.plan(first_planned_at=first.time, **ONE)]
    times = {json.loads(unmark_deep(plan.pending[0].after)["input"])["at"] for plan in plans}
    assert times == {f"{first.time:%Y-%m-%dT%H:%M:%SZ}"}
