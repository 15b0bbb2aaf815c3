"""Records that a backend does not take are kept in the private directory."""

import psycopg
import pytest

from reconciler.daemon.workers.leased.replicated_files import read_files, restore_files
from reconciler.state.errors import StorageError, storage_error
from reconciler.state.migration import migrate
from reconciler.state.overrides import StorageOverrides
from tests.rigs.states import RECORD, ids, key, save, stored

DENIED = 403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


def deny(front, methods=("GET", "PUT"), listing=False):
    def policy(request):
        if request.path.endswith(".records") and request.method in methods:
            return DENIED
        return DENIED if listing and "list-type" in request.query else None

    front.intercept = policy


def private(place, machine="here"):
    return place.arguments(machine)["private_directory"]


@pytest.mark.parametrize("methods", [("GET", "PUT"), ("PUT",)])
def test_denied_records_stay_private_until_the_backend_takes_them(s3, s3_front, methods):
    deny(s3_front, methods)
    store = s3.open()
    save(store, RECORD, a=stored("1"))
    found = s3.open().read()
    assert found.records.objects == {key("a"): RECORD}
    assert [each.summary for each in found.warnings] == ["The records are not kept with the state"]
    assert not s3.open("elsewhere").read().records.objects

    deny(s3_front, methods=())
    assert not save(store, RECORD, b=stored("2")).warnings
    assert s3.open("elsewhere").read().records.objects.keys() == {key("a"), key("b")}
    assert not list(private(s3).rglob("*.records"))


def test_checks_do_not_repeat_a_denied_read(s3, s3_front):
    deny(s3_front)
    store = s3.open()
    assert store.read() is store.read()
    assert sum(each.path.endswith(".records") for each in s3_front.requests) == 1


@pytest.mark.parametrize(("machine", "listing"), [("here", True), ("elsewhere", False)])
def test_records_that_exist_and_cannot_be_read_are_an_error(s3, s3_front, machine, listing):
    save(s3.open(), RECORD, a=stored("1"))
    deny(s3_front, listing=listing)
    with pytest.raises(StorageError, match="records are stored there"):
        s3.open(machine).read()


@pytest.mark.parametrize(("kind", "server"), [("gcs", "gcs_server"), ("azurerm", "azure_server")])
def test_other_stores_tell_by_a_listing_too(request, kind, server):
    place, front = map(request.getfixturevalue, (kind, server))
    deny(front, ("GET", "HEAD"))
    save(place.open(), RECORD, a=stored("1"))
    assert place.open().read().records.objects == {key("a"): RECORD}
    deny(front, methods=())
    save(place.open(), RECORD, b=stored("2"))
    deny(front, ("GET", "HEAD"))
    with pytest.raises(StorageError, match="records are stored there"):
        place.open("elsewhere").read()


def test_records_that_exist_and_cannot_be_written_wait_in_the_journal(s3, s3_front):
    save(s3.open(), RECORD, a=stored("1"))
    deny(s3_front, ("PUT",))
    with pytest.raises(StorageError, match="safe in the journal"):
        save(s3.open(), RECORD, b=stored("2"))
    assert ids(s3.open("elsewhere").read()) == {"a": "1", "b": "2"}
    assert len(s3.open().read().records.objects) == 2


def test_private_records_are_replicated_before_the_journal_is_emptied(s3, s3_front):
    deny(s3_front)
    outage = [storage_error("use the database", "it is down")]

    def replicate():
        if outage:
            raise outage.pop()
        restore_files(private(s3, "successor"), read_files(private(s3)))

    save(s3.open(overrides=StorageOverrides(replicate=replicate)), RECORD, a=stored("1"))
    assert s3.open("successor").read().records.objects == {key("a"): RECORD}


def test_private_records_move_with_their_state(s3, s3_front, local):
    deny(s3_front)
    save(s3.open(), RECORD, a=stored("1"))
    local.environment = s3.environment
    migrate(**local.arguments())
    assert local.open("elsewhere").read().records.objects == {key("a"): RECORD}


def test_without_a_table_for_them_records_are_private(pg, database):
    save(pg.open(), a=stored("1"))
    pg.settings["skip_table_creation"] = True
    (warning,) = save(pg.open(), RECORD, b=stored("2")).warnings
    assert pg.open().read().records.objects == {key("b"): RECORD}
    with psycopg.connect(database) as connection:
        connection.execute(warning.detail.partition("with: ")[2].partition(". The ")[0])
    save(pg.open(), RECORD, c=stored("3"))
    assert len(pg.open("elsewhere").read().records.objects) == 2
