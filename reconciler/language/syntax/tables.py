"""The LALR tables of python-hcl2's grammar with our overlay.

lark builds them, which is slow, so they are kept as plain data and lark is imported only when
there is no copy. `python -m reconciler.language.syntax.tables` puts a copy under the Python
prefix, for images whose cache directory starts empty or is read-only.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct, msgpack

from reconciler.language.syntax.store import read_entry, syntax_version, write_entry


class Tables(Struct, frozen=True, array_like=True):
    rows: list[dict[str, int]]
    """By state and symbol: the next state, or the complement of the rule to reduce by."""
    rules: list[tuple[str, int, str]]
    """The symbol made, the number of symbols taken, and the name of the lowering."""
    entries: dict[str, tuple[int, int]]
    """The first and the last state, by start symbol."""


_cache_directory: Path | None = None
"""The tables are the same for the whole process, so one place to keep them is enough."""


def keep_tables_in(directory: Path) -> None:
    global _cache_directory
    _cache_directory = directory


def _installed_path() -> Path:
    return Path(sys.prefix, "share", "reconciler", f"tables-{syntax_version()}")


@cache
def load_tables() -> Tables:
    cached = _cache_directory and _cache_directory / "tables"
    if stored := read_entry(_installed_path()) or (cached and read_entry(cached)):
        return msgpack.decode(stored, type=Tables)
    tables = build_tables()
    if cached:
        with suppress(OSError):
            write_entry(cached, msgpack.encode(tables))
    return tables


def build_tables() -> Tables:
    from importlib.util import find_spec

    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    # Found and not imported: the package's own parser and transformers are of no use here.
    package = find_spec("hcl2")
    assert package is not None and package.origin is not None
    grammar = Path(package.origin).with_name("hcl2.lark").read_text("utf-8")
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


if __name__ == "__main__":
    write_entry(_installed_path(), msgpack.encode(build_tables()), mode=0o644)
