import errno
import shutil
import threading
import time

import pytest
from structlog.testing import capture_logs
from watchdog.observers import Observer

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.checkout import check_out
from reconciler.sources.directory import settling
from tests.rigs.git import Link, write_files


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0.02)
    monkeypatch.setattr(settling, "SHRUNK_QUIET_SECONDS", 0.04)
    write_files(tmp_path / "lab", {"main.tf": "1", "page.html": "1", "up.sh": "1", "log": ""})
    return tmp_path / "lab"


def run(source, reads=(), writes=None, folders=()):
    with check_out(source.fetch(), "s", ".") as tree:
        tree.inputs([tree.directory / f for f in (".", *folders)], [tree.root / r for r in reads])
        if writes:
            tree.will_write()
            write_files(tree.directory, writes)
    return tree


def test_in_place_links_and_globs_lead_to_inputs(root, directory_source):
    write_files(root, {"now": Link("v1"), "v1/a.txt": "1", "v2/a.txt": "2", "docs/a.md": ""})
    source = directory_source(root)
    run(source, reads=["now/a.txt", "docs/*.md"])
    for files in ({"v1/a.txt": "3"}, {"now": Link("v2")}, {"docs/new.md": ""}):
        before = source.fetch()
        write_files(root, files)
        assert source.changed(before, source.fetch()) == set(files)
    before = source.fetch()
    write_files(root, {"docs/a.txt": ""})
    assert source.fetch().id == before.id


def test_a_writable_directory_is_used_in_place(root, directory_source):
    source = directory_source(root)
    first = source.fetch()
    tree = run(source)
    assert (tree.directory, tree.in_place, tree.file_history) == (root, True, None)
    for name in ("main.tf", "up.sh", "new/x.tf", "a.auto.tfvars"):
        before = source.fetch()
        write_files(root, {name: "2"})
        after = source.fetch()
        assert after.id != before.id != "" and source.changed(before, after) == {name}
    write_files(root, {"main.tf": "1", "up.sh": "1", "new": None, "a.auto.tfvars": None})
    assert source.fetch().id == first.id


def test_what_is_no_input_makes_no_revision(root, directory_source):
    source = directory_source(root)
    first = source.fetch()
    noise = [".main.tf.swp", "main.tf~", "#main.tf#", "4913", "terraform.tfstate", "log"]
    noise += [".git/x.tf", ".terraform/modules/m/x.tf", "page.html"]
    write_files(root, {**dict.fromkeys(noise, "x"), ".#main.tf": Link("me@host"), "main.tf": "1"})
    assert source.fetch() == directory_source(root).fetch() == first


def test_a_file_counts_once_a_plan_has_read_it(root, directory_source):
    write_files(root, {"../modules/m/x.tf": "1"})
    source = directory_source(root)
    first = source.fetch()
    run(source, reads=["page.html"], folders=["../modules/m"])
    assert source.fetch().id == directory_source(root).fetch().id == first.id
    for name in ("page.html", "../modules/m/x.tf"):
        before = source.fetch()
        write_files(root, {name: "2"})
        after = source.fetch()
        assert after.id != before.id and source.changed(before, after) == {name}


def test_deleting_a_file_that_a_plan_has_read_makes_a_revision(root, directory_source):
    source = directory_source(root)
    run(source, reads=["page.html"])
    before = source.fetch()
    write_files(root, {"page.html": None})
    assert source.fetch().id != before.id


def test_a_stack_s_own_writes_make_no_revision(root, directory_source):
    source = directory_source(root)
    first = source.fetch()
    run(source, reads=["made.txt"], writes={"made.sh": "1", "made.txt": "1", "log": "ran"})
    assert source.fetch().id == first.id
    write_files(root, {"made.sh": "tampered, which is drift"})
    assert source.fetch().id == directory_source(root).fetch().id == first.id


def test_a_stack_that_rewrites_its_own_input_comes_to_rest(root, directory_source):
    source, ids = directory_source(root), []
    for count in range(4):
        run(source, reads=["page.html"], writes={"page.html": str(count + 10)})
        ids.append(source.fetch().id)
    assert ids[-1] == ids[-2]


def test_an_edit_during_an_apply_is_not_lost(root, directory_source):
    source = directory_source(root)
    first = source.fetch()
    run(source, writes={"up.sh": "mended"})
    assert source.fetch().id != first.id


def test_a_burst_is_read_when_it_is_over(root, directory_source, monkeypatch):
    burst = [{"b.tf": "whole"}, {"b.tf": "half"}, {"a.tf": "whole"}]
    monkeypatch.setattr(time, "sleep", lambda _: burst and write_files(root, burst.pop()))
    with check_out(directory_source(root, in_place=False).fetch(), "s", ".") as tree:
        assert [(tree.directory / name).read_text() for name in ("a.tf", "b.tf")] == ["whole"] * 2


def test_a_run_in_place_waits_for_a_file_that_is_being_written(root, directory_source, monkeypatch):
    revision = directory_source(root).fetch()
    write_files(root, {"main.tf": ""})
    monkeypatch.setattr(settling, "SHRUNK_QUIET_SECONDS", 600)
    monkeypatch.setattr(time, "sleep", lambda _: write_files(root, {"main.tf": "1"}))
    with check_out(revision, "s", ".") as tree:
        assert (tree.directory / "main.tf").read_text() == "1"


def test_a_directory_that_holds_only_its_state_is_a_revision(root, directory_source):
    source = directory_source(root)
    first = source.fetch()
    write_files(root, {**{path.name: None for path in root.iterdir()}, "terraform.tfstate": "{}"})
    assert source.changed(first, source.fetch()) == {"main.tf", "up.sh"}


def test_a_vanished_or_emptied_directory_is_an_error(root, directory_source):
    source = directory_source(root)
    last = source.fetch()
    shutil.rmtree(root)
    for _ in range(2):
        with pytest.raises(SourceError, match="lab"):
            source.fetch()
        with pytest.raises(SourceError), check_out(last, "s", "."):
            pass
        root.mkdir(exist_ok=True)
    assert source.last() == last


def test_a_read_only_directory_is_copied(root, directory_source):
    write_files(root, {"terraform.tfstate": "seed"})
    root.chmod(0o555)
    tree = run(directory_source(root), writes={"out": ""})
    root.chmod(0o755)
    assert not tree.in_place and tree.seed_state() == b"seed"
    assert not (root / "out").exists()
    assert not run(directory_source(root)).in_place


@pytest.mark.parametrize("link", ["current", "..data"])
def test_a_swapped_link_is_seen_and_copied_to_one_path(tmp_path, directory_source, link):
    mount = tmp_path / "mount"
    write_files(mount, {"..1/main.tf": "1", link: Link("..1"), "main.tf": Link(f"{link}/main.tf")})
    source = directory_source(mount if link == "..data" else mount / link)
    first = run(source, writes={"out": "mine"})
    woken = threading.Event()
    source.watch(woken.set)
    write_files(mount, {"..2/main.tf": "2", "next": Link("..2")})
    (mount / "next").replace(mount / link)
    assert woken.wait(20)
    second = run(source)
    assert second.directory == first.directory and not second.in_place
    assert {p.name: p.read_text() for p in second.root.iterdir()} == {"main.tf": "2", "out": "mine"}


def test_an_edit_wakes_the_watcher(root, directory_source):
    source, woken = directory_source(root), threading.Event()
    source.watch(woken.set)
    source.fetch()
    write_files(root, {"main.tf": "2"})
    assert woken.wait(20)


def test_a_watch_that_failed_is_reported_once_and_tried_again(root, directory_source, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    source, woken = directory_source(root), threading.Event()
    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(Observer, "schedule", refuse)
        source.watch(woken.set)
        source.fetch()
    assert [line["reason"] for line in logs] == ["inotify watch limit reached"]
    source.fetch()
    write_files(root, {"main.tf": "2"})
    assert woken.wait(20)


def test_in_place_a_script_is_an_input_unless_npm_installed_it(root, directory_source):
    write_files(root, {"migrate.sql": "1", "node_modules/x/index.js": "1"})
    source = directory_source(root)
    first = source.fetch()
    write_files(root, {"migrate.sql": "22", "node_modules/x/index.js": "22"})
    assert source.changed(first, source.fetch()) == {"migrate.sql"}
