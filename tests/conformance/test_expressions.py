"""Expressions give the answers that OpenTofu gave.

Each line of expressions/*.jsonl is a case: `expr` is an output's value, with `prelude` before
it and `files` beside it. It gives `value` and `type`, or fails with the summary in `error`.
The engine applies each case. Those in expressions/planned have unknowns, and come from
`benchmarks/compare_expressions.py --record`.
"""

import re
from contextlib import closing
from pathlib import Path

import pytest

from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.plain import dumps, loads
from tests.rigs.engine import Lab
from tests.rigs.language import outcome

FOLDER = Path(__file__).with_name("expressions")
CASES = {
    f"{path.stem}:{number}": loads(line)
    for path in sorted(FOLDER.glob("*.jsonl"))
    for number, line in enumerate(path.read_bytes().splitlines(), 1)
}
PLANNED = list(map(loads, (FOLDER / "planned/cases.jsonl").read_bytes().splitlines()))

# OpenTofu's summary, and ours where we word the same error differently.
OUR_WORDING = {
    "Attribute redefined": "Attribute redefined: x",
    "Cycle: local.b (expand), local.a (expand)": "Cycle in the configuration",
    "Invalid 'for' expression": "Invalid syntax",
    "Invalid legacy index syntax": "Invalid attribute name",
    "Invalid multi-line string": "Unterminated string",
    "Missing attribute separator": "Missing separator",
    "Missing closing parenthesis": "Invalid syntax",
    "Missing item separator": "Missing separator",
    "Missing newline after argument": "Missing newline",
    "Missing newline after block definition": "Missing newline",
    "Missing open parenthesis": "Invalid syntax",
    "Null condition": "Invalid condition",
    "Output does not allow ephemeral value": "Output does not allow an ephemeral value",
    "Unterminated template string": "Unterminated heredoc",
}
# OpenTofu blames a whole call or operation where we can name the argument, and once the reverse.
# Either summary passes, but only with a detail that matches.
OTHER_BLAME = {
    ("Error in function call", "Invalid function argument"): r"In {function}\(\): ",
    ("Error in function call", "Not enough function arguments"): r"In {function}\(\): ",
    ("Invalid function argument", "Error in function call"): r"In formatlist\(\): all lists ",
    ("Operation failed", "Invalid operand"): "The value is null",
}


def stored_output(case, directory):
    sensitive = "  sensitive = true\n" if case.get("sensitive") else ""
    with closing(Lab(directory)) as lab:
        for name, text in case.get("files", {}).items():
            lab.write(text, name)
        lab.apply(
            f'{case.get("prelude", "")}\noutput "c" {{\n  value = {case["expr"]}\n{sensitive}}}\n'
        )
    state = directory / "terraform.tfstate"
    return loads(state.read_bytes())["outputs"].get("c", {}) if state.exists() else {}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, tmp_path):
    if "error" not in case:
        output = stored_output(case, tmp_path)
        for key in ("value", "type"):
            assert dumps(output.get(key)) == dumps(case[key]), case["expr"]
        assert not output or output.get("sensitive") == case.get("sensitive")
        return
    with pytest.raises(DiagnosticError) as failure:
        stored_output(case, tmp_path)
    ours = failure.value.diagnostics[0]
    if detail := OTHER_BLAME.get((case["error"], ours.summary)):
        assert re.match(detail.format(function=case["expr"].partition("(")[0]), ours.detail)
    else:
        assert ours.summary == OUR_WORDING.get(case["error"], case["error"])


@pytest.mark.parametrize("case", PLANNED, ids=[case["expr"][:60] for case in PLANNED])
def test_what_a_plan_knows(case):
    assert outcome(case["expr"]) == case["planned"]
