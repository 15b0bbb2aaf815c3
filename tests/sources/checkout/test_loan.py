import ctypes
import json
import os
import shutil
import signal
import subprocess
import time
from itertools import count

import pytest

from reconciler.sources.checkout import pool, watching
from reconciler.sources.checkout.checkout import check_out
from reconciler.state.model import State, StoredOutput
from tests.rigs.git import Link, write_files
from tests.rigs.trees import PADDING, contents, listing

MONOREPO = {
    **PADDING,
    "apps/a/main.tf": "a",
    "apps/b/main.tf": "b",
    "blue/x": "blue",
    "green/x": "green",
    "web site/index.html": "page",
    "web site/link": Link("index.html"),
}


@pytest.fixture
def source(repo, git_source):
    repo.commit(MONOREPO)
    return git_source()


@pytest.fixture(params=["inotify", "scan"])
def detection(request, monkeypatch):
    def no_room(*_):
        raise OSError("No space left on device")

    if request.param == "scan":
        monkeypatch.setattr(watching.Watch, "_add_missing", no_room)
    return request.param


def run(source, stack, command="", applies=False):
    """Returns what the stack's tree held after the command."""
    with check_out(source.fetch(), stack, f"apps/{stack}") as tree:
        if applies:
            tree.will_write()
        subprocess.run(command, shell=True, cwd=tree.root, check=True)
        return listing(tree.root)


def at_rest(source, stack):
    return source.home / "stacks" / stack / "tree"


def pooled(source):
    return os.listdir(source.home / "pool")


def test_a_run_has_every_file_and_an_idle_stack_only_its_own(source, repo):
    assert run(source, "a") == run(source, "b") == listing(repo.path)
    assert contents(at_rest(source, "a")) == {"apps/a/main.tf": "a"}
    assert len(pooled(source)) == 1


def test_a_large_file_is_not_copied_for_each_stack_of_a_source_with_few_files(repo, git_source):
    repo.commit({"apps/a/main.tf": "a", "apps/b/main.tf": "b", "film": "x" * 2_000_000})
    source = git_source()
    assert run(source, "a") == run(source, "b") == listing(repo.path)
    assert len(list(source.home.rglob("film"))) == 1


def test_files_stand_still_under_a_running_stack(source, repo):
    with check_out(source.fetch(), "a", "apps/a") as slow:
        repo.commit({"blue/x": "2", "apps/b/main.tf": "c"})
        assert run(source, "b") == listing(repo.path)
        assert contents(slow.root) == MONOREPO


@pytest.mark.parametrize(
    "command",
    [
        "echo mine > new; mkdir -p blue/deep/er; echo mine > blue/deep/er/file",
        "echo more >> blue/x; chmod +x green/x; ln -sf nowhere 'web site/link'",
        "chmod 700 blue",
        "mv blue old; mv green blue; mv old green",
        "for n in $(seq 120); do touch blue/new$n; done",
        "chmod 700 .",
    ],
)
def test_what_a_stack_writes_stays_with_it_alone(source, repo, detection, command):
    written = run(source, "a", command)
    assert written != listing(repo.path) or command == "chmod 700 ."
    assert run(source, "b") == listing(repo.path)
    assert at_rest(source, "b").stat().st_mode == repo.path.stat().st_mode
    assert run(source, "a") == written


@pytest.mark.parametrize(
    "command",
    [
        "rm -r blue green/x",
        "rm -r apps",
        "echo spoilt > apps/b/main.tf",
        "rm -r blue; ln -s green blue",
        "rm blue/x; mkdir blue/x",
    ],
)
def test_what_a_stack_breaks_is_restored(source, repo, detection, command):
    run(source, "a", command)
    assert run(source, "b") == listing(repo.path)
    repo.commit({"padding/0": "next"})
    assert run(source, "a") == run(source, "b") == listing(repo.path)


def test_a_new_revision_restores_rewritten_files_and_keeps_generated_ones(source, repo):
    run(source, "a", "for f in blue/x green/x blue/out green/out later; do echo mine > $f; done")
    repo.commit({"green": None, "later": "theirs"})
    with check_out(source.fetch(), "a", "apps/a") as tree:
        generated = {"blue/out": "mine\n", "green/out": "mine\n"}
        assert contents(tree.root) == contents(repo.path) | generated
    assert contents(at_rest(source, "a")) == {"apps/a/main.tf": "a", **generated}


def test_writes_are_seen_in_folders_that_later_commits_made(source, repo):
    run(source, "a")
    watches = dict(watching._idle)
    for files in ({"blue": None}, {"blue/x": "back", "red/x": "new"}):
        watching._idle.clear()  # These runs happen in another worker.
        repo.commit(files)
        run(source, "b")
    watching._idle.update(watches)
    run(source, "a", "echo mine | tee blue/x red/x")
    assert run(source, "b") == listing(repo.path)


def test_a_hard_link_reaches_no_other_stack(source, repo, tmp_path):
    run(source, "a", f"ln blue/x {tmp_path}/linked", applies=True)
    (tmp_path / "linked").write_text("mine")
    assert run(source, "b") == listing(repo.path)


def test_processes_keep_their_working_directories(source, repo):
    with check_out(source.fetch(), "a", "apps/a") as tree:
        tree.will_write()
        folders = [tree.directory, tree.root / "blue"]
        shells = [subprocess.Popen("sh", stdin=subprocess.PIPE, cwd=path) for path in folders]
    repo.commit({"blue/x": "2"})
    run(source, "a")
    for shell in shells:
        shell.communicate(b"pwd -P > where; echo mine >> x")
    assert run(source, "b") == listing(repo.path)
    assert [(path / "where").read_text() for path in folders] == [f"{path}\n" for path in folders]


def test_a_service_finds_every_file_for_as_long_as_it_runs(source, repo, tmp_path):
    start = f"cd apps/a; echo mine > ../../blue/out; sleep 600 & echo $! > {tmp_path}/pid"
    run(source, "a", start, applies=True)
    service, mine = int((tmp_path / "pid").read_text()), {"blue/out": "mine\n"}
    try:
        inode = (at_rest(source, "a") / "green").stat().st_ino
        run(source, "a")
        assert (at_rest(source, "a") / "green").stat().st_ino == inode
        repo.commit({"green/x": "2", "apps/a/main.tf": "2"})
        run(source, "a")
        assert contents(at_rest(source, "a")) == contents(repo.path) | mine
        assert run(source, "b") == listing(repo.path)
    finally:
        os.kill(service, signal.SIGKILL)
    while os.path.exists(f"/proc/{service}/cwd"):
        time.sleep(0.01)
    run(source, "a")
    assert contents(at_rest(source, "a")) == {"apps/a/main.tf": "2", **mine}


def test_what_a_command_names_stays_between_runs(source):
    with check_out(source.fetch(), "a", "apps/a") as tree:
        tree.keep(["../../blue", "../../missing"])
    assert contents(tree.root) == {"apps/a/main.tf": "a", "blue/x": "blue"}


def test_what_the_state_names_by_absolute_path_stays_between_runs(source, repo):
    with check_out(source.fetch(), "a", "apps/a") as tree:
        mounts = [f"{tree.directory}/../../blue:/data", {"host": f"{tree.root}/web site/link"}]
        tree.keep_paths_in(State(outputs={"mounts": StoredOutput(mounts)}))
        inode = (tree.root / "blue").stat().st_ino
    repo.commit({"blue/x": "2"})
    assert run(source, "a") == run(source, "b") == listing(repo.path)
    assert contents(tree.root).keys() == MONOREPO.keys() - {*PADDING, "apps/b/main.tf", "green/x"}
    assert (tree.root / "blue").stat().st_ino == inode


def test_checkouts_expire_when_idle_and_when_the_machine_restarts(source, repo, monkeypatch):
    with check_out(source.fetch(), "a", "apps/a"):
        run(source, "b")
    assert len(pooled(source)) == 2
    monkeypatch.setattr(pool, "_IDLE_SECONDS", -1)
    run(source, "a")
    (name,) = pooled(source)
    (source.home / "pool" / name / "files/apps/b/main.tf").write_text("")
    monkeypatch.setattr(pool, "_boot_id", lambda: "next")
    assert run(source, "a") == listing(repo.path)
    assert len(pooled(source)) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("command", ["chmod -R a-w blue", "chmod 0 green", "chmod -R a-w ."])
def test_a_folder_that_a_command_locked_stops_no_later_run(source, repo, command):
    first = source.fetch()
    repo.commit({"blue/x": "2", "apps/a/new.tf": "2"})
    second, expected = source.fetch(), contents(repo.path)
    if not (pid := os.fork()):
        try:
            obey_permissions()
            with check_out(first, "a", "apps/a") as tree:
                subprocess.run(command, shell=True, cwd=tree.root, check=True)
            for stack, revision in (("a", first), ("b", second), ("a", second)):
                with check_out(revision, stack, f"apps/{stack}") as tree:
                    assert revision is first or contents(tree.root) == expected
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def obey_permissions():
    """Root gives up its capabilities, by `capset` with a header of version 3 and empty sets."""
    if os.geteuid() == 0:
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, sets) == 0


def die_at_step(step, revision, writes):
    """Runs the stack in a process that ends without cleaning up. Returns the phase it died in."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    steps, phase = count(), 1

    def dying(call):
        return lambda *given, **named: (
            os._exit(phase) if next(steps) == step else call(*given, **named)
        )

    try:
        watching._idle.clear()
        for name in ("rename", "replace", "mkdir", "rmdir", "utime"):
            setattr(os, name, dying(getattr(os, name)))
        with check_out(revision, "a", "apps/a") as tree:
            for path, text in writes.items():
                (tree.root / path).write_text(text)
            phase = 2
        os._exit(0)
    finally:
        os._exit(9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_loses_nothing_and_leaks_nothing(source, repo):
    mine = {"apps/a/out": "old", "blue/out": "old"}
    run(source, "a", "printf old | tee apps/a/out blue/out")
    for step in count():
        repo.commit({"apps/a/main.tf": str(step), "green/x": str(step)})
        writes = {"web site/new": str(step), "blue/x": str(step)}
        phase = die_at_step(step, source.fetch(), writes)
        assert phase in (0, 1, 2)
        assert run(source, "b") == listing(repo.path)
        with check_out(source.fetch(), "a", "apps/a") as tree:
            assert contents(tree.root) == contents(repo.path) | mine | (
                {} if phase == 1 else writes
            )
            (tree.root / "web site/new").unlink(missing_ok=True)
        if phase == 0:
            break
    assert step > 15


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("loses_store", [False, True])
def test_a_killed_run_is_recovered_long_after(source, repo, git_source, loses_store):
    revision = source.fetch()
    if not (pid := os.fork()):
        with check_out(revision, "a", "apps/a") as tree:
            (tree.root / "blue/out").write_text("mine")
            os._exit(0)
    os.waitpid(pid, 0)
    repo.commit({"apps/b": None})
    source.fetch()
    source.sweep()
    source.sweep()
    assert source.store.has(revision.tree)
    if loses_store:
        shutil.rmtree(source.store.directory)
    source.store.tree.cache_clear()
    with check_out(source.fetch(), "a", "apps/a") as tree:
        assert contents(tree.root) == contents(repo.path) | {"blue/out": "mine"}


def test_a_tree_with_links_into_a_mirror_keeps_its_generated_files(source, repo):
    revision, home = source.fetch(), source.home
    links = {name: Link(f"../mirror/{name}") for name in ("padding", "green", "web site")}
    links["apps/b"] = Link("../../mirror/apps/b")
    generated = {"apps/a/out": "mine", "blue/out": "mine"}
    write_files(
        home / "stacks/a/tree", {**links, **generated, "apps/a/main.tf": "a", "blue/x": "1"}
    )
    write_files(home / "mirrors/0/files", {**MONOREPO, "green/unfinished/out": "mine"})
    manifest = {
        "tree": revision.tree,
        "stack": "apps/a",
        "files": {"apps/a/main.tf": ["", 0, 0], "blue/x": ["", 0, 0]},
        "folders": ["apps", "apps/a", "blue"],
        "borrowed": list(links),
        "adopted": ["blue/out"],
    }
    notes = {
        "stacks/a/manifest.json": json.dumps([1, manifest]),
        "stacks/a/mirror": Link("../../mirrors/0/files"),
        "mirrors/0/tree": revision.tree,
        "mirrors/0/writer": "a",
    }
    write_files(home, notes)
    with check_out(revision, "a", "apps/a") as tree:
        assert contents(tree.root) == MONOREPO | generated | {"green/unfinished/out": "mine"}
    assert run(source, "b") == listing(repo.path)
    assert not (home / "mirrors").exists()
