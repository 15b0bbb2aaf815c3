"""A database that release 0.1.0 wrote opens whole."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sql

from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.stack_status import (
    DriftStatus,
    HandledRequests,
    Notified,
    PendingPlan,
    RetryStatus,
    StackStatus,
    StateSummary,
    Usage,
)
from reconciler.daemon.status import Phase
from reconciler.daemon.views import DriftView
from reconciler.language.address_parsing import parse_instance
from reconciler.policy.releases import hold_keys
from reconciler.sources.base import Revision
from reconciler.state.model import ObjectKey

EVERY_FIELD = Path(__file__).with_name("status-0.1.0.json").read_bytes()
"""Encoded by that release, with none of the 37 fields at its default."""
FINDINGS = [
    {"cause": "rule", "addresses": ["aws_vpc.main"]},
    {"cause": "max_destroy", "addresses": ['module.cache.aws_instance.node["é"]']},
]


def day(number):
    return datetime(2030, 1, number, tzinfo=UTC)


@pytest.fixture
def upgraded(old):
    with old.writing() as connection:
        connection.execute(
            sql.text("INSERT INTO stacks (name, memory, paused_by) VALUES (:name, :memory, :by)"),
            [
                {"name": "db", "memory": EVERY_FIELD, "by": "kim"},
                {"name": "new", "memory": b'{"name":"new","source":"s","path":"."}', "by": ""},
            ],
        )
        connection.execute(
            sql.text("INSERT INTO stacks (name, memory) VALUES ('cache', :memory)"),
            {"memory": b'{"name":"cache","source":"s","path":".","plan_id":"p2"}'},
        )
        connection.exec_driver_sql("UPDATE stacks SET approved='p', approver='lee' WHERE name='db'")
        connection.execute(sql.text("INSERT INTO keys VALUES ('plans', :key)"), {"key": b"k"})
        connection.execute(
            sql.text("INSERT INTO stack_parts VALUES ('cache', 'plan', :body)"),
            {"body": json.dumps({"verdict": {"findings": FINDINGS}}).encode()},
        )
        connection.exec_driver_sql("INSERT INTO claims VALUES ('lineage l', 'db')")
    old.migrate()
    return StackTable(old)


def test_every_field_of_a_status_is_kept(upgraded):
    assert upgraded.status("new") == StackStatus(name="new", source="s", path=".")
    assert upgraded.status("db") == StackStatus(
        name="db",
        source="infra",
        path="envs/é",
        entry="{dir} infra envs/*",
        depends_on=("net",),
        phase=Phase.HELD,
        reason="Held.",
        since=day(1),
        revision=Revision(id="c2", tree="t", home="/data/infra", time=day(2), is_commit=True),
        changed_by="c2",
        settings="digest",
        inputs=("envs/é",),
        folder_gone=True,
        settled_at=day(3),
        synced_revision="c1",
        source_identity="git://x",
        state=StateSummary(lineage="l", serial=7, managed=3),
        usage=Usage((("local-exec", "create"),)),
        plan=PendingPlan(id="p1", changes={"delete": 1}),
        retry=RetryStatus(attempts=2, due_at=day(4), failure="Error: no"),
        drift=DriftStatus(
            interval=60.0,
            last_check=day(6),
            objects=(DriftView("a.b", "a", "changed"),),
            unhealed=("a.b",),
            heal_requested=True,
            timer_changes={"a.b": 5},
            flapping=True,
        ),
        handled=HandledRequests(sync="s1", accept="a1"),
        notified=Notified(events={"held": "p1"}, commit_status="c2 held"),
        last_success=day(5),
        last_duration=0.5,
        last_run="r1",
    )


def test_a_held_destroy_is_remembered(upgraded):
    address = parse_instance(FINDINGS[1]["addresses"][0])
    change = SimpleNamespace(address=address, moved_from=None, key=ObjectKey(address))
    assert upgraded.status("cache").holds.held == {hold_keys(change, b"k")[0]: "max_destroy"}


def test_pauses_and_claims_are_kept(upgraded):
    assert upgraded.requests()["db"].paused_by == "kim"
    assert upgraded.claim("new", ["lineage l"]) == "db"


def test_an_approval_is_kept(upgraded, old):
    (approval,) = ApprovalTable(old).read("db", upgraded.requests()["db"].approved)
    assert approval.by.name == "lee"
