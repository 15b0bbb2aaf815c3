"""`format` and `formatlist`, with the verbs of Go's printf over exact numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

from msgspec import Struct

from reconciler.language.convert import ConversionError, convert
from reconciler.language.functions.json_text import json_text
from reconciler.language.functions.signature import SEQUENCES, FunctionError, Parameter, function
from reconciler.language.numbers import exact_decimal, is_finite, number_text, whole
from reconciler.language.sizes import check_length
from reconciler.language.strings import graphemes, nfc
from reconciler.language.types import BOOL, DYNAMIC, NUMBER, STRING, list_of
from reconciler.language.unknowns import UNKNOWN_STRING, length_of, starting_with
from reconciler.language.values import (
    List,
    Null,
    Number,
    Unknown,
    Value,
    has_unknown,
    kind_of,
)

_PIECE = re.compile(
    r"([^%]+|%%)|%([0#+ -]*)([1-9][0-9]{0,17})?(?:\.([0-9]{0,18}))?(?:\[([1-9][0-9]{0,8})\])?(.?)",
    re.DOTALL,
)
_ARGUMENT = Parameter(null=True, unknown=True, untyped=True)
_RADIX_PREFIXES = {"b": "0b", "o": "0", "d": "", "x": "0x", "X": "0X"}
_VERB_TYPES = {
    **dict.fromkeys("bodxXeEfgG", NUMBER),
    "s": STRING,
    "q": STRING,
    "t": BOOL,
    "v": DYNAMIC,
}


class _Verb(Struct, frozen=True):
    letter: str
    flags: str
    width: int
    precision: int | None
    argument: int


@lru_cache(maxsize=512)
def _pieces(template: str) -> tuple[list[str | _Verb], int]:
    """The text and verbs, and how many arguments they use."""
    pieces: list[str | _Verb] = []
    following = used = 0
    for match in _PIECE.finditer(template):
        text, flags, width, precision, position, letter = match.groups()
        if text:
            pieces.append("%" if text == "%%" else text)
            continue
        if letter not in _VERB_TYPES:
            raise FunctionError("the format has an invalid verb; a percent sign is %%", 0, match[0])
        argument = int(position) - 1 if position else following
        digits = None if precision is None else int(precision or 0)
        check_length(max(int(width or 0), digits or 0))
        pieces.append(_Verb(letter, flags, int(width or 0), digits, argument))
        following, used = argument + 1, max(used, argument + 1)
    return pieces, used


def _formatted(template: str, values: Sequence[Value]) -> str:
    pieces, used = _pieces(template)
    if used > len(values):
        raise FunctionError(f"the format needs {used} values, and has {len(values)}", 0)
    if used < len(values):
        raise FunctionError("the format has no verb for this value", used + 1)
    result = ""
    for piece in pieces:
        result += piece if isinstance(piece, str) else _applied(piece, values[piece.argument])
        check_length(len(result))
    return result


def _applied(verb: _Verb, given: Value) -> str:
    letter = verb.letter
    if isinstance(given, Null) and letter != "v":
        raise FunctionError(f"%{letter} cannot format null", verb.argument + 1)
    try:
        value: Any = convert(given, _VERB_TYPES[letter])
    except ConversionError as problem:
        raise FunctionError(f"for %{letter}, {problem.reason}", verb.argument + 1) from None
    if letter in "sq":
        text = "".join(graphemes(value)[: verb.precision]) if verb.precision else value
        return _padded(verb, text if letter == "s" else json_text(text))
    if letter == "t":
        return json_text(value)
    if letter != "v":
        return _integer(verb, value) if letter in _RADIX_PREFIXES else _fraction(verb, value)
    if "#" not in verb.flags and type(value) in (int, Decimal):
        value = _general(Decimal(value), None) if is_finite(value) else number_text(value)
    is_text = isinstance(value, str) and "#" not in verb.flags
    return _padded(verb, value if is_text else json_text(value))


def _padded(verb: _Verb, text: str) -> str:
    if not verb.width:
        return text
    padding = ("0" if "0" in verb.flags else " ") * (verb.width - len(graphemes(text)))
    return text + padding if "-" in verb.flags else padding + text


def _signed(verb: _Verb, negative: bool, prefix: str, digits: str, zeros: bool) -> str:
    sign = "-" if negative else "+" if "+" in verb.flags else " " if " " in verb.flags else ""
    lead = sign + prefix
    if zeros and "0" in verb.flags:
        return lead + digits.rjust(verb.width - len(lead), "0")
    return (str.ljust if "-" in verb.flags else str.rjust)(lead + digits, verb.width)


def _integer(verb: _Verb, number: Number) -> str:
    if whole(number) is None:
        raise FunctionError(f"%{verb.letter} needs a whole number", verb.argument + 1)
    value = int(exact_decimal(number))
    if value == 0 and verb.precision == 0:
        return ""
    digits = format(abs(value), verb.letter).rjust(verb.precision or 0, "0")
    prefix = _RADIX_PREFIXES[verb.letter] if "#" in verb.flags else ""
    return _signed(
        verb, value < 0, prefix, digits, verb.precision is None and "-" not in verb.flags
    )


def _fraction(verb: _Verb, number: Number) -> str:
    negative = Decimal(number).is_signed()
    if not is_finite(number):
        sign = "" if negative or "+" in verb.flags or " " in verb.flags else "+"
        return _signed(verb, negative, sign, "Inf", zeros=False)
    size, places = exact_decimal(number).copy_abs(), 6 if verb.precision is None else verb.precision
    if verb.letter == "f":
        digits = format(size, f".{places}f")
    elif verb.letter in "eE":
        digits = _scientific(size, places)
    else:
        shortest = verb.precision is None
        digits = _general(Decimal(number).copy_abs() if shortest else size, verb.precision)
    return _signed(verb, negative, "", digits.upper() if verb.letter in "EG" else digits, True)


def _scientific(number: Decimal, places: int) -> str:
    mantissa, _, exponent = format(number, f".{places}e").partition("e")
    return f"{mantissa}e{int(exponent) if number else 0:+03d}"


def _general(number: Decimal, precision: int | None) -> str:
    """Formats as `%g` does. Without a precision, it keeps all of the number's digits."""
    wanted = len(number.as_tuple().digits) if precision is None else precision or 1
    number = Context(prec=wanted).normalize(number)
    if -4 <= number.adjusted() < (6 if precision is None else wanted):
        return format(number, "f")
    return _scientific(number, len(number.as_tuple().digits) - 1)


@function(STRING, rest=_ARGUMENT)
def format_(template: str, *values: Value) -> Value:
    if any(map(has_unknown, values)):
        return starting_with(template.partition("%")[0] if "%" in template else "")
    return _formatted(template, values)


@function(STRING, rest=_ARGUMENT, returns=list_of(STRING))
def formatlist(template: str, *values: Any) -> Value:
    repeated = [kind_of(v) in SEQUENCES and not isinstance(v, Null) for v in values]
    lengths = [length_of(value) for value, each in zip(values, repeated, strict=True) if each]
    known = {length for length in lengths if isinstance(length, int)}
    if len(known) > 1:
        raise FunctionError("all lists must have the same length")
    if Unknown in map(type, lengths) or any(
        isinstance(value, Unknown) and (each or value.type is DYNAMIC)
        for value, each in zip(values, repeated, strict=True)
    ):
        return Unknown(list_of(STRING))
    result, size = List(STRING), 0
    for at in range(known.pop() if known else 1):
        row = [value[at] if each else value for value, each in zip(values, repeated, strict=True)]
        text = None if any(map(has_unknown, row)) else nfc(_formatted(template, row))
        check_length(size := size + len(text or ""))
        result.append(UNKNOWN_STRING if text is None else text)
    return result
