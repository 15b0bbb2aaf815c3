"""A backend or a disk that fails in the middle of an apply."""

import errno
from contextlib import suppress

import pytest

from reconciler.state.backends.base import Part
from reconciler.state.errors import LostLockError, StorageError, storage_error
from reconciler.state.model import State
from reconciler.state.pushing import records_after
from tests.rigs.states import RECORD, creating, ids, key, save, stored


def full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_disk_that_is_nearly_full_starts_nothing(local, monkeypatch):
    monkeypatch.setattr("os.posix_fallocate", full)
    with local.open().begin("apply") as transaction:
        transaction.intend(creating("a"))
        with pytest.raises(StorageError, match="No space left"):
            transaction.sync()
        transaction.settle(key("a"))
        assert not transaction.commit().unsettled


def test_results_that_no_disk_takes_are_named_held_and_written_later(local, monkeypatch):
    store = local.open()
    save(store, a=stored("1"))
    with store.begin("apply") as transaction, monkeypatch.context() as patch:
        transaction.intend(creating("b"))
        transaction.sync()
        patch.setattr("os.pwrite", full)
        transaction.put(key("b"), stored("2"), RECORD)
        with pytest.raises(StorageError):
            transaction.sync()
        with pytest.raises(StorageError, match=r"(?s)could not be saved.*terraform_data\.b"):
            transaction.commit()
    assert ids(local.open().read()) == {"a": "1"}
    assert local.open().read().unsettled == (creating("b"),)
    assert (ids(store.read()), store.read().unsettled) == ({"a": "1", "b": "2"}, ())
    save(store)
    assert local.open("elsewhere").read().records.objects == {key("b"): RECORD}


def test_with_a_full_disk_results_go_straight_to_a_remote_backend(pg, monkeypatch):
    store = pg.open()
    save(store, a=stored("1"))
    with store.begin("apply") as transaction:
        monkeypatch.setattr("os.pwrite", full)
        transaction.put(key("b"), stored("2"), None)
        with pytest.raises(StorageError):
            transaction.sync()
    monkeypatch.undo()
    assert ids(pg.open("elsewhere").read()) == {"a": "1", "b": "2"}


def test_a_database_that_goes_down_costs_no_result(pg, postgres, always_fold):
    store = pg.open()
    with store.begin("apply") as transaction:
        postgres.stop()
        try:
            for name in "ab":
                transaction.put(key(name), stored(name), RECORD)
                with pytest.raises(LostLockError):
                    transaction.sync()
            with pytest.raises(StorageError, match="Cannot read"):
                pg.open().read()
        finally:
            postgres.start()
    save(store)
    assert ids(pg.open("elsewhere").read()) == {"a": "a", "b": "b"}


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("failing", list(Part))
def test_a_failed_write_is_tried_again_whether_or_not_it_landed(
    s3, monkeypatch, always_fold, lands, failing
):
    store = s3.open()
    write = store.backend.write

    def unanswered(part, *arguments):
        tag = write(part, *arguments) if lands or part is not failing else None
        if part is failing:
            raise storage_error("write", "timed out")
        return tag

    with store.begin("apply") as transaction:
        with monkeypatch.context() as patch:
            patch.setattr(store.backend, "write", unanswered)
            transaction.put(key("a"), stored("1"), RECORD)
            with pytest.raises(StorageError):
                transaction.sync()
        transaction.put(key("b"), stored("2"), RECORD)
        with pytest.raises(StorageError):
            transaction.sync()
        transaction.commit()
    found = s3.open("elsewhere").read()
    assert (ids(found), len(found.records.objects)) == ({"a": "1", "b": "2"}, 2)


@pytest.mark.parametrize("replace", [False, True])
def test_a_write_by_someone_who_ignored_the_lock_is_kept(local, replace):
    store, path = local.open(), local.directory / "terraform.tfstate"
    save(store, a=stored("1"))
    with store.begin("apply") as transaction:
        theirs = path.read_bytes().replace(b'"id":"1"', b'"id":"9"')
        if replace:
            path.unlink()
        path.write_bytes(theirs)
        transaction.put(key("b"), stored("2"), None)
        with pytest.raises(LostLockError):
            transaction.commit()
    assert path.read_bytes() == theirs
    assert ids(save(store)) == {"a": "9", "b": "2"}


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_push_that_is_cut_short_gives_no_object_the_record_of_another(local, monkeypatch, writes):
    store = local.open()
    before = save(store, RECORD, replaced=stored("old"), kept=stored("kept"), gone=stored("gone"))
    objects = {key("replaced"): stored("new"), key("kept"): stored("kept")}
    pushed, write, left = State(objects=objects), store.backend.write, iter(range(writes))

    def until_killed(*arguments):
        next(left)
        return write(*arguments)

    monkeypatch.setattr(store.backend, "write", until_killed)
    with store.begin("state push") as transaction, suppress(StopIteration):
        transaction.overwrite(pushed, records_after(pushed, before))
    after = local.open("elsewhere").read()
    recorded = {name for at, name in ids(after).items() if key(at) in after.records.objects}
    assert recorded - {"old"} == set(ids(after).values()) & {"kept", "gone"}
