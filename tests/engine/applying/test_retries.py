"""A try after a failed provisioner keeps the object, and goes on from where the last one ended."""

import json

import pytest
from msgspec import structs

from reconciler.engine.plan import Reason
from reconciler.reports.change_text import headline
from reconciler.reports.json_plan import plan_json
from reconciler.state.records import decode_records, encode_records
from tests.rigs.engine import actions
from tests.rigs.plugins import LAB, Site, install_lab, requiring

RETRY = {"resume_provisioning": True, "revision": "first"}
THING = 'lab_thing" "vm" {\n name = "vm"'


def vm(*commands, opening='terraform_data" "vm" {', more=""):
    blocks = [f'provisioner "local-exec" {{ command = "{each}" }}' for each in commands]
    return "\n".join([f'resource "{opening}', more, *blocks, "}\n"])


def note(word):
    return f"echo {word} >> log"


GATE = f"{note('gate')}; test -e open"


def log(lab):
    """Returns what has run since the last call."""
    words = lab.read("log").split()
    lab.write("", "log")
    return words


def stored(lab):
    return {str(key): each for key, each in lab.engine.store().read().state.objects.items()}


@pytest.fixture
def cloud(lab, tmp_path):
    """Writes a `lab_thing`, which is not disposable."""
    site = Site(tmp_path / "site")
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    lab.engine.stack = lab.stack = structs.replace(lab.stack, environment=site.environment)
    lab.write(requiring(LAB) + 'provider "lab" { store = ".." }', "provider.tf")
    return lambda *commands, **rest: vm(*commands, **{"opening": THING, **rest})


def test_each_try_starts_at_the_failed_provisioner_and_dependents_wait(lab):
    app = vm(note("app"), opening='terraform_data" "app" {', more="input = terraform_data.vm.id")
    lab.apply(vm(note("a"), note("a"), GATE, note("z")) + app, fails=True, **RETRY)
    first = stored(lab)["terraform_data.vm"]
    assert log(lab) == ["a", "a", "gate"]

    lab.engine = lab.cold_engine()
    lab.apply(fails=True, **RETRY)
    assert log(lab) == ["gate"]
    assert stored(lab) == {"terraform_data.vm": first}
    assert first.tainted

    lab.write("", "open")
    result = lab.apply(**RETRY)
    assert log(lab) == ["gate", "z", "app"]
    assert stored(lab)["terraform_data.vm"] == structs.replace(first, tainted=False)
    assert not result.snapshot.records.objects
    assert not lab.plan(**RETRY).needs_apply


def test_the_plan_shows_an_update_with_the_provisioners_that_are_left(lab):
    lab.apply(vm(note("a"), GATE, note("z")), fails=True, **RETRY)
    plan = lab.plan(**RETRY)
    (change,) = plan.pending
    assert headline(change) == "terraform_data.vm is tainted, and its provisioning will be resumed"
    assert len(change.provisioners) == 2
    (shown,) = plan_json(plan)["resource_changes"]
    assert shown["change"]["actions"] == ["update"]
    assert shown["change"]["before"] == shown["change"]["after"]
    assert lab.plan().pending[0].reason is Reason.TAINTED


@pytest.mark.parametrize(
    ("name", "text", "action"),
    [
        ("README.md", "Unrelated.", "update"),
        ("more.tf", "# A comment.", "delete-then-create"),
        ("terraform.tfvars", "size = 2", "delete-then-create"),
        ("terraform.tfvars", 'password = "a-new-password"', "update"),
        ("setup.sh", "exit 2", "delete-then-create"),
        ("motd.txt", "Goodbye", "delete-then-create"),
    ],
)
def test_a_new_revision_replaces_a_disposable_object(lab, name, text, action):
    lab.write("exit 1", "setup.sh")
    lab.write("Hello", "motd.txt")
    variables = """
    variable "size" { default = 1 }
    variable "password" {
      default   = "the-password"
      sensitive = true
    }
    """
    lab.apply(variables + vm('echo ${file("motd.txt")}', "sh setup.sh"), fails=True, **RETRY)
    lab.write(text, name)
    assert actions(lab.plan(**RETRY)) == {"terraform_data.vm": action}


@pytest.mark.parametrize(
    ("commands", "script", "ran"),
    [
        ([note("a"), "sh b.sh", note("fixed")], "b", ["fixed"]),
        ([note("A"), "sh b.sh", note("fixed")], "b", ["A", "b", "fixed"]),
        ([note("a"), "sh b.sh", note("fixed")], "B", ["B", "fixed"]),
        (["sh b.sh", note("fixed")], "b", ["fixed"]),
        ([note("a"), "sh b.sh"], "b", []),
        ([], "b", []),
    ],
)
def test_a_new_revision_resumes_any_other_object_at_the_first_change(
    lab, cloud, commands, script, ran
):
    lab.write(note("b"), "b.sh")
    lab.apply(cloud(note("a"), "sh b.sh", GATE), fails=True, **RETRY)
    log(lab)
    lab.write(note(script), "b.sh")
    assert actions(lab.plan(cloud(*commands), **RETRY)) == {"lab_thing.vm": "update"}
    lab.apply(**RETRY)
    assert log(lab) == ran
    assert not stored(lab)["lab_thing.vm"].tainted


def test_an_update_comes_first_and_a_real_replacement_stays_one(lab, cloud):
    commands = note("a"), f"{note('size${self.size}')}; test -e open"
    lab.apply(cloud(*commands, more="size = 1"), fails=True, **RETRY)
    lab.apply(cloud(*commands, more="size = 2"), fails=True, **RETRY)
    assert log(lab) == ["a", "size1", "size2"]
    assert stored(lab)["lab_thing.vm"].tainted

    renamed = cloud(*commands, opening='lab_thing" "vm" {\n name = "other"', more="size = 2")
    (change,) = lab.plan(renamed, **RETRY).pending
    assert (change.reason, change.resumes) == (Reason.CANNOT_UPDATE, False)
    assert not change.record.failed_creation


def test_what_a_failed_create_left_is_replaced(lab, cloud):
    lab.apply(cloud(note("a"), more='mode = "partial"'), fails=True, **RETRY)
    (change,) = lab.plan(**RETRY).pending
    assert change.reason is Reason.TAINTED
    assert (change.record.failed_creation, change.record.provisioned) == (True, None)


def test_a_variable_from_the_environment_makes_no_new_revision(lab):
    def given(build):
        environment = {**lab.stack.environment, "TF_VAR_build": build}
        lab.engine.stack = structs.replace(lab.stack, environment=environment)

    given("41")
    lab.apply('variable "build" {}\n' + vm(note("a"), GATE), fails=True, **RETRY)
    given("42")
    assert actions(lab.plan(**RETRY)) == {"terraform_data.vm": "update"}


def test_the_clock_a_rotated_secret_and_a_tolerated_failure_repeat_nothing(lab):
    text = """
    variable "token" { sensitive = true }
    locals { now = uuid() }
    resource "terraform_data" "vm" {
      triggers_replace = timestamp()
      provisioner "local-exec" { command = "echo clock >> log # ${uuid()}" }
      provisioner "local-exec" { command = "echo local >> log # ${local.now}" }
      provisioner "local-exec" { command = "echo secret >> log # ${var.token}" }
      provisioner "local-exec" { command = "echo script >> log; echo true >> made.sh" }
      provisioner "local-exec" {
        command    = "echo tolerated >> log; sh made.sh; false"
        on_failure = continue
      }
      provisioner "local-exec" { command = "echo : >> made.sh; test -e open" }
    }"""
    lab.write('token = "first-token"', "terraform.tfvars")
    lab.apply(text, fails=True, **RETRY)
    assert len(log(lab)) == 5
    lab.write('token = "second-token"', "terraform.tfvars")
    lab.write("", "open")
    lab.apply(**RETRY)
    assert log(lab) == []


def test_the_deposed_object_stays_until_the_new_one_is_whole(lab):
    def version(number):
        more = f"triggers_replace = {number}\nlifecycle {{ create_before_destroy = true }}"
        return vm(note("a"), GATE, more=more)

    lab.write("", "open")
    lab.apply(version(1), **RETRY)
    (lab.path / "open").unlink()
    for _ in range(2):
        lab.apply(version(2), fails=True, **RETRY)
        assert len(stored(lab)) == 2
    new = stored(lab)["terraform_data.vm"].attributes
    lab.write("", "open")
    lab.apply(**RETRY)
    assert [each.attributes for each in stored(lab).values()] == [new]


def test_resuming_fires_no_replace_triggered_by(lab):
    lab.apply(vm(opening='terraform_data" "app" {'))
    trigger = "lifecycle { replace_triggered_by = [terraform_data.vm] }"
    lab.apply(vm(GATE) + vm(opening='terraform_data" "app" {', more=trigger), fails=True, **RETRY)
    assert actions(lab.plan(**RETRY)) == {"terraform_data.vm": "update"}


def test_a_provisioner_that_changes_after_the_plan_is_not_run(lab, cloud):
    lab.write(note("a"), "a.sh")
    lab.apply(cloud("sh a.sh", GATE), fails=True, **RETRY)
    log(lab)
    plan = lab.plan(**RETRY)
    lab.write(note("unplanned"), "a.sh")
    (problem,) = lab.engine.apply(plan, lab.events.append).diagnostics
    assert problem.summary == "The plan is out of date"
    assert log(lab) == []


def test_progress_does_not_carry_over_to_an_object_that_another_tool_made(lab):
    lab.apply(vm(note("a"), GATE), fails=True, **RETRY)
    made = stored(lab)["terraform_data.vm"].attributes["id"]
    lab.write(lab.read("terraform.tfstate").replace(made, "another"), "terraform.tfstate")
    assert len(lab.plan(**RETRY).pending[0].provisioners) == 2


@pytest.mark.parametrize(("commands", "action"), [([GATE], "update"), ([], "delete-then-create")])
def test_a_record_of_format_1_is_resumed_from_the_start(lab, commands, action):
    snapshot = lab.apply(vm(note("a"), GATE), fails=True).snapshot
    old = json.loads(encode_records(snapshot.records)) | {"reconciler_records": 1}
    old["objects"][0][1] = {"failed_creation": True}
    records = decode_records(json.dumps(old).encode(), "the test").objects
    with lab.engine.store().begin("upgrade") as transaction:
        for key, record in records.items():
            transaction.put(key, snapshot.state.objects[key], record)
        transaction.commit()
    lab.engine = lab.cold_engine()
    (change,) = lab.plan(vm(*commands), **RETRY).pending
    assert (change.action, len(change.provisioners)) == (action, len(commands))
    assert change.record.failed_creation == (not commands)
