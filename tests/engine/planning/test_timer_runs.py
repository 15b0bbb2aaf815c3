"""What the daemon asks of a plan: no change from the clock alone, and drift told apart."""

from reconciler.language.address_parsing import parse_instance
from tests.rigs.engine import actions

CLOCKED = """
resource "local_file" "conf" {
  filename = "app.conf"
  content  = "wanted"
}
resource "null_resource" "alone" {
  triggers = { at = timestamp(), planned = plantimestamp() }
}
resource "null_resource" "after" {
  triggers = { at = uuid(), conf = local_file.conf.id }
}
data "local_file" "late" {
  filename = timestamp() == "" ? "none" : "main.tf"
}
output "at" { value = timestamp() }
"""


def settle(lab, text):
    plan = lab.plan(text, revision="one")
    assert not lab.engine.apply(plan, lab.events.append).failed
    return {"revision": "one", "settled_at": plan.time}


def test_the_clock_changes_nothing_once_a_revision_is_applied(lab):
    settled = settle(lab, CLOCKED)
    assert not lab.plan(**settled).needs_apply
    assert "null_resource.alone" in actions(lab.plan())


def test_drift_changes_the_object_and_what_depends_on_it(lab):
    settled = settle(lab, CLOCKED)
    lab.write("tampered", "app.conf")
    plan = lab.plan(**settled)
    assert actions(plan) == {
        "local_file.conf": "create",
        "null_resource.after": "delete-then-create",
    }
    assert [(str(each.key), each.kind) for each in plan.drift] == [("local_file.conf", "changed")]


def test_drift_that_is_not_healed_stays_reported(lab):
    settled = settle(lab, CLOCKED)
    (lab.path / "app.conf").unlink()
    left = frozenset({parse_instance("local_file.conf")})
    for options in ({"heal_drift": False}, {"suspended": left}):
        plan = lab.plan(**settled, **options)
        assert not plan.needs_apply
        assert [each.kind for each in plan.drift] == ["deleted"]


def test_a_commit_still_reaches_an_object_whose_drift_is_not_healed(lab):
    settle(lab, CLOCKED)
    lab.write("tampered", "app.conf")
    lab.apply(CLOCKED.replace('"wanted"', '"newer"'), heal_drift=False)
    assert lab.read("app.conf") == "newer"


def test_an_object_that_went_with_its_block_is_not_drift(lab):
    settle(lab, CLOCKED)
    (lab.path / "app.conf").unlink()
    plan = lab.plan('resource "terraform_data" "other" {}')
    assert plan.outside_changes
    assert not plan.drift
