"""Splits native syntax into the terminals of the grammar.

What a character means depends on what encloses it: a line break ends an argument but not a list
element, and strings, heredocs and expressions nest in one another. So the scanner keeps a stack
of what is open, which a table of terminals cannot do.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import TypeAlias

from reconciler.language.syntax.nodes import SyntaxProblem
from reconciler.system.limits import MAX_NESTING

Token: TypeAlias = tuple[str, str, int, int]
"""Terminal, text, start and end."""

PUNCTUATION = {
    "==": "DOUBLE_EQ",
    "!=": "NEQ",
    "<": "LT",
    ">": "GT",
    "<=": "LEQ",
    ">=": "GEQ",
    "-": "MINUS",
    "*": "ASTERISK",
    "/": "SLASH",
    "%": "PERCENT",
    "&&": "DOUBLE_AMP",
    "||": "DOUBLE_PIPE",
    "+": "PLUS",
    "!": "NOT",
    "?": "QMARK",
    "(": "LPAR",
    ")": "RPAR",
    "{": "LBRACE",
    "}": "RBRACE",
    "[": "LSQB",
    "]": "RSQB",
    ",": "COMMA",
    ".": "DOT",
    "=": "EQ",
    ":": "COLON",
    '"': "DBLQUOTE",
    "~": "STRIP_MARKER",
    "=>": "FOR_OBJECT_ARROW",
    "...": "ELLIPSIS",
    "::": "COLONS",
    "${": "INTERP_START",
    "%{": "DIRECTIVE_START",
}


class ScanMode(Enum):
    BODY = auto()
    OBJECT = auto()
    BRACKETS = auto()
    """Inside these, line breaks are ignored."""
    QUOTED = auto()
    HEREDOC = auto()
    TEMPLATE = auto()


# Any character beyond ASCII may be part of a name here; `_check_name` then looks closer.
_LETTER = r"[^\x00-@\[-^`{-\x7f]"
_NAME_PART = r"[^\x00-,./:-@\[-^`{-\x7f]"
# A group that repeats possessively is also atomic, because early releases of Python 3.11 otherwise
# keep what its last, failed attempt has consumed.
# Text after a lone carriage return is refused: a file with such line ends would be one comment.
_COMMENT = r"(?:\#|//)[^\r\n]*+(?:\r++(?=\n|\Z))?|/\*.*?\*/"
_CODE = re.compile(
    rf"""[ \t]*+(?>(?:{_COMMENT})[ \t]*+)*+(?:
      (?P<NAME>{_LETTER}{_NAME_PART}*)
    | (?P<NEWLINE>\r?\n(?>[ \t]*\r?\n)*+)
    | (?P<PLAIN_STRING>"[^"\\$%\r\n]*+")
    | (?P<heredoc><<-?(?P<marker>{_LETTER}{_NAME_PART}*)\r?\n)
    | (?P<operator>[=!<>]=|=>|&&|\|\||::|\.\.\.|[-=.,:+*%!?>]|<(?!<)|/(?!\*)|~(?=\}}))
    | (?P<open>["(\[{{])
    | (?P<close>[)\]}}])
    | (?P<FLOAT_LITERAL>[0-9]++(?:\.[0-9]+(?:[eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+))
    | (?P<INT_LITERAL>[0-9]+)
    | (?P<other>/\*|<<|.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_FOR_AHEAD = re.compile(rf"(?>\s++|{_COMMENT})*+for(?!{_NAME_PART})", re.DOTALL)
_NO_SEQUENCE = r"\$\$\{|%%\{|[$%](?!\{)"
_QUOTED_TEXT = re.compile(rf'(?>[^"\\$%\r\n]++|\\[^\r\n]|{_NO_SEQUENCE})*+')
_LINE_TEXT = re.compile(rf"(?>[^$%\n]++|{_NO_SEQUENCE})*+\n?")
_STRAYS = {
    "'": 'Strings are written in double quotes (").',
    "`": 'Strings are written in double quotes ("), or as a heredoc (<<EOT).',
    ";": "Arguments are separated by line breaks, and elements by commas.",
    "&": 'The operator for "and" is &&.',
    "|": 'The operator for "or" is ||.',
    "\\": "A backslash is allowed only in a string. Inside ${...}, quotes need no escaping.",
    "$": "An interpolation belongs inside a string. Elsewhere, write the expression by itself.",
    "\r": "A carriage return is allowed only before a line feed. Save the file with LF or CRLF.",
    "/*": "This comment is never closed with */.",
    "<<": "A heredoc's <<MARKER must be the last thing on its line, with no space after it. Is "
    "this a merge conflict?",
}


class Scanner:
    def __init__(self, text: str, mode: ScanMode, shift: int = 0) -> None:
        """`shift` is added to all offsets, for text that is a part of its file."""
        self._text = text
        self._shift = shift
        self._at = 1 if text.startswith("\ufeff") and mode is not ScanMode.TEMPLATE else 0
        self._open: list[tuple[ScanMode, int, str]] = [(mode, 0, "")]
        """What is still open, each with its offset, and a heredoc with its marker too."""

    def tokens(self) -> Iterator[Token]:
        while self._open:
            in_code = self._open[-1][0] in (ScanMode.BODY, ScanMode.OBJECT, ScanMode.BRACKETS)
            yield from self._code() if in_code else self._template()
        yield self._token("$END", len(self._text), len(self._text))

    def _code(self) -> Iterator[Token]:
        """Scans code up to the start of a template, or the end of an interpolation or text."""
        shift, stack, previous = self._shift, self._open, "NEWLINE"
        for match in _CODE.finditer(self._text, self._at):
            kind = match.lastgroup or ""
            text, (start, end) = match[kind], match.span(kind)
            if kind == "operator":
                kind = PUNCTUATION[text]
            elif kind == "NAME":
                if not text.isascii():
                    self._check_name(text, start)
            elif kind == "NEWLINE":
                if stack[-1][0] is ScanMode.BRACKETS:
                    continue
            elif kind == "other":
                yield from self._finish(text, start)
                return
            elif kind in ("open", "close", "heredoc"):
                self._at = end
                yield self._token(PUNCTUATION.get(text, "HEREDOC_START"), start, end)
                if self._enter_or_leave(match, previous):
                    return
                previous = kind
                continue
            yield kind, text, start + shift, end + shift
            previous = kind

    def _enter_or_leave(self, match: re.Match[str], previous: str) -> bool:
        """Whether the text goes on as a template."""
        text = match["open"]
        if match["close"]:
            self._open.pop()
        elif text is None:
            self._push(ScanMode.HEREDOC, match.start("heredoc"), match["marker"])
        elif text != "{":
            self._push(ScanMode.QUOTED if text == '"' else ScanMode.BRACKETS, match.start("open"))
        elif self._open[-1][0] is ScanMode.BODY and previous in ("NAME", "PLAIN_STRING", "NEWLINE"):
            self._push(ScanMode.BODY, match.start("open"))
        else:
            loops = _FOR_AHEAD.match(self._text, match.end())
            self._push(ScanMode.BRACKETS if loops else ScanMode.OBJECT, match.start("open"))
        return self._open[-1][0] in (ScanMode.QUOTED, ScanMode.HEREDOC, ScanMode.TEMPLATE)

    def _finish(self, stray: str, at: int) -> Iterator[Token]:
        if stray:
            detail = _STRAYS.get(stray, "This character is not used in the language.")
            raise self._problem("Invalid character", detail, at)
        mode, opened, _ = self._open.pop()
        if self._open:
            detail = "This bracket or brace is never closed. Add the closing one."
            raise self._problem("Unclosed bracket", detail, opened)
        if mode is ScanMode.BODY:
            yield self._token("NEWLINE", at, at)

    def _template(self) -> Iterator[Token]:
        """Scans text up to the next interpolation, directive or end; a heredoc line by line."""
        text, at = self._text, self._at
        mode, opened, marker = self._open[-1]
        pattern = _QUOTED_TEXT if mode is ScanMode.QUOTED else _LINE_TEXT
        while (match := pattern.match(text, at)) and match.end() > at:
            if marker and text[at - 1] == "\n" and match[0].strip() == marker:
                end = at + len(match[0].rstrip("\r\n"))
                if not text.startswith(("${", "%{"), end):
                    self._open.pop()
                    self._at = end
                    yield self._token("HEREDOC_END", at, end)
                    return
            yield self._token("STRING_CHARS", at, match.end())
            at = match.end()
        if text.startswith(("${", "%{"), at):
            self._push(ScanMode.BRACKETS, at)
            yield self._token(PUNCTUATION[text[at : at + 2]], at, at + 2)
            self._at = at + 2
            if text.startswith("~", at + 2):
                yield self._token("STRIP_MARKER", at + 2, at + 3)
                self._at += 1
        elif mode is ScanMode.TEMPLATE:
            self._open.pop()
        elif mode is ScanMode.QUOTED and text.startswith('"', at):
            self._open.pop()
            self._at = at + 1
            yield self._token("DBLQUOTE", at, at + 1)
        elif mode is ScanMode.QUOTED:
            detail = r"Close a quoted string on the line where it starts, or use \n or a heredoc."
            raise self._problem("Unterminated string", detail, opened)
        else:
            detail = (
                "This heredoc is never closed. Put its marker on a line by itself where it ends."
            )
            raise self._problem("Unterminated heredoc", detail, opened)

    def _check_name(self, name: str, start: int) -> None:
        for offset, character in enumerate(name):
            if character != "-" and not (f"_{character}" if offset else character).isidentifier():
                detail = (
                    "This character is not used in the language. Text copied from a page often "
                    "has curly quotes, or spaces that only look ordinary: type them again."
                )
                raise self._problem("Invalid character", detail, start + offset)

    def _push(self, mode: ScanMode, at: int, marker: str = "") -> None:
        if len(self._open) > MAX_NESTING:
            raise too_deep(at + self._shift)
        self._open.append((mode, at, marker))

    def _token(self, kind: str, start: int, end: int) -> Token:
        return kind, self._text[start:end], start + self._shift, end + self._shift

    def _problem(self, summary: str, detail: str, at: int) -> SyntaxProblem:
        return SyntaxProblem(summary, detail, at + self._shift, at + self._shift + 1)


def too_deep(at: int) -> SyntaxProblem:
    detail = f"The limit is {MAX_NESTING} levels. Move a part into a local value."
    return SyntaxProblem("Nested too deeply", detail, at, at + 1)
