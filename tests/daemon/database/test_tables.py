"""The same code on SQLite and on PostgreSQL."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

from reconciler.daemon.database import tables
from reconciler.daemon.database.connection import LAYOUT, Database, DatabaseError
from reconciler.daemon.database.runs import RunTable
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.history import RunQuery
from reconciler.daemon.stack_status import OperatorRequests, RetryStatus, StackStatus
from reconciler.daemon.status import RunOutcome, Trigger
from reconciler.daemon.views import RunSummary, TimelineEntry
from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.backends.pg_sessions import parse_url

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def stacks(db):
    table = StackTable(db)
    table.put([StackStatus(name=name, source="s", path=name) for name in "ab"])
    return table


def add_run(db, name, stack="a", days_ago=0, finished=NOW):
    started = NOW - timedelta(days=days_ago)
    run = RunSummary(
        id=name,
        stack=stack,
        trigger=Trigger.SYNC,
        revision=None,
        started=started,
        finished=finished,
    )
    with db.writing() as connection:
        RunTable(db).add_in(connection, run, None)
    return run


@pytest.mark.parametrize("before", ["empty", "old"])
def test_a_new_and_an_upgraded_database_have_the_tables_that_the_code_uses(empty, request, before):
    db = request.getfixturevalue(before)
    db.migrate()
    with db.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == LAYOUT
        assert compare_metadata(context, tables.metadata) == []
    assert db.key("plans") == db.key("plans") != db.key("other")


@pytest.mark.parametrize(("layout", "why"), [("9999", "newer reconciler"), ("0007", "upgraded")])
def test_an_unknown_layout_is_refused(db, layout, why):
    with db.writing() as connection:
        connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{layout}'")
    with pytest.raises(DiagnosticError, match=why):
        db.migrate()


def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path):
    file = tmp_path / "reconciler.db"
    file.write_text("not a database" * 100)
    with pytest.raises(DatabaseError, match=r"reconciler\.db"):
        Database.in_file(file).migrate()
    assert file.read_text() == "not a database" * 100


def test_status_and_requests_are_written_apart(stacks):
    stacks.put_requests("a", approved="one", approver="kim")
    stacks.put([replace(stacks.status("a"), retry=RetryStatus(attempts=2))])
    stacks.clear_answer("a", "approved", "an older plan")
    assert stacks.requests() == {
        "a": OperatorRequests(approved="one", approver="kim"),
        "b": OperatorRequests(),
    }
    stacks.clear_answer("a", "approved", "one")
    assert (stacks.requests("a")["a"].approved, stacks.status("a").retry.attempts) == ("", 2)


def test_a_state_has_one_claimant(stacks):
    assert stacks.claim("a", ["place", "lineage"]) is None
    assert stacks.claim("b", ["own"]) is None
    assert stacks.claim("b", ["copy", "lineage"]) == "a"
    assert stacks.claim("a", ["own"]) == "b", "a refused claim gives nothing up"
    assert stacks.claim("b", ["place", "lineage"], by_force=True) is None
    assert stacks.claim("a", ["place", "lineage"]) == "b"
    stacks.forget("b")
    assert stacks.claim("a", ["place", "lineage"]) is None


def test_a_timeline_is_followed_from_a_cursor_and_closed_after_a_crash(db):
    runs, entry = RunTable(db), TimelineEntry(0.5, "output", "a.b", "local-exec", text="é\0")
    add_run(db, "run", finished=None)
    with db.writing() as connection:
        runs.append_in(connection, "run", 1, [entry, entry])
    first = runs.timeline("run", 0)
    assert (first.entries, first.finished) == ((entry, entry), False)
    runs.close_unfinished(["a"], NOW + timedelta(hours=3))
    rest = runs.timeline("run", first.cursor)
    assert (rest.entries, rest.finished) == ((), True)
    run = runs.summary("run")
    assert (run.outcome, run.finished - run.started) == (RunOutcome.FAILED, timedelta(seconds=0.5))


def test_history_is_paged_and_pruned(db):
    runs = RunTable(db)
    add_run(db, "only", stack="b", days_ago=400)
    for number, age in enumerate([300, 3, 2, 1]):
        add_run(db, f"r{number}", days_ago=age)
    assert [run.id for run in runs.search(RunQuery(stack="a"), 2, before="r2")] == ["r1", "r0"]
    runs.prune(NOW - timedelta(days=90), keep=10)
    assert [run.id for run in runs.search(RunQuery(), 10)] == ["r3", "r2", "r1", "only"]
    runs.prune(NOW - timedelta(days=90), keep=1)
    assert [run.id for run in runs.search(RunQuery(), 10)] == ["r3", "only"]


def test_a_statement_that_waits_for_a_lock_fails_in_the_end(database, monkeypatch):
    monkeypatch.setattr("reconciler.daemon.database.postgres._STATEMENT_SECONDS", 0.2)
    with closing(Database.shared(parse_url(database))) as db:
        db.migrate()
        with db.writing() as other:
            other.exec_driver_sql("LOCK TABLE stacks")
            with pytest.raises(DatabaseError, match="statement timeout"):
                StackTable(db).statuses()
