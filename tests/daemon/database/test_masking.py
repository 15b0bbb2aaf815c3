from datetime import UTC, datetime

import msgspec

from reconciler.daemon.database.masking import mask_stored
from reconciler.daemon.database.previews import ApprovedPlan, ApprovedPlanTable, PreviewTable
from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.history import RunQuery
from reconciler.daemon.status import Trigger
from reconciler.daemon.views import PlanView, RunObject, RunSummary, TimelineEntry
from reconciler.engine.secrets import MASK, Secrets
from reconciler.policy.model import Decision, Verdict
from reconciler.reports.lines import Line, LineKind

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SECRETS = ["hunter22", "create", "first line\nport = 5432"]
LINES = {
    '  + url = "db://hunter22@host"': f'  + url = "db://{MASK}@host"',
    '  + create = "create"': f'  + create = "{MASK}"',
    '  + resource "a_b" "create" {': '  + resource "a_b" "create" {',
    '  # a_b.c["hunter22"] will be created': f'  # a_b.c["{MASK}"] will be created',
    "        port = 5432": f"        {MASK}",
}


def plan(texts):
    lines = tuple(Line(LineKind.ADD, text) for text in texts)
    return PlanView(id="p", summary="", verdict=Verdict(Decision.HOLD, "p"), outputs=lines)


def test_values_are_masked_in_one_stacks_views_and_names_are_not(db):
    runs, previews, approved = RunTable(db), PreviewTable(db), ApprovedPlanTable(db)
    clear, objects = msgspec.json.encode(plan(LINES)), (RunObject('a_b.c["hunter22"]', "create"),)
    with db.writing() as connection:
        for name in ("app", "other"):
            about = {"trigger": Trigger.START, "revision": None, "started": NOW, "objects": objects}
            runs.add_in(connection, RunSummary(id=name, stack=name, **about), clear)
            entry = TimelineEntry(0, "output", "a_b.c", "create", text="is hunter22")
            runs.append_in(connection, name, 1, [entry])
    previews.put("infra", "1", NOW, preview=clear)
    approved.add(key := ApprovedPlan("app", "infra", "1", "d"), clear, NOW)

    (secrets := Secrets()).learn_given(SECRETS, {})
    mask_stored(db, "app", "infra", secrets)
    assert (runs.plan("app"), runs.plan("other")) == (plan(LINES.values()), plan(LINES))
    masked = msgspec.json.encode(runs.plan("app"))
    assert previews.read("infra", "1").preview == approved.plan(key) == masked
    assert runs.summary("app").objects == (RunObject(f'a_b.c["{MASK}"]', "create"),)
    (entry,) = runs.timeline("app", 0).entries
    assert (entry.step, entry.text) == ("create", f"is {MASK}")
    assert [run.id for run in runs.search(RunQuery(resource="hunter"), 10)] == ["other"]


def test_a_secret_is_found_where_its_start_reads_as_an_escape(db):
    approved, key = ApprovedPlanTable(db), ApprovedPlan("app", "infra", "1", "d")
    approved.add(key, msgspec.json.encode(plan(["wrong key `ab-heron`"])), NOW)
    (secrets := Secrets()).learn_given(["ab-heron"], {})
    mask_stored(db, "app", "infra", secrets)
    assert approved.plan(key) == msgspec.json.encode(plan([f"wrong key `{MASK}`"]))


def test_the_difference_from_a_preview_is_masked(db):
    approved, key = ApprovedPlanTable(db), ApprovedPlan("app", "infra", "1", "d")
    approved.add(key, b"{}", NOW)
    approved.spend(key, "p", 'now: input = "hunter22"')
    (secrets := Secrets()).learn_given(SECRETS, {})
    mask_stored(db, "app", "infra", secrets)
    assert approved.find()[0].difference.decode() == f'now: input = "{MASK}"'
