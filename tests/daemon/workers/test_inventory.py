"""What a worker sends of a state: only what has changed, and no secret."""

from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from reconciler.daemon.stack_status import StateSummary
from reconciler.daemon.views import Inventory, ObjectBody, object_id
from reconciler.daemon.workers.inventory import InventoryBuilder
from reconciler.engine.secrets import MASK
from tests.rigs.engine import Lab

FLEET = 'resource "terraform_data" "fleet" { count = 20 }\n'


def one(name, value, more=""):
    return f'resource "terraform_data" "{name}" {{\n input = {value}\n {more}\n}}\n'


class Daemon:
    """Keeps what the main process would store."""

    def __init__(self, lab):
        self.lab, self.state, self.bodies = lab, StateSummary(), {}
        self.restart()

    def restart(self):
        self.builder = InventoryBuilder(self.lab.engine.secrets)

    def follow(self, snapshot, plan, is_stored=True):
        job = SimpleNamespace(state=self.state, key=b"key")
        state, update = self.builder.follow(snapshot, plan.schemas, job)
        self.state = state if is_stored else self.state
        if update and is_stored:
            if update.view:
                self.view = msgspec.json.decode(update.view, type=Inventory)
            merged = ({} if update.is_whole else self.bodies) | update.objects
            self.bodies = {key: body for key, body in merged.items() if body}
        return update

    def push(self, text, **options):
        plan = self.lab.plan(text)
        self.follow(plan.snapshot, plan)
        return self.follow(self.lab.engine.apply(plan, lambda _: None).snapshot, plan, **options)

    def body(self, name):
        body = self.bodies[object_id(f"terraform_data.{name}")]
        return msgspec.json.decode(body, type=ObjectBody)


@pytest.fixture
def daemon(tmp_path):
    lab = Lab(tmp_path)
    yield Daemon(lab)
    lab.close()


def test_a_push_sends_only_what_it_changed_also_after_a_restart(daemon):
    daemon.push(FLEET + one("a", 1) + one("b", 1))
    daemon.restart()
    update = daemon.push(FLEET + one("a", 2) + one("c", 1))
    assert update.objects.keys() == {object_id(f"terraform_data.{name}") for name in "abc"}
    assert "input  = 2" in daemon.body("a").attributes
    assert len(daemon.push(FLEET + one("c", 1)).objects) == 1
    assert len(daemon.bodies) == len(daemon.view.resources) == 21
    plan = daemon.lab.plan()
    assert daemon.follow(plan.snapshot, plan) is None


def test_the_list_is_sent_only_if_it_or_an_output_has_changed(daemon):
    daemon.push(one("a", 1))
    assert daemon.push(one("a", 2)).view is None
    assert daemon.push(one("a", 3) + 'output "o" { value = 1 }').view
    assert daemon.push(one("a", 3) + one("b", 1) + 'output "o" { value = 1 }', is_stored=False).view
    daemon.push(one("a", 4) + one("b", 1) + 'output "o" { value = 1 }')
    assert len(daemon.view.resources) == 2


def test_an_update_that_was_dropped_is_made_up_for(daemon):
    daemon.push(one("a", 1) + one("b", 1))
    daemon.push(one("a", 2), is_stored=False)
    daemon.push(one("a", 2) + one("c", 1))
    assert "input  = 2" in daemon.body("a").attributes and len(daemon.bodies) == 2


def test_a_state_that_an_earlier_release_listed_gets_its_attributes(daemon):
    daemon.push(FLEET)
    daemon.state, daemon.bodies = replace(daemon.state, inventory_format=0), {}
    plan = daemon.lab.plan()
    daemon.follow(plan.snapshot, plan)
    assert len(daemon.bodies) == 20


def test_no_secret_is_sent_and_a_value_that_becomes_one_is_withdrawn(daemon):
    teardown = """provisioner "local-exec" {
      when        = destroy
      command     = "true tiger-lily-42"
      environment = { PIN = "written-out-9" }
    }"""
    copies = one("copy", '"x tiger-lily-42"') + one("torn", 1, teardown)
    copies += one("named", '{ api_token = "unmarked-7", size = "big" }')
    copies += one("keyed", 1, 'for_each = toset(["tiger-lily-42"])')
    daemon.push(copies)
    assert daemon.body("torn").teardown[0].arguments == (("command", '"true tiger-lily-42"'),)
    daemon.push(copies + one("vault", 'sensitive("tiger-lily-42")'))
    stored = b"".join(daemon.bodies.values()) + msgspec.json.encode(daemon.view)
    assert b"big" in stored and len(daemon.bodies) == 4
    assert not any(word in stored for word in (b"tiger", b"unmarked-7", b"written-out"))


@pytest.mark.parametrize(
    "value",
    [
        '"amqps://app:heron-77@broker.test/main"',
        '["Server=db.test;Password=heron-77"]',
        'jsonencode({ client_secret = "heron-77" })',
        '{ api_tokens = ["heron-77"] }',
    ],
)
def test_a_credential_that_nothing_marks_is_not_stored(daemon, value):
    daemon.push(one("a", value))
    assert MASK in str(daemon.body("a")) and "heron" not in str(daemon.body("a"))


def test_encrypting_a_state_withdraws_its_values(daemon):
    daemon.push(one("a", '"in-the-clear"'))
    plan = daemon.lab.plan()
    daemon.follow(replace(plan.snapshot, encrypted=True, version="next"), plan)
    assert not daemon.body("a").attributes and "encrypted" in daemon.body("a").why_hidden


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("escape", ["", "urlencode", "jsonencode", "base64encode"])
def test_a_new_secret_is_withdrawn_in_any_form_though_the_state_stays(daemon, escape, restarts):
    copy = escape + r'("QQ \"otter\" & QQ/9")'
    daemon.push(FLEET + one("copy", copy) + f'output "copy" {{ value = {copy} }}')
    shown = daemon.body("copy"), daemon.view.outputs
    if restarts:
        daemon.restart()
    daemon.lab.engine.secrets.learn_given(['QQ "otter" & QQ/9'], {})
    plan = daemon.lab.plan()
    daemon.follow(plan.snapshot, plan, is_stored=False)
    update = daemon.follow(plan.snapshot, plan)
    assert update.objects.keys() == {object_id("terraform_data.copy")}
    assert MASK not in str(shown) and MASK in daemon.view.outputs[0].value
    assert f"input  = {MASK}" in daemon.body("copy").attributes
    assert len(daemon.bodies) == len(daemon.view.resources) == 21
    daemon.restart()
    assert daemon.follow(plan.snapshot, plan) is None


def test_many_new_secrets_cause_no_other_object_to_be_sent(daemon):
    keys = one("key", 'sensitive("key-${count.index}-of-many")', "count = 80")
    daemon.push(FLEET + one("a", 'sensitive("the-first")'))
    assert len(daemon.push(FLEET + one("a", 'sensitive("the-first")') + keys).objects) == 80
    daemon.lab.engine.secrets.learn_given(["a-token-that-no-object-has"], {})
    plan = daemon.lab.plan()
    assert daemon.follow(plan.snapshot, plan) is None


def test_a_secret_that_begins_like_a_known_one_causes_no_other_object_to_be_sent(daemon):
    def stack(edition):
        start = "arn:aws:iam::123456789012:role/shop"
        roles = one("role", f'"{start}-${{count.index}}"', "count = 20")
        return roles + one("a", f'sensitive("{start}, edition {edition}")')

    daemon.push(stack(1))
    assert len(daemon.push(stack(2)).objects) == 1


@pytest.mark.parametrize("known", ["{}-old", "{} and the-first"])
def test_a_new_secret_that_begins_like_a_known_one_is_withdrawn_where_it_is_cut(daemon, known):
    start = "https://hooks.example.test/services/T01"
    secrets = daemon.lab.engine.secrets
    secrets.learn_given(["the-first", known.format(start)], {})
    daemon.push(one("copy", 1, f'for_each = toset(["{start}/heron-77"])'))
    assert "heron" in str(daemon.view)
    secrets.learn_given([f"{start}/heron-77-and-the-rest"], {})
    plan = daemon.lab.plan()
    daemon.follow(plan.snapshot, plan)
    assert "heron" not in str(daemon.view)


@pytest.mark.parametrize("before", ["`", r"CORP\\", "100%"])
def test_a_new_secret_is_withdrawn_where_its_start_reads_as_an_escape(daemon, before):
    daemon.push(one("copy", f'"{before}ab-heron"'))
    daemon.lab.engine.secrets.learn_given(["ab-heron"], {})
    plan = daemon.lab.plan()
    daemon.follow(plan.snapshot, plan)
    assert "heron" not in str(daemon.body("copy"))
