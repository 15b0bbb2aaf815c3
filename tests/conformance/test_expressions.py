"""Expressions give the answers that OpenTofu gave.

Each line of expressions/*.jsonl is a case: `expr` is an output's value, with `prelude` before
it and `files` beside it. It gives `value` and `type`, or fails if it has `error`. The cases in
expressions/planned have unknowns, and come from `benchmarks/compare_expressions.py --record`.
"""

from pathlib import Path

import pytest

from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.plain import dumps, loads, to_plain
from reconciler.language.types import type_to_json
from reconciler.language.values import Null, has_sensitive, has_unknown, type_of, unmark
from tests.rigs.language import TinyModule, outcome

FOLDER = Path(__file__).with_name("expressions")
CASES = {
    f"{path.stem}:{number}": loads(line)
    for path in sorted(FOLDER.glob("*.jsonl"))
    for number, line in enumerate(path.read_bytes().splitlines(), 1)
}
PLANNED = list(map(loads, (FOLDER / "planned/cases.jsonl").read_bytes().splitlines()))


def answer(case, directory):
    files = case.get("files", {})
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    main = f'{case.get("prelude", "")}\noutput "c" {{\n  value = {case["expr"]}\n}}\n'
    sources = {name: text for name, text in files.items() if name.endswith((".tf", ".tf.json"))}
    module = TinyModule(directory, {**sources, "main.tf": main})
    value = module.outputs["c"].evaluate(module.scope)
    if has_sensitive(value) and not case.get("sensitive"):
        raise error("Output refers to sensitive values")
    assert not has_unknown(value)
    if isinstance(unmark(value), Null):
        return [None, None]
    return [to_plain(value), type_to_json(type_of(value))]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, request):
    uses_files = "files" in case or "file" in case["expr"]
    directory = request.getfixturevalue("tmp_path") if uses_files else Path("/nonexistent")
    if "error" in case:
        with pytest.raises(DiagnosticError):
            answer(case, directory)
    else:
        assert dumps(answer(case, directory)) == dumps([case["value"], case["type"]]), case["expr"]


@pytest.mark.parametrize("case", PLANNED, ids=[case["expr"][:60] for case in PLANNED])
def test_what_a_plan_knows(case):
    assert outcome(case["expr"]) == case["planned"]
