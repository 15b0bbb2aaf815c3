import os
import random
import shutil

import pytest

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.checkout import check_out
from reconciler.sources.store.objects import Store
from tests.rigs.git import Link, write_files

PADDING = {f"padding/{n}": "" for n in range(110)}
MONOREPO = {
    **PADDING,
    "apps/a/main.tf": 'module "m" { source = "../../modules/m" }',
    "apps/b/main.tf": "b",
    "modules/m/main.tf": 'locals { x = file("${path.module}/../../shared/x.txt") }',
    "shared/x.txt": "x",
    "elsewhere/y.txt": "1",
}


def contents(root):
    """As a reader sees them: through the links into the mirror."""
    found = {}
    for path in set(root.iterdir()) - {root / ".git"}:
        if path.is_symlink() and "mirror/" not in os.readlink(path):
            found[path.name] = Link(os.readlink(path))
        elif path.is_dir():
            found |= {f"{path.name}/{k}": v for k, v in contents(path).items()}
        else:
            found[path.name] = path.read_text()
    return found


def test_generated_files_survive_and_deleted_ones_go(repo, git_source):
    odd = os.fsdecode(b"odd \xff\n-name")
    repo.commit({"main.tf": "1", "old/x.tf": "", "run.sh": "#!/bin/sh", odd: "odd"})
    source = git_source()
    with check_out(source.fetch(), "s", ".") as tree:
        directory = tree.directory
        assert os.access(directory / "run.sh", os.X_OK)
        (directory / "old/out").write_text("mine")
    repo.commit({"main.tf": "2", "old": None, "run.sh": None})
    with check_out(source.fetch(), "s", ".") as tree:
        assert tree.directory == directory
        assert contents(directory) == {"main.tf": "2", "old/out": "mine", odd: "odd"}


def test_tampered_configuration_is_restored(repo, git_source):
    repo.commit({"main.tf": "1", "x": "x"})
    revision = git_source().fetch()
    for tamper in (lambda d: (d / "main.tf").write_text("22"), lambda d: (d / "x").unlink()):
        with check_out(revision, "s", ".") as tree:
            tamper(tree.directory)
        with check_out(revision, "s", ".") as tree:
            assert contents(tree.directory) == {"main.tf": "1", "x": "x"}


def test_a_stack_copies_only_what_it_names_and_can_read_everything(repo, git_source):
    repo.commit(MONOREPO)
    with check_out(git_source().fetch(), "a", "apps/a") as tree:
        real = {os.path.relpath(folder, tree.root) for folder, _, _ in os.walk(tree.root)}
        assert real == {".", "apps", "apps/a", "modules", "modules/m", "shared"}
        assert contents(tree.root) == MONOREPO
        far = (tree.directory / "../../elsewhere/y.txt").resolve()
        inputs = tree.inputs([tree.root / "modules/m"], [far])
        assert inputs == {"apps/a", "modules/m", "elsewhere/y.txt"}


def test_files_stand_still_under_a_running_stack(repo, git_source):
    repo.commit(MONOREPO)
    source = git_source()
    with check_out(source.fetch(), "a", "apps/a") as slow:
        repo.commit({"elsewhere/y.txt": "2", "shared/x.txt": "y", "apps/b/main.tf": "c"})
        with check_out(source.fetch(), "b", "apps/b") as quick:
            assert (quick.root / "elsewhere/y.txt").read_text() == "2"
        assert contents(slow.root) == MONOREPO


def test_what_a_stack_writes_through_a_link_becomes_its_own(repo, git_source):
    repo.commit(MONOREPO)
    source = git_source()
    written = {"elsewhere/out": "mine", "apps/b/main.tf": "spoilt", "padding/new/x": "mine"}
    with check_out(source.fetch(), "a", "apps/a") as tree:
        tree.will_write()
        (tree.root / "padding/new").mkdir()
        for name, text in written.items():
            (tree.root / name).write_text(text)
    assert contents(tree.root) == MONOREPO | written
    with check_out(source.fetch(), "b", "apps/b") as other:
        assert contents(other.root) == MONOREPO
    repo.commit({"elsewhere/y.txt": "2"})
    with check_out(source.fetch(), "a", "apps/a") as tree:
        kept = {"elsewhere/out": "mine", "padding/new/x": "mine", "elsewhere/y.txt": "2"}
        assert contents(tree.root) == MONOREPO | kept


def test_no_write_passes_through_a_link(repo, git_source, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "x").write_text("theirs")
    source = git_source()
    for files in ({"d/x": "1"}, {"d": Link(outside)}, {"d": None, "d/x": "2"}, {"d": None}):
        repo.commit({**PADDING, "s/main.tf": "", **files})
        for path in (".", "s"):
            with check_out(source.fetch(), f"at{path}", path):
                assert contents(outside) == {"x": "theirs"}


def test_a_path_has_to_be_a_folder_inside_the_source(repo, git_source):
    repo.commit({"file": "", "link": Link("/")})
    revision = git_source().fetch()
    for path in ("../x", "/etc", "file", "link/tmp"):
        with pytest.raises(SourceError), check_out(revision, "s", path):
            pass
    with check_out(revision, "s", "gone/away") as tree:
        assert tree.folder_gone and os.listdir(tree.directory) == []


def test_a_lost_manifest_leaves_no_deleted_block_behind(repo, git_source):
    repo.commit({"a.tf": "", "b.tf": ""})
    source = git_source()
    with check_out(source.fetch(), "s", ".") as tree:
        (tree.root / "out").write_text("mine")
    (tree.root.parent / "manifest.json").write_text("")
    repo.commit({"b.tf": None})
    with check_out(source.fetch(), "s", ".") as tree:
        assert contents(tree.root) == {"a.tf": "", "out": "mine"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_commits_and_kills_ends_in_the_commit(repo, git_source, monkeypatch, seed):
    chance, source, write_out = random.Random(seed), git_source(), Store.write_out

    def dying(*arguments):
        if chance.random() < 0.3:
            raise Killed
        write_out(*arguments)

    repo.commit(PADDING)
    for step in range(20):
        for _ in range(3):
            path = "/".join(chance.choices("abc", k=chance.randint(1, 3)))
            blocked = [p for p in (repo.path / path).parents if p.is_symlink() or p.is_file()]
            for parent in blocked[-1:]:
                parent.unlink()
            content = chance.choice([None, str(step), f"#!{step}", Link("nowhere")])
            write_files(repo.path, {path: content})
        repo.commit({"s/main.tf": f"../{chance.choice('abc')}/{chance.choice('abc')}"})
        revision = source.fetch()
        if chance.random() < 0.4:
            with monkeypatch.context() as patch:
                patch.setattr(Store, "write_out", dying)
                try:
                    with check_out(revision, "s", "s"):
                        pass
                except Killed:
                    continue
        with check_out(revision, "s", "s") as tree:
            assert contents(tree.root) == contents(repo.path)


def test_history_outlasts_unrelated_commits_force_pushes_and_sweeps(repo, git_source, tmp_path):
    repo.commit({"s/main.tf": "1", "s/down.sh": "#!/bin/sh", "keys/id": "old", "README": ""})
    source = git_source()

    def remember():
        with check_out(source.fetch(), "s", "s") as tree:
            return tree.file_history.remember([tree.directory])

    name = remember()
    repo.commit({"README": "unrelated", "keys/id": "key"})
    assert remember() == name
    repo.commit({"README": "passing"})
    passing = source.fetch()
    repo.commit({"s/main.tf": "2", "s/down.sh": None, "keys": None}, options=["--amend"])
    assert remember() != name
    source.sweep()
    source.sweep()
    assert not source.store.has(passing.tree)
    shutil.rmtree(tmp_path / "home/cache.git")
    with check_out(source.fetch(), "s", "s") as tree:
        found = {(s.path, s.content, s.mode) for s in tree.file_history.deleted_since(name)}
        assert found == {("down.sh", b"#!/bin/sh", 0o755), ("../keys/id", b"key", 0o644)}
        assert list(tree.file_history.deleted_since("../unknown")) == []
        tree.file_history.keep_only(())
        assert list(tree.root.parent.glob("history/*")) == []


def test_history_is_found_again_from_a_new_data_directory(repo, git_source):
    repo.commit({"s/main.tf": "1", "keys/id": "key"})
    with check_out(git_source().fetch(), "s", "s") as tree:
        name = tree.file_history.remember([tree.directory])
    repo.commit({"s/main.tf": "2", "keys": None})
    with check_out(git_source("second").fetch(), "s", "s") as tree:
        assert [file.content for file in tree.file_history.deleted_since(name)] == [b"key"]
