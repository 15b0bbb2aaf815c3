"""Functions on strings. Case follows Go, which maps one character to one character."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reconciler.language.functions.signature import INTEGER, FunctionError, Parameter, function
from reconciler.language.sizes import check_count, check_length
from reconciler.language.strings import WHITESPACE, graphemes
from reconciler.language.types import BOOL, STRING, list_of
from reconciler.language.unknowns import UNKNOWN_BOOL
from reconciler.language.values import List, Unknown, Value

STRINGS = list_of(STRING)

function(STRING, STRING, name="trim")(str.strip)
function(STRING, STRING, name="trimprefix")(str.removeprefix)
function(STRING, STRING, name="trimsuffix")(str.removesuffix)
function(STRING, STRING, name="endswith", returns=BOOL)(str.endswith)
function(STRING, STRING, name="strcontains", returns=BOOL, nullable=True)(str.__contains__)


@function(Parameter(STRING, unknown=True), STRING, returns=BOOL)
def startswith(text: str | Unknown, prefix: str) -> Value:
    if isinstance(text, str):
        return text.startswith(prefix)
    decided = len(text.prefix.encode()) >= len(prefix.encode())
    return text.prefix.startswith(prefix) if decided else UNKNOWN_BOOL


@function(STRING)
def trimspace(text: str) -> str:
    return text.strip(WHITESPACE)


@function(STRING)
def chomp(text: str) -> str:
    return text.rstrip("\r\n")


def _cases(change: Callable[[str], str], text: str) -> dict[int, str]:
    """What each character of the text becomes, where that is one character."""
    return {ord(old): new for old in set(text) if len(new := change(old)) == 1}


@function(STRING)
def lower(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_cases(lambda c: c.lower()[0], text))


@function(STRING)
def upper(text: str) -> str:
    if text.isascii():
        return text.upper()
    # Where the full mapping has two letters, the simple one is the title case, if that has one.
    return text.translate(_cases(lambda c: c.upper() if len(c.upper()) == 1 else c.title(), text))


@function(STRING)
def title(text: str) -> str:
    def starts_word(before: str) -> bool:
        if before.isascii():
            return not (before.isalnum() or before == "_")
        return before in WHITESPACE

    check_count(len(text))
    cases, pairs = _cases(str.title, text), zip(" " + text, text, strict=False)
    return "".join([c.translate(cases) if starts_word(before) else c for before, c in pairs])


@function(STRING)
def strrev(text: str) -> str:
    return "".join(reversed(graphemes(text)))


@function(STRING, INTEGER, INTEGER)
def substr(text: str, offset: int, length: int) -> str:
    # With a negative offset, Terraform takes a length of zero to mean the rest.
    rest = graphemes(text)[offset:]
    return "".join(rest if length < 0 or (length == 0 and offset < 0) else rest[:length])


@function(INTEGER, STRING)
def indent(spaces: int, text: str) -> str:
    if spaces < 0:
        raise FunctionError("the number of spaces must not be negative", 0)
    check_length(spaces * max(text.count("\n"), 1))
    return text.replace("\n", "\n" + " " * spaces)


@function(STRING, STRINGS, rest=STRINGS)
def join(separator: str, *lists: list[Any]) -> str:
    items = lists[0] if len(lists) == 1 else [item for part in lists for item in part]
    check_length(len(separator) * (len(items) - 1))
    try:
        return separator.join(items)
    except TypeError:
        raise FunctionError("an element is null; compact() removes those", 1) from None


@function(STRING, STRING, returns=STRINGS)
def split(separator: str, text: str) -> Value:
    check_count(text.count(separator))
    return List(STRING, text.split(separator) if separator else text)


@function(STRING, STRING, STRING)
def replace(text: str, old: str, new: str) -> str:
    if len(old) > 1 and old[0] == old[-1] == "/":
        from reconciler.language.functions.patterns import substitute

        return substitute(old[1:-1], new, text)
    if len(new) > len(old):
        check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)
