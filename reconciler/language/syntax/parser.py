"""Runs the grammar's tables over the scanner's tokens, lowering each rule as it is reduced.

lark's own loop makes an object for each token and a tree for each rule, and has to be imported.
This one is several times faster, and uses no recursion.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from reconciler.language.syntax import lowering
from reconciler.language.syntax.nodes import Items, SyntaxProblem, Term
from reconciler.language.syntax.scanner import PUNCTUATION, ScanMode, Scanner, Token, too_deep
from reconciler.language.syntax.tables import load_tables
from reconciler.language.syntax.templates import assemble
from reconciler.system.limits import MAX_NESTING

_KEYWORDS = {word: word.upper() for word in ("for", "in", "if", "else", "endif", "endfor")}
_MAX_STACK = 10 * MAX_NESTING
"""Bounds what nests without brackets: chains of conditionals and of signs."""
_WORDS = {
    **{terminal: f'"{text}"' for text, terminal in PUNCTUATION.items()},
    **{terminal: f'"{word}"' for word, terminal in _KEYWORDS.items()},
    **dict.fromkeys(("PLAIN_STRING", "DBLQUOTE", "HEREDOC_START"), "a string"),
    **dict.fromkeys(("INT_LITERAL", "FLOAT_LITERAL"), "a number"),
    "NAME": "a name",
    "NEWLINE": "the end of the line",
    "$END": "the end of the text",
}
_WORTH_NAMING = (
    *("NAME", "EQ", "COLON", "COMMA", "FOR_OBJECT_ARROW", "LBRACE", "RPAR", "RSQB", "RBRACE"),
    *("NEWLINE", "$END", "IN", "IF", "FOR", "ELSE", "ENDIF", "ENDFOR"),
)


def parse_body(text: str) -> Items:
    return lowering.items(0, len(text), _parse("body", Scanner(text, ScanMode.BODY)))


def parse_term(text: str, shift: int = 0) -> Term:
    term: Term = _parse("expression", Scanner(text, ScanMode.BRACKETS, shift))
    return term


def parse_template_text(text: str, shift: int = 0) -> Term:
    return assemble(
        _parse("parts", Scanner(text, ScanMode.TEMPLATE, shift)), shift, shift + len(text)
    )


@cache
def _rules() -> list[tuple[str, int, Callable[..., Any] | None]]:
    """A rule without a lowering has one symbol, whose value it passes on."""
    return [
        (symbol, size, lowering.gather if name.startswith("__") else lowering.RULES.get(name))
        for symbol, size, name in load_tables().rules
    ]


def _parse(entry: str, scanner: Scanner) -> Any:
    rows, rules = load_tables().rows, _rules()
    state, last_state = load_tables().entries[entry]
    states, values = [state], list[Any]()
    for token in scanner.tokens():
        kind = token[0]
        if token[1] in _KEYWORDS and kind == "NAME" and _KEYWORDS[token[1]] in rows[state]:
            kind = _KEYWORDS[token[1]]
            token = (kind, *token[1:])
        while (action := rows[state].get(kind)) is not None and action < 0:
            symbol, size, lower = rules[~action]
            if lower is not None:
                cut = len(values) - size
                values[cut:] = (lower(*values[cut:]),)
                states[cut + 1 :] = (0,)
            state = states[-1] = rows[states[-2]][symbol]
            if state == last_state and kind == "$END":
                return values[0]
        if action is None:
            raise _unexpected(token, states, last_state)
        state = action
        states.append(state)
        values.append(token)
        if len(states) > _MAX_STACK:
            raise too_deep(token[2])
    raise AssertionError("the scanner always ends with $END")


def _accepts(kind: str, stack: list[int], last_state: int) -> bool:
    tables, states = load_tables(), stack.copy()
    while (action := tables.rows[states[-1]].get(kind)) is not None and action < 0:
        symbol, size, _ = tables.rules[~action]
        del states[len(states) - size :]
        states.append(tables.rows[states[-1]][symbol])
    return action is not None or (kind == "$END" and states[-1] == last_state)


def _unexpected(token: Token, states: list[int], last_state: int) -> SyntaxProblem:
    found, _, start, end = token
    fits = {k for k in (*_WORTH_NAMING, "INT_LITERAL", "NOT") if _accepts(k, states, last_state)}
    names = [_WORDS[kind] for kind in _WORTH_NAMING if kind in fits] or ['"("']
    summary, wanted, hint = "Invalid syntax", " or ".join(names), ""
    if "NOT" in fits:
        summary, wanted = "Invalid expression", "an expression"
        if found == "NEWLINE":
            hint = " To continue on the next line, put the whole expression in parentheses."
    elif "INT_LITERAL" in fits:
        summary, wanted = "Invalid attribute name", "an attribute name after the dot"
        if found == "FLOAT_LITERAL":
            hint = " Write a chain of indexes with brackets, as in [0][1]."
    elif {"NAME", "NEWLINE"} <= fits:
        summary, wanted = "Argument or block definition required", "an argument or a block"
        if found in ("PLAIN_STRING", "DBLQUOTE"):
            hint = " The name of an argument is not quoted."
    elif {"NAME", "LBRACE"} <= fits:
        summary = "Argument or block definition required"
        wanted = '"=" and a value, or "{" on this line' if "EQ" in fits else '"{" on this line'
    elif "COMMA" in fits and "IN" not in fits:
        summary = "Missing separator"
    elif fits == {"NEWLINE"}:
        summary, hint = "Missing newline", " Each argument and block ends with a line break."
    detail = f"Expected {wanted}, but found {_WORDS.get(found, 'something else')}.{hint}"
    return SyntaxProblem(summary, detail, start, end)
