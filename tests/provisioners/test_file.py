"""Every test runs against a server with only SFTP, and one with only scp."""

import os
import random
import stat

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.provisioners.uploads import Upload
from tests.rigs.ssh import Sshd
from tests.rigs.ssh_trees import contents, plant, random_tree

ODD = 'it\'s "a" $(touch x) `b` *;é漢 -r'


@pytest.fixture(scope="module", params=["sftp", "scp"])
def server(request, tmp_path_factory):
    sftp = request.param == "sftp"
    home = tmp_path_factory.mktemp(request.param)
    only = f"internal-sftp -d {home}" if sftp else f'cd {home} && eval "$SSH_ORIGINAL_COMMAND"'
    with Sshd(home, f"ForceCommand {only}", sftp=sftp) as made:
        yield made


@pytest.fixture
def send(box, server):
    return lambda to, **what: box.run("file", server.connection(), destination=str(to), **what)


@pytest.fixture
def refused(box, server):
    return lambda to, **what: box.fails("file", server.connection(), destination=str(to), **what)


@pytest.mark.parametrize("content", ["", "é\r\nb\0"])
def test_content_replaces_a_file(send, far, content):
    (far / ODD).write_text("something longer")
    send(far / ODD, content=content)
    assert contents(far) == {ODD: content.encode()}


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_file_sent_to_a_directory_lands_in_it(box, send, far, slash):
    (box.directory / ODD).write_text("b")
    send(f"{far}{slash}", content="a")
    send(f"{far}{slash}", source=ODD)
    assert contents(far) == {"tf-file-content": b"a", ODD: b"b"}


def test_new_files_get_terraforms_mode_and_old_ones_keep_theirs(box, send, far):
    plant(box.directory, {"d/new": b"", "d/old": b""})
    (far / "old").touch(0o600)
    send(far, source="d/")
    modes = [stat.S_IMODE((far / name).stat().st_mode) for name in ("new", "old")]
    assert modes == [0o644, 0o600]


@pytest.mark.parametrize(("destination", "name"), [("~/tilde", "tilde"), ("-dash", "-dash")])
def test_relative_destinations_start_at_home(send, server, destination, name):
    send(destination, content="a")
    assert (server.directory / name).read_text() == "a"


def test_a_source_may_start_at_the_stacks_home(box, send, far, tmp_path):
    box.session.environment["HOME"] = str(tmp_path)
    (tmp_path / "f").write_text("a")
    send(far, source="~/f")
    assert contents(far) == {"f": b"a"}


@pytest.mark.parametrize(
    ("source", "destination", "lands"),
    [
        ("d", "", "d/"),
        ("d/", "", ""),
        ("d/.", "", ""),
        ("d", "new", "new/"),
        ("d/", "new/", "new/"),
    ],
)
def test_directories(box, send, far, source, destination, lands):
    files = {"a": b"1", f"{ODD}/.b": b"2", f"{ODD}/c/d": b"", "z": b"3"}
    plant(box.directory / "d", files)
    (box.directory / "d" / "empty").mkdir()
    send(f"{far}/{destination}", source=source)
    assert contents(far) == {lands + name: data for name, data in files.items()}
    assert (far / lands / "empty").is_dir()


@pytest.mark.parametrize("seed", range(3))
def test_any_tree_arrives_whole_and_can_be_sent_again(box, send, far, seed):
    files = random_tree(seed, "ab é'\"\\$*-\udcff")
    plant(box.directory / "d", files)
    for _ in range(2):
        send(far, source="d")
        assert contents(far / "d") == files


def test_a_file_larger_than_every_window(box, send, far):
    data = random.Random(1).randbytes(20_000_001)
    (box.directory / "big").write_bytes(data)
    send(far, source="big")
    assert (far / "big").read_bytes() == data


def test_links_are_followed(box, send, far):
    plant(box.directory, {"d/f": b"1", "outside/g": b"2"})
    (box.directory / "d/file").symlink_to("f")
    (box.directory / "d/folder").symlink_to("../outside")
    send(far, source="d/")
    assert contents(far) == {"f": b"1", "file": b"1", "folder/g": b"2"}


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda path: path.symlink_to("nothing"), "link to nothing"),
        (lambda path: path.symlink_to("."), "directory that holds it"),
        (os.mkfifo, "neither a regular file nor a directory"),
    ],
)
def test_what_cannot_be_sent_is_found_before_connecting(box, refused, far, make, says):
    plant(box.directory, {"d/a": b""})
    make(box.directory / "d/odd")
    assert says in refused(far, source="d")
    assert box.progress == []


@pytest.mark.parametrize(
    ("destination", "source"), [("missing/f", "d/a"), ("missing/", "d/a"), ("missing/new", "d/")]
)
def test_a_missing_parent_is_an_error(box, refused, far, destination, source):
    plant(box.directory, {"d/a": b""})
    assert f"{far}/missing" in refused(f"{far}/{destination}", source=source)
    assert os.listdir(far) == []


@pytest.mark.parametrize("files", [{"clash": b"C0644 1 stray\nx\0"}, {"taken/inner": b"x"}])
def test_a_name_taken_by_another_kind_fails_and_nothing_strays(box, send, refused, far, files):
    plant(box.directory / "d", files)
    plant(far, {"clash/kept": b"", "taken": b""})
    assert str(far) in refused(far, source="d/")
    send(far / "after", content="")
    assert contents(far) == {"clash/kept": b"", "taken": b"", "after": b""}


def test_a_full_disk_is_an_error(refused):
    assert "/dev/full" in refused("/dev/full", content="x" * 100_000)


@pytest.mark.parametrize("size", [2, 4])
def test_a_file_that_changes_size_is_an_error(tmp_path, size):
    (tmp_path / "f").write_text("abc")
    with pytest.raises(DiagnosticError, match="size changed"):
        list(Upload("f", size, str(tmp_path / "f")).pieces(2))
