"""Turns the flat parts of a string, heredoc or template file into a tree.

The order matters, and is Terraform's: escapes, then `~`, then the indentation of `<<-`. Text
arrives line by line, and `~` reaches no further than the neighbouring piece.
"""

from __future__ import annotations

from itertools import groupby
from typing import TypeAlias

from msgspec import Struct

from reconciler.language.strings import WHITESPACE, EscapeError, nfc, unescape
from reconciler.language.syntax import nodes
from reconciler.language.syntax.nodes import SyntaxProblem, Term, Text
from reconciler.language.syntax.scanner import Token, too_deep
from reconciler.system.limits import MAX_NESTING


class Interpolation(Struct):
    """An interpolation, or a directive if it has a keyword."""

    start: int
    end: int
    keyword: str
    term: Term | None
    names: list[str]
    strips_before: bool
    strips_after: bool


Part: TypeAlias = Token | Interpolation
_Piece: TypeAlias = Text | Interpolation


def assemble(parts: list[Part], start: int, end: int, opener: str = "") -> Term:
    pieces = [p if isinstance(p, Interpolation) else _text(p, quoted=opener == '"') for p in parts]
    for before, after in zip(pieces, pieces[1:], strict=False):  # noqa: RUF007
        if isinstance(before, Text) and isinstance(after, Interpolation) and after.strips_before:
            before.value = before.value.rstrip(WHITESPACE)
        elif isinstance(before, Interpolation) and isinstance(after, Text) and before.strips_after:
            after.value = after.value.lstrip(WHITESPACE)
    if opener.startswith("<<-"):
        _dedent(pieces)
    if all(isinstance(piece, Text) for piece in pieces):
        return Text(start, end, nfc("".join([p.value for p in pieces if isinstance(p, Text)])))
    only = pieces[0]
    if len(pieces) == 1 and isinstance(only, Interpolation) and only.term and not only.keyword:
        return nodes.Group(start, end, only.term)
    return nodes.Template(start, end, _nested(_joined(pieces)))


def _text(token: Token, quoted: bool) -> Text:
    _, text, start, end = token
    text = text.replace("$${", "${").replace("%%{", "%{")
    try:
        return Text(start, end, unescape(text) if quoted else text)
    except EscapeError as problem:
        at = start + problem.offset
        raise SyntaxProblem("Invalid escape sequence", str(problem), at, at + 2) from None


def _dedent(pieces: list[_Piece]) -> None:
    starts: list[Text] = []
    at_line_start = True
    for piece in pieces:
        if not isinstance(piece, Text):
            if at_line_start:
                return
            continue
        ends_line = piece.value.endswith("\n")
        if at_line_start and not (ends_line and not piece.value.strip(WHITESPACE)):
            starts.append(piece)
        at_line_start = ends_line
    indent = min((len(s.value) - len(s.value.lstrip(WHITESPACE)) for s in starts), default=0)
    for piece in starts:
        piece.value = piece.value[indent:]


def _joined(pieces: list[_Piece]) -> list[_Piece]:
    result: list[_Piece] = []
    for _, group in groupby(pieces, type):
        run = list(group)
        texts = [piece.value for piece in run if isinstance(piece, Text)]
        result += [Text(run[0].start, run[-1].end, nfc("".join(texts)))] if texts else run
    return result


def _nested(pieces: list[_Piece]) -> list[Term]:
    """Pairs each `if` and `for` with its end."""
    parts: list[Term] = []
    opened: list[tuple[Interpolation, list[Term], list[list[Term]]]] = []
    for piece in pieces:
        if isinstance(piece, Text):
            parts.append(piece)
        elif not piece.keyword:
            assert piece.term is not None
            parts.append(piece.term)
        elif piece.keyword in ("if", "for"):
            if len(opened) >= MAX_NESTING:
                raise too_deep(piece.start)
            opened.append((piece, parts, [[]]))
            parts = opened[-1][2][0]
        elif not opened or not _continues(opened[-1][0], len(opened[-1][2]), piece):
            detail = (
                'This directive has no matching "if" or "for" before it. Look for one that is '
                "missing or misplaced."
            )
            summary = f"Unexpected {piece.keyword} directive"
            raise SyntaxProblem(summary, detail, piece.start, piece.end)
        elif piece.keyword == "else":
            parts = []
            opened[-1][2].append(parts)
        else:
            head, parts, branches = opened.pop()
            parts.append(_directive(head, branches, piece.end))
    if opened:
        head = opened[-1][0]
        detail = f"This directive needs its %{{ end{head.keyword} }}."
        raise SyntaxProblem("Unexpected end of template", detail, head.start, head.end)
    return parts


def _continues(head: Interpolation, branches: int, piece: Interpolation) -> bool:
    if piece.keyword == "else":
        return head.keyword == "if" and branches == 1
    return piece.keyword == f"end{head.keyword}"


def _directive(head: Interpolation, branches: list[list[Term]], end: int) -> Term:
    assert head.term is not None
    first, second, *_ = (nodes.Template(head.start, end, parts) for parts in (*branches, []))
    if head.keyword == "if":
        return nodes.Conditional(head.start, end, head.term, first, second)
    key_name, value_name = ["", *head.names][-2:]
    loop = nodes.For(head.start, end, key_name, value_name, head.term, first)
    return nodes.Repetition(head.start, end, loop)
