import os
import shutil

import pytest

from reconciler.sources.base import SourceError
from reconciler.sources.checkout.checkout import check_out
from tests.rigs.git import Link, write_files
from tests.rigs.trees import PADDING, contents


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
    repo.commit({"file": "", "link": Link("/"), "up": Link(".."), "loop": Link("loop")})
    revision = git_source().fetch()
    for path in ("../x", "/etc", "file", "link/tmp", "up", "loop"):
        with pytest.raises(SourceError), check_out(revision, "s", path):
            pass
    with check_out(revision, "s", "gone/away") as tree:
        assert tree.folder_gone and os.listdir(tree.directory) == []


def test_inputs_follow_every_link_and_chain_of_links(repo, git_source):
    repo.commit(
        {
            "prod/common.tf": Link("../shared/current.tf"),
            "shared/current.tf": Link("v2.tf"),
            "shared/v1.tf": "",
            "shared/v2.tf": "",
            "prod/files": Link("../assets"),
            "assets/deep/logo": Link("../../art/later.png"),
            "assets/back": Link("../prod"),
            "modules/net": Link("../vendor/lib/net"),
            "vendor/lib/net/main.tf": "",
            "keys/a.pub": Link("../people/a"),
            "keys/host": Link("/etc/hostname"),
        }
    )
    with check_out(git_source().fetch(), "s", "prod") as tree:
        reads = ["../keys/*.pub", "../keys/host", "../modules/net/../data", "/etc/hosts"]
        assert tree.inputs([tree.root / "modules/net"], reads, ["out", "../made"]) == {
            *("prod", "shared/current.tf", "shared/v2.tf", "assets", "art/later.png"),
            *("modules/net", "vendor/lib/net", "vendor/lib/data", "made"),
            *("keys/*.pub", "keys/a.pub", "people/a", "keys/host"),
        }


def test_a_path_may_lead_through_links_inside_the_source(repo, git_source):
    links = {"live": Link("envs/now"), "envs/now": Link("../v1")}
    repo.commit({**PADDING, **links, "v1/app/main.tf": "1", "v2/app/main.tf": "2"})
    source = git_source()
    with check_out(source.fetch(), "s", "live/app") as tree:
        assert tree.directory == tree.root / "v1/app"
        assert tree.inputs([], []) == {"live", "envs/now", "v1/app"}
    repo.commit({"envs/now": Link("../v2")})
    assert source.configuration(source.fetch(), "live/app") == {"main.tf": b"2"}
    with check_out(source.fetch(), "s", "live/app") as tree:
        assert contents(tree.directory) == {"main.tf": "2"}
    repo.commit({"v2": None})
    assert not source.has_configuration(source.fetch(), "live/app")
    with check_out(source.fetch(), "s", "live/app") as tree:
        assert tree.folder_gone


def test_a_configuration_file_may_have_tfstate_in_its_name(directory_source, tmp_path):
    kept = {"bucket.tfstate.tf": "1", "x.tfstate.auto.tfvars": "2"}
    write_files(tmp_path / "d", {**kept, "x.tfstate.backup": "", ".#bucket.tf": ""})
    with check_out(directory_source(tmp_path / "d", in_place=False).fetch(), "s", ".") as tree:
        assert contents(tree.root) == kept


def test_a_lost_manifest_leaves_no_deleted_block_behind(repo, git_source):
    repo.commit({"a.tf": "", "b.tf": ""})
    source = git_source()
    with check_out(source.fetch(), "s", ".") as tree:
        (tree.root / "out").write_text("mine")
    (tree.root.parent / "manifest.json").write_text("")
    repo.commit({"b.tf": None})
    with check_out(source.fetch(), "s", ".") as tree:
        assert contents(tree.root) == {"a.tf": "", "out": "mine"}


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
