"""The LALR tables of python-hcl2's grammar with our overlay.

lark is slow to build them, so they are kept as plain data beside this module. The wheel ships that
file (see hatch_build.py), and a checkout writes it on first use. lark and python-hcl2 are imported
only when it is missing or out of date.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct, msgpack

from reconciler.language.syntax.store import read_entry, syntax_version, write_entry

TABLES_PATH = Path(__file__).with_name("tables.bin")


class Tables(Struct, frozen=True, array_like=True):
    rows: list[dict[str, int]]
    """By state and symbol: the next state, or the complement of the rule to reduce by."""
    rules: list[tuple[str, int, str]]
    """The symbol made, the number of symbols taken, and the name of the lowering."""
    entries: dict[str, tuple[int, int]]
    """The first and the last state, by start symbol."""


@cache
def load_tables() -> Tables:
    version = syntax_version().encode()
    if (stored := read_entry(TABLES_PATH)) and stored.startswith(version):
        return msgpack.decode(stored[len(version) :], type=Tables)
    tables = build_tables()
    with suppress(OSError):
        save_tables(tables, TABLES_PATH)
    return tables


def save_tables(tables: Tables, path: Path) -> None:
    write_entry(path, syntax_version().encode() + msgpack.encode(tables), mode=0o644)


def build_tables() -> Tables:
    from importlib.resources import files

    import hcl2
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    grammar = files(hcl2).joinpath("hcl2.lark").read_text("utf-8")
    overlay = Path(__file__).with_name("overlay.lark").read_text("utf-8")
    # The scanner has already dropped every line break that is optional.
    grammar = grammar.replace("new_line_or_comment?", "")
    parser: Any = Lark(
        f"{grammar}\n{overlay}",
        parser="lalr",
        lexer="basic",
        start=["body", "expression", "parts"],
    )
    table = parser.parser.parser._parse_table
    numbers = {rule: number for number, rule in enumerate(parser.rules)}
    rows = [
        {
            str(symbol): target if action is Shift else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    rules = [
        (str(rule.origin.name), len(rule.expansion), str(rule.alias or rule.origin.name))
        for rule in parser.rules
    ]
    entries = {name: (first, table.end_states[name]) for name, first in table.start_states.items()}
    return Tables(rows, rules, entries)
