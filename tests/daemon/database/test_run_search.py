"""Finding runs, on SQLite and on PostgreSQL."""

import json
from datetime import UTC, datetime

import pytest
import sqlalchemy as sql
from msgspec.structs import replace

from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.history import QueryError, RunQuery, with_failures, with_objects
from reconciler.daemon.rights import StackGlobs
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import RevisionView, RunObject, RunSummary, TimelineEntry

ANA = RevisionView("ab12" * 10, "Ana Ruíz <ana@example.com>")
BO = RevisionView("cd34" * 10, "Bo <bo@example.com>")
LONG = f'aws_s3_object.page["{"é" * 4000}"]'


def run(name, stack, day, *addresses, **fields):
    started = datetime(2030, 1, day, 12, tzinfo=UTC)
    usual = {"trigger": Trigger.REVISION, "revision": BO, "outcome": RunOutcome.APPLIED}
    summary = RunSummary(id=name, stack=stack, started=started, finished=started, **usual | fields)
    return with_objects(summary, [RunObject(address, "create") for address in addresses])


MANY = [f"aws_instance.web[{n}]" for n in range(40)]
RUNS = [
    run("push", "pay_eu", 1, *MANY, commits=(BO, ANA), causes={"commit": 40}),
    run("heal", "pay_eu", 2, "aws_instance.web2", LONG, trigger=Trigger.TIMER, causes={"drift": 2}),
    run("hold", "payXeu", 3, "module.db.aws_db.it", outcome=RunOutcome.DEFERRED, status=Phase.HELD),
    run("okay", "shop", 4, "module.db2.aws_db.it", trigger=Trigger.APPROVAL, approver="Robin"),
]
SEARCHES = [
    ({"stack": "pay_eu"}, "heal push"),
    ({"stack": "pay_*"}, "heal push"),
    ({"stack": "*eu"}, "hold heal push"),
    ({"commit": "AB12A"}, "push"),
    ({"commit": "b12"}, ""),
    ({"resource": "aws_instance.web[39]"}, "push"),
    ({"resource": "aws_instance.web"}, "push"),
    ({"resource": "module.db"}, "hold"),
    ({"resource": "WEB"}, "heal push"),
    ({"resource": "*.aws_db.it"}, "okay hold"),
    ({"resource": LONG}, "heal"),
    ({"resource": "%"}, ""),
    ({"resource": "a.\0\ud800", "stack": "\0", "person": "\0", "commit": "\0"}, ""),
    ({"outcome": "held"}, "hold"),
    ({"outcome": "deferred"}, "hold"),
    ({"cause": "drift"}, "heal"),
    ({"person": "RUÍZ"}, "push"),
    ({"person": "bo@"}, "hold push"),
    ({"person": "robin"}, "okay"),
    ({"since": "2030-01-02", "until": "2030-01-03"}, "hold heal"),
    ({"until": "2030-01-02T12:30+01:00"}, "push"),
    ({"stack": "pay_eu", "outcome": "applied", "resource": "web", "since": "2030-01-02"}, "heal"),
]


def found(runs, **filters):
    return " ".join(one.id for one in runs.search(RunQuery(**filters), 10))


@pytest.fixture
def runs(db):
    with db.writing() as connection:
        for one in RUNS:
            RunTable(db).add_in(connection, one, None)
    return RunTable(db)


@pytest.mark.parametrize("many", [1, 10])
def test_each_filter(runs, monkeypatch, many):
    monkeypatch.setattr("reconciler.daemon.database.run_search._MANY_RUNS", many)
    assert [(given, found(runs, **given)) for given, _ in SEARCHES] == SEARCHES
    assert [one.id for one in runs.search(RunQuery(), 10, visible=StackGlobs(["s*"]))] == ["okay"]
    assert runs.search(RunQuery(), 10, visible=StackGlobs([])) == []


def test_a_row_is_brief_and_names_the_object_that_was_asked_for(runs):
    (push,) = runs.search(RunQuery(resource=MANY[30]), 10)
    assert [one.address for one in push.objects] == [MANY[30], *MANY[:5]]
    assert push.object_count == 40


def test_a_run_is_found_by_how_it_ended(db, runs):
    begun = run("late", "shop", 5, *MANY, outcome=None)
    with db.writing() as connection:
        runs.add_in(connection, begun, None)
    assert found(runs, outcome="running") == "late"
    failure = TimelineEntry(1, "finished", MANY[20], "local-exec", "create", "failure")
    with db.writing() as connection:
        ended = replace(with_failures(begun, [failure]), outcome=RunOutcome.APPLIED)
        runs.update_in(connection, ended)
    assert (found(runs, outcome="running"), found(runs, outcome="failed-step")) == ("", "late")
    assert runs.summary("late").objects[0] == RunObject(MANY[20], "create", "failed")


@pytest.mark.parametrize(
    "given", [{"outcome": "ok"}, {"since": "today"}, {"since": "2030-02-01", "until": "2030-01-01"}]
)
def test_a_filter_that_can_match_nothing_is_refused(given):
    with pytest.raises(QueryError, match=next(iter(given.values()))):
        RunQuery(**given)


def test_the_runs_of_an_earlier_release_are_found(old):
    summary = {"stack": "web", "trigger": "revision", "started": "2030-01-01T00:00:00Z"}
    summary |= {"revision": {"id": ANA.id, "author": ANA.author}, "outcome": "applied"}
    plan = {"changes": [{"address": address, "action": "update"} for address in MANY]}
    step = {"at": 1, "kind": "finished", "address": MANY[9], "step": "file", "outcome": "failure"}
    insert = "INSERT INTO runs (id, stack, started, finished, summary, plan) "
    with old.writing() as connection:
        connection.execute(
            sql.text(f"{insert} VALUES (:id, 'web', 0, true, :summary, :plan)"),
            [
                {
                    "id": f"r{n}",
                    "summary": json.dumps(summary | {"id": f"r{n}"}).encode(),
                    "plan": json.dumps(plan).encode() if n == 120 else None,
                }
                for n in range(150)
            ],
        )
        entries = {"entries": json.dumps([step]).encode()}
        connection.execute(sql.text("INSERT INTO timelines VALUES ('r120', 1, :entries)"), entries)
    old.migrate()
    runs = RunTable(old)
    assert found(runs, resource=MANY[39], outcome="failed-step", person="ana") == "r120"
    assert runs.summary("r120").objects[0] == RunObject(MANY[9], "update", "failed")
    assert len(runs.search(RunQuery(commit="ab12", outcome="applied"), 999)) == 150
