import pytest

from reconciler.engine.plan import (
    Action,
    Change,
    DriftKind,
    OutsideChange,
    PlannedProvisioner,
    Reason,
)
from reconciler.engine.secrets import Secrets
from reconciler.language.address_parsing import parse_instance
from reconciler.language.addresses import ProviderAddress, ProviderConfigAddress
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING
from reconciler.language.values import Object, Sensitive
from reconciler.providers.base import ResourceSchema
from reconciler.reports.change_text import change_lines, drift_lines
from reconciler.reports.lines import LineKind
from reconciler.reports.summary import summarize
from reconciler.state.model import ObjectKey
from tests.rigs.reports import text_of

PROVIDER = ProviderConfigAddress(ProviderAddress.implied("a"))
SCHEMA = ResourceSchema(BlockSchema(dict.fromkeys(("size", "seen"), AttributeSchema(STRING))))
VALUE = Object(size="small", seen="monday")
KEY = ObjectKey(parse_instance('module.m.a_thing.b["k"]'))


def change(action, **fields):
    fixed = {"key": KEY, "provider": PROVIDER, "schema": SCHEMA, "before": VALUE, "after": VALUE}
    return Change(action=action, **fixed | fields)


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_is_put_into_words(reason):
    action = {"replace": Action.DELETE_THEN_CREATE, "delete": Action.DELETE, "read": Action.READ}
    planned = action[reason.partition("_")[0]]
    plain, explained = (change_lines(change(planned, reason=r), Secrets()) for r in (None, reason))
    # That one shows beside the attribute, as "forces replacement".
    assert (explained == plain) == (reason is Reason.CANNOT_UPDATE)


def test_a_skipped_provisioner_is_a_warning_and_its_source_is_never_shown():
    skipped = PlannedProvisioner("local-exec", "destroy", "hunter2", skipped="it is tainted")
    lines = change_lines(change(Action.DELETE, provisioners=[skipped]), Secrets())
    assert lines[1].kind is LineKind.WARNING and lines[1].text.endswith("skipped: it is tainted")
    assert "hunter2" not in text_of(lines)


def test_an_import_shows_the_whole_object_and_hides_a_secret_id():
    secrets = Secrets()
    secrets.learn(Sensitive("hunter2"))
    imported = change(Action.NO_OP, importing="user:hunter2")
    text = text_of(change_lines(imported, secrets))
    assert "will be imported" in text and 'size = "small"' in text and "hunter2" not in text
    summary = summarize([imported, change(Action.FORGET), change(Action.CREATE_THEN_DELETE)])
    assert str(summary) == "1 to import, 1 to add, 0 to change, 1 to destroy, 1 to forget"


def test_drift_leaves_out_what_the_configuration_would_not_undo():
    found = Object(size="large", seen="friday")
    drift = OutsideChange(KEY, DriftKind.CHANGED, PROVIDER, SCHEMA, VALUE, found, True, ("size",))
    text = text_of(drift_lines(drift, Secrets()))
    assert '~ size = "small" -> "large"' in text and "friday" not in text
