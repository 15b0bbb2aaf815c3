from functools import partial

import pytest
from msgspec.structs import replace

from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.database.write_queue import WriteQueue
from reconciler.daemon.stack_status import StackStatus

A, B = (StackStatus(name=name, source="s", path=name) for name in "ab")


@pytest.fixture
def stacks(db):
    return StackTable(db)


def rename_table(db, old, new):
    with db.writing() as connection:
        connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")


def test_writes_outlast_an_outage_and_keep_their_order(db, stacks):
    queue = WriteQueue(stacks)
    rename_table(db, "stacks", "away")
    queue.add_statuses([A, B])
    queue.write_or_add(partial(stacks.claim, "a", ["backend x"]))
    queue.write_or_add(partial(stacks.forget, "b"))
    queue.add_statuses([replace(A, reason="older")])
    queue.add_statuses([replace(A, reason="newer")])
    with pytest.raises(DatabaseError):
        queue.flush()
    rename_table(db, "away", "stacks")
    queue.start()
    queue.drain(60)
    assert stacks.statuses() == {"a": replace(A, reason="newer")}
    assert stacks.claim("b", ["backend x"]) == "a"


def test_a_write_that_can_never_succeed_holds_up_no_other(stacks):
    queue = WriteQueue(stacks)
    queue.add(partial(stacks.claim, "no such stack", ["backend x"]))
    queue.add(lambda: 1 / 0)
    queue.write_or_add(partial(stacks.put, [A]))
    assert stacks.statuses() == {"a": A}
