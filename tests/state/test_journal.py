"""What a run leaves when it stops early, and what the next one makes of it."""

import os
import random
import shutil

import pytest
from msgspec import structs

from reconciler.language.diagnostics import DiagnosticError
from reconciler.state.journal import FileJournal
from reconciler.state.model import Intent, Operation, Record, StoredOutput
from tests.rigs.states import PROVIDER, RECORD, Place, creating, ids, key, save, stored


def journal_of(place):
    (path,) = place.directory.parent.rglob("*.journal")
    return path


def interrupted(place, *changes):
    """A run that syncs after each change and never commits."""
    with place.open().begin("apply") as transaction:
        for change in changes:
            if isinstance(change, Intent):
                transaction.intend(change)
            else:
                transaction.put(*change, change[1] and RECORD)
            transaction.sync()


def test_reading_creates_no_file(local):
    local.open().read()
    assert [path.name for path in local.directory.parent.rglob("*")] == ["stack"]


def test_a_plain_apply_leaves_one_private_file_beside_the_configuration(local):
    save(local.open())
    assert not list(local.directory.iterdir())
    save(local.open(), a=stored("1"))
    (path,) = local.directory.iterdir()
    assert (path.name, path.stat().st_mode & 0o777) == ("terraform.tfstate", 0o600)


def test_a_linked_state_file_stays_a_link(local, tmp_path):
    (local.directory / "terraform.tfstate").symlink_to(tmp_path / "real")
    save(local.open(), a=stored("1"))
    assert (local.directory / "terraform.tfstate").is_symlink()
    assert b'"id":"1"' in (tmp_path / "real").read_bytes()


def test_what_was_synced_is_recovered_and_the_rest_dropped(local):
    with local.open().begin("apply") as transaction:
        transaction.put(key("a"), stored("1"), RECORD)
        transaction.put_outputs({"o": StoredOutput(1)})
        transaction.put_notes("r", {})
        transaction.intend(creating("b"))
        transaction.intend(Intent(key("a"), Operation.DELETE, PROVIDER))
        transaction.sync()
        transaction.put(key("c"), stored("3"), None)
        live = local.open().read()
        assert not (live.state.objects or live.unsettled or live.recovered)
    store = local.open()
    found = store.read()
    assert found is store.read() and found.version == local.open().read().version != live.version
    assert (ids(found), found.unsettled, found.recovered) == ({"a": "1"}, (creating("b"),), True)
    with store.begin("apply", found.version):
        written = local.open("elsewhere").read()
    assert written.records.objects == {key("a"): RECORD}
    assert (written.state.outputs["o"].value, written.records.revision) == (1, "r")


def test_an_open_create_stays_until_it_is_settled(local, always_fold):
    interrupted(local, creating("a"), (key("b"), stored("2")))
    store = local.open()
    assert save(store, c=stored("3")).unsettled == (creating("a"),)
    assert store.read().version == local.open().read().version
    with store.begin("apply") as transaction:
        transaction.settle(key("a"))
        assert not transaction.commit().unsettled
    assert not list(local.directory.parent.rglob("*.journal"))


def test_a_journal_cut_anywhere_gives_the_groups_before_the_cut(local):
    interrupted(local, *[(key(name), stored(name)) for name in "abc"])
    path = journal_of(local)
    data = path.read_bytes().rstrip(b"\0")
    for end in range(data.index(b"\n") + 1, len(data) + 1):
        path.write_bytes(data[:end] + b"\0" * 9)
        whole = data[: end + 1].count(b"\n") - 1
        assert list(ids(local.open().read())) == list("abc")[:whole]


def test_damage_before_the_end_and_a_newer_format_are_refused(local):
    interrupted(local, *[(key(name), stored(name)) for name in "abc"])
    path = journal_of(local)
    data = path.read_bytes()
    path.write_bytes(data.replace(b'"id":"b"', b'"id":"x"'))
    with pytest.raises(DiagnosticError, match="line 3 fails its checksum"):
        local.open().begin("apply")
    path.write_bytes(data.replace(b"journal 2", b"journal 3"))
    with pytest.raises(DiagnosticError, match="newer format"):
        local.open().read()


def test_odd_entries_are_refused_or_read(local):
    interrupted(local, creating("a"), (key("a"), stored("1")))
    journal, chance, refused = FileJournal(journal_of(local)), random.Random(1), 0
    first, second = journal.read()
    for _ in range(300):
        at = chance.randrange(len(second))
        journal.replace([first, second[:at] + chance.choice([b"", b"0", b'"']) + second[at + 1 :]])
        try:
            local.open().read()
        except DiagnosticError:
            refused += 1
    journal.release()
    assert refused


def test_a_copied_journal_has_another_token(tmp_path):
    original = FileJournal(tmp_path / "a/x.journal")
    token = original.claim()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    copy = FileJournal(tmp_path / "b/x.journal")
    assert copy.claim() not in (None, token)
    copy.release()
    original.release()
    assert original.claim() == token
    original.release()


A, B, OLD = key("a"), key("b"), key("a", deposed="00000001")
REPLACED = [(A, None), creating("a"), (A, stored("ours"))]
DEPOSING = [(OLD, stored("old")), (A, None), creating("a"), (A, stored("ours"))]
MOVED = [(B, stored("old")), (A, None)]


@pytest.mark.parametrize(
    ("ours", "theirs", "current", "deposed", "warns"),
    [
        ([(A, stored("old", "x"))], {"b": stored("new")}, {"a": "old", "b": "new"}, [], False),
        ([(A, stored("old", "x"))], {"a": None}, {}, [], True),
        ([(A, stored("old", "x"))], {"a": stored("new")}, {"a": "new"}, [], True),
        ([(A, None)], {"a": stored("new")}, {"a": "new"}, [], True),
        (REPLACED, {"a": None}, {"a": "ours"}, [], False),
        (REPLACED, {"a": stored("new")}, {"a": "new"}, ["ours"], True),
        (REPLACED, {"a": stored("ours", "imported")}, {"a": "ours"}, [], True),
        (DEPOSING, {"a": stored("old", "updated")}, {"a": "old"}, ["ours"], True),
        (DEPOSING, {"a": stored("new")}, {"a": "new"}, ["old", "ours"], True),
        (MOVED, {"a": stored("old", "updated")}, {"a": "old"}, [], True),
        (MOVED, {"a": None, "c": stored("old")}, {"c": "old"}, [], True),
        (MOVED, {"c": stored("new")}, {"b": "old", "c": "new"}, [], False),
        (
            [creating("b"), (B, stored("ours"))],
            {"c": stored("ours")},
            {"a": "old", "c": "ours"},
            [],
            True,
        ),
        (
            [creating("b"), (B, stored("ours"))],
            {"c": stored("ours", "another object with that id")},
            {"a": "old", "b": "ours", "c": "ours"},
            [],
            True,
        ),
    ],
)
def test_a_later_writer_loses_nothing_and_neither_do_we(
    local, ours, theirs, current, deposed, warns
):
    save(local.open(), a=stored("old"))
    interrupted(local, *ours)
    written = save(local.open("elsewhere"), Record(prevent_destroy=True), **theirs)
    journal = journal_of(local).read_bytes(), journal_of(local)
    assert bool(local.open().read().warnings) == warns
    for _ in ("recovery", "the same again, as after a kill before the journal was emptied"):
        journal[1].write_bytes(journal[0])
        merged = save(local.open())
        assert {name: one for name, one in ids(merged).items() if " " not in name} == current
        assert sorted(one for name, one in ids(merged).items() if " " in name) == deposed
        for name in filter(theirs.get, theirs):
            assert merged.state.objects[key(name)] == written.state.objects[key(name)]
            assert merged.records.objects[key(name)] == Record(prevent_destroy=True)
        assert merged.records.objects.keys() <= merged.state.objects.keys()


def test_a_rewrite_that_only_tidies_is_no_clash(local):
    save(local.open(), a=stored("1"))
    interrupted(local, (A, stored("1", "ours")))
    save(local.open("elsewhere"), a=structs.replace(stored("1"), dependencies=("x.y",)))
    found = local.open().read()
    assert (found.state.objects[A], found.warnings) == (stored("1", "ours"), ())


def _random_run(store, chance, done):
    """Reports each group through `done`, before and after its sync."""
    with store.begin("apply") as transaction:
        for step in range(6):
            for name in chance.sample("abcd", 2):
                one = chance.choice([None, stored(f"{name}{step}")])
                record = one and structs.replace(RECORD, revision=one.attributes["id"])
                transaction.put(key(name), one, record)
            done()
            transaction.sync()
            done()
        transaction.commit()


def test_a_kill_at_any_system_call_loses_no_synced_group(tmp_path, monkeypatch, always_fold):
    """Each state of the disk is copied aside, which is what a kill at that moment would leave."""
    live, copies, marks = tmp_path / "live", [], []
    live.mkdir()
    copying = False

    def copy_first(call):
        def wrapped(*arguments, **keywords):
            nonlocal copying
            if not copying:
                copying = True
                copies.append((shutil.copytree(live, tmp_path / str(len(copies))), len(marks)))
                copying = False
            return call(*arguments, **keywords)

        return wrapped

    with monkeypatch.context() as patch:
        patch.setattr("reconciler.state.journal._RESERVE", 512)
        for name in ("pwrite", "ftruncate", "replace", "unlink", "link", "fsync"):
            patch.setattr(os, name, copy_first(getattr(os, name)))
        _random_run(Place(live / "stack").open(), random.Random(1), lambda: marks.append(0))

    chance, expected = random.Random(1), [{}]
    for step in range(6):
        changes = {n: chance.choice([None, f"{n}{step}"]) for n in chance.sample("abcd", 2)}
        expected.append({n: one for n, one in (expected[-1] | changes).items() if one})
    assert len(copies) > 100
    for directory, mark in copies:
        found = save(Place(directory / "stack").open())
        assert ids(found) in expected[mark // 2 : (mark + 1) // 2 + 1]
        assert {k.address.name: r.revision for k, r in found.records.objects.items()} == ids(found)
