"""What is certain about values that are not yet known.

Plans depend on it: `length(x) > 0 ? 1 : 0` is a usable `count` if the bounds of `x` decide it.
"""

from __future__ import annotations

from reconciler.language.numbers import INFINITY
from reconciler.language.strings import graphemes
from reconciler.language.types import BOOL, DYNAMIC, NUMBER, STRING, Kind, Type
from reconciler.language.values import (
    UNKNOWN,
    List,
    Map,
    Null,
    Number,
    Set,
    Unknown,
    Value,
    has_unknown,
)

UNKNOWN_BOOL = Unknown(BOOL, not_null=True)
UNKNOWN_NUMBER = Unknown(NUMBER, not_null=True)
UNKNOWN_STRING = Unknown(STRING, not_null=True)

_LONGEST_PREFIX = 128
_LONGEST_COLLECTION = 2**63 - 1
_DELIMITERS = frozenset("-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'")
"""Characters that no following one can combine with."""


def bounded(type_: Type, not_null: bool, low: Number | None, high: Number | None) -> Value:
    """An unknown number or collection, or a known one where the bounds leave no choice."""
    if type_ is DYNAMIC:
        return UNKNOWN
    if not_null and type_ is NUMBER and low is not None and low == high:
        return low
    if not_null and type_ is not NUMBER and isinstance(high, int) and (low or 0) == high:
        if type_.kind is Kind.LIST:
            return List(type_.element, [Unknown(type_.element)] * high)
        if type_.kind is Kind.SET and high <= 1:
            return Set(type_.element, [Unknown(type_.element)] * high)
        if type_.kind is Kind.MAP and not high:
            return Map(type_.element)
    if low == (-INFINITY if type_ is NUMBER else 0):
        low = None
    return Unknown(type_, not_null, low=low, high=None if high == INFINITY else high)


def starting_with(prefix: str) -> Unknown:
    """An unknown string. Its last known character is dropped if what follows could alter it."""
    prefix = prefix[:_LONGEST_PREFIX]
    if prefix and prefix[-1] not in _DELIMITERS:
        prefix = prefix.removesuffix(graphemes(prefix)[-1])
    return Unknown(STRING, not_null=True, prefix=prefix)


def never_null(value: Value) -> bool:
    return value.not_null if isinstance(value, Unknown) else not isinstance(value, Null)


def without_null(value: Value) -> Value:
    """The value, now certain not to be null."""
    if not isinstance(value, Unknown) or value.not_null or value.type is DYNAMIC:
        return value
    if value.type is STRING:
        return Unknown(STRING, True, value.prefix)
    return bounded(value.type, True, value.low, value.high)


def number_bounds(value: Value) -> tuple[Number, Number]:
    if isinstance(value, Unknown):
        low, high = value.low, value.high
        return -INFINITY if low is None else low, INFINITY if high is None else high
    assert isinstance(value, Number)
    return value, value


def length_bounds(value: Value) -> tuple[Number, Number]:
    """Returns the least and the greatest length of an unmarked collection, tuple or object."""
    if isinstance(value, Unknown):
        if value.type.kind in (Kind.TUPLE, Kind.OBJECT):
            return len(value.type.elements), len(value.type.elements)
        return value.low or 0, INFINITY if value.high is None else value.high
    assert isinstance(value, list | dict)
    return (0, INFINITY) if may_shrink(value) else (len(value), len(value))


def may_shrink(value: Value) -> bool:
    """Unknown members of a set may turn out to be the same."""
    return isinstance(value, Set) and len(value) > 1 and has_unknown(value)


def length_of(value: Value) -> Value:
    if isinstance(value, Set) and may_shrink(value):
        return bounded(NUMBER, True, 1, len(value))
    low, high = length_bounds(value)
    return bounded(NUMBER, True, low, min(high, _LONGEST_COLLECTION))
