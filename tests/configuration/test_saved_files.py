"""Files as people save them give the same result, or a message that names the cause."""

import pytest

from reconciler.language.diagnostics import DiagnosticError
from tests.rigs.engine import Lab

FILES = {
    "main.tf": '# Zoë\nvariable "v" {} // one\noutput "o" { value = [var.v, module.m.o] }\n',
    "calls.tf.json": '{\n  "module": {"m": {"source": "./модуль 1"}}\n}\n',
    "модуль 1/模块.tf": 'output "o" { value = templatefile("${path.module}/é t", { n = 1 }) }\n',
    "модуль 1/é t": "n${n}",
    "my values.auto.tfvars": '# chosen\nv = "café"\n',
}


@pytest.fixture
def lab(tmp_path):
    made = Lab(tmp_path / "стек [1] $x #")
    for name, text in FILES.items():
        made.write(text, name)
    yield made
    made.close()


def output(lab):
    return list(lab.plan().outputs[0].after)


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n")]
)
def test_windows_line_ends_and_byte_order_marks(lab, encoding, line_end):
    for name, text in FILES.items():
        (lab.path / name).write_text(text, encoding, newline=line_end)
    assert output(lab) == ["café", "n1"]


def test_links_and_what_editors_leave(lab, tmp_path):
    (lab.path / "main.tf").rename(tmp_path / "shared.tf")
    (lab.path / "main.tf").symlink_to(tmp_path / "shared.tf")
    (lab.path / ".#main.tf").symlink_to("someone@host.1")
    for name in ("._main.tf", ".main.tf.swp", "main.tf~", "#main.tf#", "._a.auto.tfvars"):
        lab.write("\0junk", name)
    assert output(lab) == ["café", "n1"]


@pytest.mark.parametrize("name", ["main.tf", "my values.auto.tfvars"])
@pytest.mark.parametrize(
    ("encoding", "line_end", "cause"),
    [("utf-8", "\r", "carriage return"), ("utf-16", "\n", "UTF-8"), ("cp1252", "\n", "UTF-8")],
)
def test_a_file_that_cannot_be_read_is_not_an_empty_one(lab, name, encoding, line_end, cause):
    (lab.path / name).write_text(FILES[name], encoding, newline=line_end)
    with pytest.raises(DiagnosticError, match=cause):
        lab.plan()
