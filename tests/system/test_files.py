import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Struct

from reconciler.system.files import locked, replace_file
from reconciler.system.notes import NewerNoteError, UnreadableNoteError, read_note


def test_writers_that_hold_no_lock_neither_fail_nor_mix(tmp_path):
    path, contents = tmp_path / "backend.json", [bytes([n]) * 50_000 for n in range(8)]

    def write(content):
        replace_file(path, content)
        return path.read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write, contents * 12)) <= set(contents)
    assert os.listdir(tmp_path) == ["backend.json"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError) as failure:
        replace_file(tmp_path / "taken", b"x")
    assert failure.value.filename == str(tmp_path / "taken")
    assert os.listdir(tmp_path) == ["taken"]


def test_the_longest_name_can_be_written(tmp_path):
    replace_file(path := tmp_path / ("n" * 255), b"x")
    assert path.read_bytes() == b"x"


@pytest.mark.parametrize("name", [".", "lock"])
def test_a_lock_excludes_others_until_it_ends(tmp_path, name):
    path = tmp_path / name
    with locked(path), pytest.raises(BlockingIOError), locked(path, wait=False):
        pass
    with locked(path, wait=False):
        assert path.exists()


class Note(Struct):
    name: str


def test_a_note_is_read_if_it_is_there(tmp_path):
    path = tmp_path / "note"
    assert read_note(path, Note, 2) is None
    path.write_text('{"version": 2, "name": "\\udcff"}')
    assert read_note(path, Note, 2) == Note("\udcff")


@pytest.mark.parametrize(
    ("content", "failure"),
    [
        (b'{"version": 3, "name": []}', NewerNoteError),
        (b'{"version": 2, "name": []}', UnreadableNoteError),
        (b'{"version": "2"}', UnreadableNoteError),
        (b"[]", UnreadableNoteError),
        (b"{}", UnreadableNoteError),
        (b"\xff", UnreadableNoteError),
    ],
)
def test_a_newer_note_is_told_from_a_damaged_one(tmp_path, content, failure):
    (tmp_path / "note").write_bytes(content)
    with pytest.raises(UnreadableNoteError) as raised:
        read_note(tmp_path / "note", Note, 2)
    assert raised.type is failure
