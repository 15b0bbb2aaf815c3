"""The `assume...` functions, by which an author promises something about an unknown value.

Each gives its argument back, with the promise added if the value is unknown. Once the value is
known, a broken promise is an error.
"""

from __future__ import annotations

from msgspec.structs import replace

from reconciler.language.convert import ConversionError, convert
from reconciler.language.equality import equal
from reconciler.language.functions.signature import INTEGER, FunctionError, Parameter, function
from reconciler.language.numbers import INFINITY
from reconciler.language.types import DYNAMIC, STRING, Type, list_of, map_of, set_of
from reconciler.language.unknowns import bounded, length_bounds, starting_with, without_null
from reconciler.language.values import Null, Number, Unknown, Value, type_of, unmark_deep

_BROKEN = "the assumption does not hold"
_ANYTHING = Parameter(null=True, partial=True, unknown=True, untyped=True, marks=True)


def _subject(type_: Type) -> Parameter:
    return Parameter(type_, null=True, partial=True, unknown=True, untyped=True)


@function(_ANYTHING, _ANYTHING, nullable=True)
def assumeequal(actual: Value, assumed: Value) -> Value:
    try:
        converted = convert(unmark_deep(actual), type_of(assumed))
    except ConversionError:
        raise FunctionError("its type is not that of the assumed value", 0) from None
    if equal(converted, unmark_deep(assumed)) is False:
        raise FunctionError(_BROKEN, 0)
    return assumed


@function(_subject(DYNAMIC))
def assumenotnull(value: Value) -> Value:
    if type_of(value) is DYNAMIC:
        raise FunctionError("it needs a known type, which convert() can give it", 0)
    if isinstance(value, Null):
        raise FunctionError(_BROKEN, 0)
    return without_null(value)


@function(_subject(STRING), STRING, returns=STRING, nullable=True)
def assumestringprefix(value: str | Null | Unknown, prefix: str) -> Value:
    if isinstance(value, Unknown):
        shorter, longer = sorted((value.prefix, starting_with(prefix).prefix), key=len)
        if longer.startswith(shorter):
            return replace(value, type=STRING, prefix=longer)
    elif isinstance(value, Null) or value.startswith(prefix):
        return value
    raise FunctionError(_BROKEN, 0)


def _with_length(value: Value, least: Number, most: Number) -> Value:
    if isinstance(value, Null):
        return value
    low, high = length_bounds(value)
    low, high = max(low, least), min(high, most)
    if low > high:
        raise FunctionError(_BROKEN, 0)
    return bounded(value.type, value.not_null, low, high) if isinstance(value, Unknown) else value


def _declare_lengths(kind: str, type_: Type) -> None:
    name, subject = f"assume{kind}length", _subject(type_)
    function(subject, INTEGER, INTEGER, name=name, nullable=True)(_with_length)

    @function(subject, INTEGER, name=f"{name}min", nullable=True)
    def at_least(value: Value, least: int) -> Value:
        return _with_length(value, least, INFINITY)

    @function(subject, INTEGER, name=f"{name}max", nullable=True)
    def at_most(value: Value, most: int) -> Value:
        return _with_length(value, 0, most)


_declare_lengths("list", list_of(DYNAMIC))
_declare_lengths("map", map_of(DYNAMIC))
_declare_lengths("set", set_of(DYNAMIC))
