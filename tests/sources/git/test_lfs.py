import pytest

from reconciler.sources.checkout.checkout import check_out
from reconciler.sources.git import lfs
from reconciler.system import limits
from reconciler.system.unavailable_files import why_unavailable
from tests.rigs.git_http import lfs_pointer, serve_http
from tests.rigs.programs import require

TOKEN = "lfs-t0ken"
RULES = {".gitattributes": "*.bin filter=lfs -text\n"}


@pytest.fixture
def server(tmp_path):
    require("git-lfs")
    with serve_http(tmp_path, TOKEN) as serving:
        yield serving


@pytest.fixture
def source(server, git_source):
    return git_source(url=f"{server.url}/repo", token=TOKEN)


def found(source, *names):
    """Each file's content, or why it is not there."""
    with check_out(source.fetch(), "s", ".") as tree:
        return [why_unavailable(tree.root / n) or (tree.root / n).read_text() for n in names]


def test_files_come_with_the_token_and_only_once(repo, server, source, git_source, tmp_path):
    pointer = lfs_pointer(b"large", server.large_files)
    repo.commit({**RULES, "a/x.bin": pointer, "plain.bin": "small", "example.txt": pointer})
    assert found(source, "a/x.bin", "plain.bin", "example.txt") == ["large", "small", pointer]
    stored = [path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in data for data in stored)
    server.large_files.clear()
    assert found(git_source(url=f"{server.url}/repo", token=TOKEN), "a/x.bin") == ["large"]


def test_a_missing_file_spares_the_others_and_is_tried_again(repo, server, source, monkeypatch):
    there, late = lfs_pointer(b"there", server.large_files), lfs_pointer(b"late")
    repo.commit({**RULES, "there.bin": there, "late.bin": late})
    monkeypatch.setattr(lfs.time, "monotonic", lambda: 0.0)
    there, why = found(source, "there.bin", "late.bin")
    assert there == "there" and "Git LFS" in why and "No such object" in why
    lfs_pointer(b"late", server.large_files)
    assert found(source, "late.bin") == [why]
    monkeypatch.setattr(lfs.time, "monotonic", lambda: 60.0)
    assert found(source, "late.bin") == ["late"]


def test_wrong_content_and_oversized_files_are_not_taken(repo, server, source, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SOURCE_FILE_BYTES", 2000)
    wrong = lfs_pointer(b"right", server.large_files)
    server.large_files.update(dict.fromkeys(server.large_files, b"wrong"))
    huge = lfs_pointer(b"x" * 2001, server.large_files)
    repo.commit({**RULES, "wrong.bin": wrong, "a, b/huge.bin": huge})
    wrong, huge = found(source, "wrong.bin", "a, b/huge.bin")
    assert "cannot be fetched" in wrong and "more than" in huge
    assert not list(source.home.glob("cache.git/lfs/objects/*/*/*"))


def test_another_server_in_lfsconfig_never_gets_the_token(repo, source, tmp_path):
    with serve_http(tmp_path) as other:
        config = f"[lfs]\nurl = {other.url}/repo/info/lfs\n"
        repo.commit({**RULES, ".lfsconfig": config, "a.bin": lfs_pointer(b"a", other.large_files)})
        assert found(source, "a.bin") == ["a"]
        other.token = TOKEN
        repo.commit({"b.bin": lfs_pointer(b"b", other.large_files)})
        assert "cannot be fetched" in found(source, "b.bin")[0]
        assert set(other.logins) == {""}
    repo.commit({".lfsconfig": f"[lfs]\nurl = {repo.url}\n", "c.bin": lfs_pointer(b"c")})
    assert "on this machine" in found(source, "c.bin")[0]


def test_a_sweep_deletes_the_downloads_of_old_revisions(repo, server, source):
    for content in (b"old", b"new"):
        repo.commit({**RULES, "x.bin": lfs_pointer(content, server.large_files)})
        source.fetch()
    source.sweep()
    source.sweep()
    assert [path.read_text() for path in source.home.glob("cache.git/lfs/objects/*/*/*")] == ["new"]
    assert found(source, "x.bin") == ["new"]
