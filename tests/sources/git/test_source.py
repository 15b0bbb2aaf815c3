import os
import pickle
import shutil
import signal
from contextlib import closing

import pytest

from reconciler.sources.base import GitSettings, SourceError, touches, with_folders
from reconciler.sources.catalog import open_source
from reconciler.sources.checkout.checkout import check_out
from reconciler.system import limits
from tests.rigs.git import Repository
from tests.rigs.processes import children


def read(revision, name, path="."):
    with check_out(revision, "s", path) as tree:
        return (tree.directory / name).read_text()


def test_a_revision_describes_its_commit_and_outlasts_a_restart(repo, git_source, tmp_path):
    commit = repo.commit({"main.tf": "1"}, "Größe \x1b[31mändern\n\nBody")
    revision = git_source().fetch()
    assert (revision.id, revision.subject) == (commit, "Größe  [31mändern")
    assert revision.author == "Test Author <author@example.com>"
    assert revision.time.timestamp() == int(repo.git("log", "-1", "--format=%ct"))
    assert pickle.loads(pickle.dumps(revision)) == revision
    shutil.rmtree(repo.path)
    restarted = git_source()
    with pytest.raises(SourceError, match="Cannot fetch"):
        restarted.fetch()
    assert restarted.last() == revision
    assert read(revision, "main.tf") == "1"
    assert git_source(url="/another/repository").last() is None


def test_branches_tags_and_commits(repo, git_source):
    first = repo.commit({"main.tf": "1"})
    repo.git("tag", "-a", "-m", "Release", "v1")
    repo.git("tag", "main")
    second = repo.commit({"main.tf": "2"})
    refs = {"": second, "main": second, "v1": first, "refs/tags/main": first}
    for index, (ref, commit) in enumerate({**refs, first: first, first[:9]: first}.items()):
        assert git_source(f"home{index}", ref=ref).fetch().id == commit
    with pytest.raises(SourceError, match="has no 'mian'"):
        git_source(ref="mian").fetch()


def test_a_repository_without_commits_says_so(repo, git_source):
    with pytest.raises(SourceError, match="has no commit on its default branch"):
        git_source().fetch()


def test_a_tag_does_not_take_over_from_a_deleted_branch(repo, git_source):
    repo.commit({"main.tf": "1"})
    repo.git("branch", "live")
    source = git_source(ref="live")
    source.fetch()
    repo.git("branch", "-D", "live")
    repo.git("tag", "live")
    with pytest.raises(SourceError, match="has no 'live'"):
        source.fetch()


@pytest.mark.parametrize(
    "given",
    [
        {"ref": "--upload-pack=x"},
        {"ref": "a:b"},
        {"ref": "a\nb"},
        {"url": "--upload-pack=x"},
        {"url": "ext::true"},
        {"url": "ssh://-oProxyCommand=true/x"},
    ],
)
def test_refs_and_urls_never_become_options(git_source, given):
    with pytest.raises(SourceError, match=r"not a ref|Not a git URL"):
        git_source(**given)


def test_an_empty_repository_is_an_error(git_source):
    with pytest.raises(SourceError):
        git_source().fetch()


def test_changed_paths_and_discovery(repo, git_source):
    files = ["apps/a/main.tf", "apps/b/x.tf.json", "apps/docs/README", "apps/.c/x.tf", "m/n/x.tf"]
    repo.commit(dict.fromkeys(files, ""))
    source = git_source()
    old = source.fetch()
    assert source.discover(old, "apps/*") == ["apps/a", "apps/b"]
    assert source.discover(old, "**") == ["apps/a", "apps/b", "m/n"]
    repo.commit({"apps/a": None, "m/n/x.tf": "1", "apps/bb/main.tf": ""})
    changed = source.changed(old, source.fetch())
    assert changed == {"apps/a/main.tf", "m/n/x.tf", "apps/bb/main.tf"}
    assert touches(with_folders(changed), {"apps/b", "m/n"})
    assert touches(with_folders(changed), {"."})
    assert not touches(with_folders(changed), {"apps/b"})


def test_submodules_follow_their_pinned_commits(repo, git_source, tmp_path):
    library = Repository(tmp_path / "library")
    library.commit({"x.tf": "1"})
    repo.git("submodule", "add", "../library", "modules/lib")
    repo.commit({"main.tf": ""})
    library.commit({"x.tf": "2"})
    source = git_source()
    old = source.fetch()
    assert read(old, "modules/lib/x.tf") == "1"
    repo.git("submodule", "update", "--remote")
    repo.commit()
    assert source.changed(old, source.fetch()) == {"modules/lib/x.tf"}
    shutil.rmtree(library.path)
    with pytest.raises(SourceError, match="library"):
        git_source("second").fetch()
    with check_out(git_source("third", submodules=False).fetch(), "s", ".") as tree:
        assert os.listdir(tree.directory / "modules/lib") == []


def scramble(pattern):
    def damage(home):
        for path in [path for path in home.glob(pattern) if path.is_file()]:
            path.unlink()
            path.write_bytes(b"junk")

    return damage


def leave_locks(home):
    for ref in list(home.glob("cache.git/refs/fetched/*")):
        ref.with_suffix(".lock").touch()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        scramble("cache.git/objects/**/*"),
        scramble("cache.git/refs/**/*"),
        scramble("cache.git/HEAD"),
        scramble("cache.git/config"),
        leave_locks,
        lambda home: shutil.rmtree(home / "cache.git/objects"),
        lambda home: shutil.rmtree(home / "cache.git"),
        lambda home: shutil.rmtree(home / "store-1"),
    ],
)
def test_a_damaged_cache_is_rebuilt(repo, git_source, tmp_path, damage, restart):
    repo.commit({"main.tf": "1", "kept/x": "x"})
    source = git_source()
    with check_out(source.fetch(), "s", ".") as tree:
        (tree.directory / "generated").write_text("mine")
    damage(tmp_path / "home")
    repo.commit({"main.tf": "2"})
    revision = (git_source() if restart else source).fetch()
    assert [read(revision, name) for name in ("main.tf", "generated")] == ["2", "mine"]


def test_a_damaged_store_is_never_checked_out(repo, git_source, tmp_path):
    repo.commit({"main.tf": "1"})
    source = git_source()
    revision = source.fetch()
    scramble("store-1/*")(tmp_path / "home")
    with pytest.raises(SourceError, match="damaged"):
        read(revision, "main.tf")
    assert read(source.fetch(), "main.tf") == "1"


def test_a_repository_of_another_owner(repo, git_source, monkeypatch):
    commit = repo.commit({"main.tf": ""})
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert git_source(url=str(repo.path)).fetch().id == commit


def test_sha256_and_shallow_repositories(git_source, tmp_path):
    modern = Repository(tmp_path / "modern", "--object-format=sha256")
    modern.commit({"a/main.tf": "1"})
    assert read(git_source(url=modern.url).fetch(), "a/main.tf") == "1"
    modern.commit({"a/main.tf": "2"})
    modern.git("clone", "--depth=1", modern.url, "../shallow")
    assert read(git_source("second", url=str(tmp_path / "shallow")).fetch(), "a/main.tf") == "2"


def test_a_tree_that_names_its_parent_is_refused(repo, git_source):
    repo.commit({"main.tf": ""})
    inner = repo.git("rev-parse", "HEAD^{tree}")
    outer = repo.git("mktree", feed=f"040000 tree {inner}\t..\n".encode())
    repo.git("update-ref", "HEAD", repo.git("commit-tree", "-m", "Up", outer))
    with pytest.raises(SourceError, match="forbidden path"):
        git_source().fetch()


def test_limits(repo, git_source, monkeypatch):
    repo.commit({"a": "12345", "b": "", "c": ""})
    source = git_source()
    for name in ("MAX_SOURCE_FILE_BYTES", "MAX_SOURCE_FILES"):
        with monkeypatch.context() as patch, pytest.raises(SourceError, match="too large"):
            patch.setattr(limits, name, 2)
            source.fetch()
    assert read(source.fetch(), "a") == "12345"


def test_a_submodule_that_a_clone_skips_is_an_empty_folder(repo, git_source, tmp_path):
    Repository(tmp_path / "library").commit({"x.tf": "1"})
    repo.git("submodule", "add", "../library", "modules/lib")
    repo.commit()
    source = git_source()
    assert read(source.fetch(), "modules/lib/x.tf") == "1"
    repo.git("config", "-f", ".gitmodules", "submodule.modules/lib.update", "none")
    repo.commit()
    shutil.rmtree(tmp_path / "library")
    for each in (source, git_source("second")):
        with check_out(each.fetch(), "s", ".") as tree:
            assert os.listdir(tree.directory / "modules/lib") == []


def test_git_sees_only_the_environment_that_the_source_is_given(repo, tmp_path, monkeypatch):
    commit = repo.commit({"main.tf": "1"})
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "inherited"))
    given = {"GIT_TRACE2": str(tmp_path / "given"), "GIT_OBJECT_DIRECTORY": str(tmp_path / "no")}
    with closing(open_source(GitSettings(url=repo.url), tmp_path / "home", given)) as source:
        assert source.fetch().id == commit
    assert {"inherited", "given", "no"} & set(os.listdir(tmp_path)) == {"given"}


def test_a_reader_that_was_killed_is_replaced_and_the_cache_kept(repo, git_source, tmp_path):
    repo.commit({"main.tf": "1"})
    source = git_source()
    source.fetch()
    (kept := tmp_path / "home/cache.git/kept").touch()
    (reader,) = children(os.getpid(), str(tmp_path))
    os.kill(reader, signal.SIGKILL)
    os.waitid(os.P_PID, reader, os.WEXITED | os.WNOWAIT)
    commit = repo.commit({"main.tf": "2"})
    assert source.fetch().id == commit
    assert kept.exists()


@pytest.mark.parametrize(
    ("headers", "year"),
    [
        ("committer C <c@x> 1700000000 +0200\nencoding no-such-encoding", 2023),
        ("committer C <c@x> 1700000000 +0000\ngpgsig-sha256 BEGIN\n \n abc\n END", 2023),
        ("committer C <c@x> 99999999999999999 +0000", 1970),
        ("unknown header", 1970),
    ],
)
def test_unusual_headers_do_not_spoil_a_commit(repo, git_source, headers, year):
    repo.commit({"main.tf": ""})
    tree = repo.git("rev-parse", "HEAD^{tree}")
    text = f"tree {tree}\nauthor Zoë <z@x> 1 +0000\n{headers}\n\nSubject\n\nencoding x\n"
    options = ("-t", "commit", "-w", "--literally", "--stdin")
    repo.git("update-ref", "HEAD", repo.git("hash-object", *options, feed=text.encode()))
    revision = git_source().fetch()
    assert (revision.author, revision.time.year, revision.subject) == ("Zoë <z@x>", year, "Subject")
