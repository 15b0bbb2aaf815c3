"""Regular expressions, on RE2: the syntax is Go's, and no pattern can take exponential time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from reconciler.language.functions.signature import FunctionError, function
from reconciler.language.sizes import check_count, check_length
from reconciler.language.strings import nfc
from reconciler.language.types import DYNAMIC, STRING, Type, list_of, object_of, tuple_of
from reconciler.language.values import List, Null, Object, Tuple, Value

_GROUP_REFERENCE = re.compile(r"\$(?:(\$)|\{(\w+)\}|(\w+))")


@lru_cache(maxsize=512)
def _compiled(pattern: str, position: int) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as problem:
        why = problem.args[0].decode(errors="replace")
        raise FunctionError("the pattern is not valid in RE2 syntax", position, why) from None


def _matches(compiled: Any, data: bytes) -> Iterator[Any]:
    """Yields matches as Go does: no empty one right after another, or inside a character."""
    last_end = -1
    for count, match in enumerate(compiled.finditer(data)):
        start, end = match.span()
        inside = start < len(data) and data[start] & 0xC0 == 0x80
        if start < end or (start != last_end and not inside):
            check_count(count)
            last_end = end
            yield match


def _names(compiled: Any) -> dict[str, int]:
    return {name.decode(): number for name, number in compiled.groupindex.items()}


@lru_cache(maxsize=512)
def _match_type(pattern: str) -> Type:
    compiled = _compiled(pattern, 0)
    if not compiled.groupindex:
        return tuple_of([STRING] * compiled.groups) if compiled.groups else STRING
    if len(compiled.groupindex) < compiled.groups:
        raise FunctionError("the pattern mixes named and unnamed groups", 0)
    return object_of(dict.fromkeys(_names(compiled), STRING))


def _captured(match: Any, type_: Type) -> Value:
    def group(number: int) -> Value:
        found = match.group(number)
        return Null(STRING) if found is None else nfc(found.decode(errors="replace"))

    if type_.attributes:
        return Object({name: group(number) for name, number in _names(match.re).items()})
    return group(0) if type_ is STRING else Tuple(map(group, range(1, len(type_.elements) + 1)))


def _result_type(pattern: Value, _: Value) -> Type:
    return _match_type(pattern) if isinstance(pattern, str) else DYNAMIC


@function(STRING, STRING, returns=_result_type)
def regex(pattern: str, text: str) -> Value:
    type_ = _match_type(pattern)
    match = _compiled(pattern, 0).search(text.encode())
    if match is None:
        raise FunctionError("the pattern does not match any part of the string")
    return _captured(match, type_)


@function(STRING, STRING, returns=lambda *arguments: list_of(_result_type(*arguments)))
def regexall(pattern: str, text: str) -> Value:
    type_ = _match_type(pattern)
    found = _matches(_compiled(pattern, 0), text.encode())
    return List(type_, [_captured(match, type_) for match in found])


def substitute(pattern: str, replacement: str, text: str) -> str:
    """`$1` and `${name}` in the replacement stand for groups; one that is absent, for nothing."""
    compiled, data = _compiled(pattern, 1), text.encode()
    numbers = _names(compiled) | {str(number): number for number in range(compiled.groups + 1)}
    pieces: list[bytes | int] = []
    at = 0
    for reference in _GROUP_REFERENCE.finditer(replacement):
        pieces.append(replacement[at : reference.start()].encode())
        pieces.append(b"$" if reference[1] else numbers.get(reference[2] or reference[3], b""))
        at = reference.end()
    pieces.append(replacement[at:].encode())
    result, at = bytearray(), 0
    for match in _matches(compiled, data):
        result += data[at : match.start()]
        for piece in pieces:
            result += piece if isinstance(piece, bytes) else match.group(piece) or b""
            check_length(len(result))
        at = match.end()
    return (result + data[at:]).decode(errors="replace")
