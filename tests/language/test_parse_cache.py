import os
import subprocess
import sys

from reconciler.language.diagnostics import SourceFile
from reconciler.language.parsing import ParseCache
from reconciler.language.static import constant
from reconciler.language.syntax import tables
from reconciler.language.syntax.store import read_entry, write_entry

TEXT = 'a = [for x in [1, 2.5] : "%{ if x > 1 }<${-x}>%{ endif }"][*]\nb "c" { d = {e = null}.e }\n'
PROGRAM = """
import sys
from pathlib import Path
from reconciler.language.diagnostics import SourceFile
from reconciler.language.parsing import ParseCache
ParseCache(Path(sys.argv[1])).parse(SourceFile("a.tf", sys.argv[2]))
print("lark" in sys.modules, "reconciler.language.syntax.parser" in sys.modules)
"""


def value_of_a(body):
    return constant(body.split(["a"], {})[0].attributes["a"].expression)


def entries(directory):
    return list(directory.glob("syntax/*/*"))


def test_a_cached_tree_takes_the_name_of_the_file_that_asks(tmp_path):
    ParseCache(tmp_path).parse(SourceFile("first.tf", TEXT))
    body = ParseCache(tmp_path).parse(SourceFile("second.tf", TEXT))
    assert len(entries(tmp_path)) == 1
    assert value_of_a(body) == ["", "<-2.5>"]
    assert str(body.content(["a"], {"b": 1}).blocks[0].range) == "second.tf:2"


def test_stored_tables_need_no_lark_and_only_a_new_text_needs_the_parser(tmp_path):
    def imported(text):
        return subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path, text], text=True)

    imported("a = 1")
    assert imported("a = 2") == "False True\n"
    assert imported("a = 2") == "False False\n"


def test_tables_of_another_version_are_built_again(tmp_path, monkeypatch):
    current = tables.load_tables()
    monkeypatch.setattr(tables, "TABLES_PATH", tmp_path / "tables.bin")
    write_entry(tables.TABLES_PATH, b"stale")
    assert len(tables.load_tables.__wrapped__().rows) == len(current.rows)
    assert read_entry(tables.TABLES_PATH) != b"stale"


def test_json_is_cached_too(tmp_path):
    for _ in range(2):
        assert value_of_a(ParseCache(tmp_path).parse(SourceFile("a.tf.json", '{"a": [1]}'))) == [1]


def test_entries_are_private_and_secret_files_have_none(tmp_path):
    ParseCache(tmp_path).parse(SourceFile("a.tfvars", TEXT, secret=True))
    assert not entries(tmp_path)
    ParseCache(tmp_path).parse(SourceFile("a.tf", TEXT))
    (entry,) = entries(tmp_path)
    assert (entry.stat().st_mode & 0o777, entry.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_damaged_entry_is_parsed_again(tmp_path):
    file = SourceFile("a.tf", 'a = "right"')
    ParseCache(tmp_path).parse(file)
    (entry,) = entries(tmp_path)
    entry.write_bytes(entry.read_bytes().replace(b"right", b"wrong"))
    assert value_of_a(ParseCache(tmp_path).parse(file)) == "right"


def test_a_cache_that_cannot_be_written_is_no_obstacle(tmp_path):
    (tmp_path / "file").touch()
    assert value_of_a(ParseCache(tmp_path / "file").parse(SourceFile("a.tf", "a = 1"))) == 1


def test_old_entries_are_removed(tmp_path):
    ParseCache(tmp_path).parse(SourceFile("a.tf", "a = 1"))
    (old,) = entries(tmp_path)
    for path in (old, tmp_path / "syntax/swept"):
        os.utime(path, (0, 0))
    ParseCache(tmp_path).parse(SourceFile("a.tf", "a = 2"))
    assert not old.exists()
    assert len(entries(tmp_path)) == 1
