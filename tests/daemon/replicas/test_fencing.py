"""What a former owner can still do, one statement at a time, on real PostgreSQL."""

from contextlib import ExitStack, closing
from functools import partial

import pytest
from msgspec.structs import replace

from reconciler.daemon.database.connection import Database, DatabaseError
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.lease import Lease
from reconciler.daemon.replicas.membership import Membership
from reconciler.daemon.replicas.owners import OwnerRow, Owners
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.workers.leased.backend import DatabaseBackend, DatabaseJournal
from reconciler.daemon.workers.leased.fence import Fence
from reconciler.state.backends.base import Part
from reconciler.state.backends.pg_sessions import PgSessionPool, parse_url
from reconciler.state.errors import LostLockError
from reconciler.state.overrides import StorageOverrides
from tests.rigs.daemon import eventually
from tests.rigs.states import ids, key, save, stored
from tests.state.conftest import local, no_pauses, pg, s3  # noqa: F401


class Owner:
    def __init__(self, world):
        self.membership = Membership(world.parameters, serves=True)
        self.number, self.losses, self._world = self.membership.number, [], world
        self.lease = Lease(database=world.parameters, installation="i", stack="s")

    def take(self):
        owners = self._world.owners
        owners.take(self.number, {"s": owners.rows().get("s", OwnerRow())})
        row = owners.rows()["s"]
        if row.replica == self.number:
            self.lease = replace(self.lease, epoch=row.epoch)
        return row.replica == self.number

    def overrides(self):
        fence = self.fence = Fence(self.lease, partial(self.losses.append, 1))
        return StorageOverrides(
            journal=lambda name: DatabaseJournal(fence, name, "token", lambda: None),
            local=partial(DatabaseBackend, fence),
        )

    def die(self):
        self.membership.close()
        eventually(lambda: self.number not in self._world.owners.members().alive)


class World:
    def __init__(self, url, cleanup):
        self.parameters = parse_url(url)
        self.database = cleanup.enter_context(
            closing(Database.shared(self.parameters, lambda _: self.old.lease.epoch))
        )
        self.database.migrate()
        self.owners = Owners(cleanup.enter_context(closing(PgSessionPool(self.parameters, 1))))
        self.old, self.new = Owner(self), Owner(self)
        for owner in (self.old, self.new):
            cleanup.callback(owner.membership.close)
        assert self.old.take()


@pytest.fixture
def world(database):
    with ExitStack() as cleanup:
        yield World(database, cleanup)


@pytest.mark.parametrize("backend", ["local", "pg", "s3"])
def test_a_successor_reclaims_the_lock_and_the_journal_and_shuts_the_old_owner_out(
    world, backend, request
):
    place, old, new = request.getfixturevalue(backend), world.old, world.new
    store = place.open("old", overrides=old.overrides())
    with store.begin("apply") as stuck:
        stuck.put(key("a"), stored("1"), None)
        stuck.sync()
        assert not new.take()
        assert ids(place.open("reader", overrides=new.overrides()).read()) == {}
        old.die()
        # Until it is replaced it may record what it has done, but it may start nothing.
        stuck.put(key("b"), stored("2"), None)
        with pytest.raises(LostLockError):
            stuck.sync()
        assert old.losses == [1]

        assert new.take()
        successor = place.open("new", overrides=new.overrides())
        assert new.fence.was_interrupted()
        with successor.begin("apply") as running:
            assert ids(running.snapshot) == {"a": "1", "b": "2"}
            stuck.put(key("c"), stored("3"), None)
            for attempt in (stuck.sync, stuck.commit):
                with pytest.raises(LostLockError):
                    attempt()
            stuck.__exit__()
            with pytest.raises(LostLockError):
                store.begin("apply")
            running.put(key("d"), stored("4"), None)
            running.commit()
    assert ids(successor.read()) == {"a": "1", "b": "2", "d": "4"}
    assert not new.fence.was_interrupted()


def test_each_kind_of_write_is_refused_by_the_database_itself(world, local):  # noqa: F811
    old, stacks = world.old, StackTable(world.database)
    overrides, status = old.overrides(), StackStatus(name="s", source="", path="")
    save(local.open(overrides=overrides), a=stored("1"))
    stacks.put([status])
    journal, backend = overrides.journal("j"), overrides.local("default")
    journal.append(b"kept")
    before = backend.read(Part.STATE, None)
    old.die()
    assert world.new.take()
    for write in (
        partial(journal.append, b"late"),
        partial(journal.replace, []),
        partial(backend.write, Part.STATE, b"{}", before.tag),
        partial(backend.write, Part.RECORDS, b"{}", ""),
    ):
        with pytest.raises(LostLockError):
            write()
    for write in (
        partial(stacks.put, [replace(status, reason="late")]),
        partial(stacks.forget, "s"),
        partial(stacks.claim, "s", ["backend x"]),
        partial(stacks.clear_answer, "s", "approved", "plan"),
    ):
        with pytest.raises(DatabaseError, match="taken the stack over"):
            write()
    assert (journal.read(), backend.read(Part.STATE, None)) == ([b"kept"], before)
    assert stacks.status("s") == status


def test_a_takeover_neither_waits_for_a_write_under_way_nor_passes_it(world):
    with world.database.writing("s"):
        world.old.die()
        assert not world.new.take()
    assert world.new.take()


def test_a_stack_whose_apply_began_after_it_was_seen_idle_is_not_taken(world):
    seen = world.owners.rows()
    world.old.overrides()
    world.old.fence.enter()
    world.old.die()
    world.owners.take(world.new.number, seen)
    assert world.owners.rows()["s"].replica == world.old.number
    world.old.fence.leave()
