"""The language's `==`, which may be unknown, and which some unknowns already decide."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.language.sets import key_of
from reconciler.language.types import COLLECTIONS, DYNAMIC, NUMBER, Type
from reconciler.language.unknowns import length_bounds, never_null, number_bounds
from reconciler.language.values import Null, Set, Unknown, Value, has_unknown, type_of


def equal(left: Value, right: Value) -> bool | None:
    """Compares two unmarked values, and returns None if the result is not yet known."""
    if isinstance(left, Unknown):
        return None if isinstance(right, Unknown) or _may_be(left, right) else False
    if isinstance(right, Unknown):
        return None if _may_be(right, left) else False
    if isinstance(left, Null) or isinstance(right, Null):
        return isinstance(left, Null) and isinstance(right, Null)
    if not isinstance(left, list | dict) or not isinstance(right, list | dict):
        return left == right and isinstance(left, bool) == isinstance(right, bool)
    if has_unknown(left) or has_unknown(right):
        return _partly_known(left, right)
    return len(left) == len(right) and type_of(left) is type_of(right) and _same(left, right)


def _same(left: Value, right: Value) -> bool:
    return left is right or left == right or key_of(left) == key_of(right)


def _may_be(unknown: Unknown, known: Value) -> bool:
    if isinstance(known, Null):
        return not never_null(unknown)
    if not conforms(type_of(known), unknown.type):
        return False
    if isinstance(known, str):
        return known.startswith(unknown.prefix)
    if unknown.type is NUMBER:
        low, high = number_bounds(unknown)
        return low <= number_bounds(known)[0] <= high
    if unknown.type.kind in COLLECTIONS:
        (low, high), (least, most) = length_bounds(unknown), length_bounds(known)
        return low <= most and least <= high
    return True


def conforms(given: Type, wanted: Type) -> bool:
    """Whether the types are the same wherever `wanted` does not say `any`."""
    return (
        wanted is given
        or wanted is DYNAMIC
        or (
            given.kind is wanted.kind
            and len(given.elements) == len(wanted.elements)
            and given.attributes.keys() == wanted.attributes.keys()
            and all(map(conforms, given.elements, wanted.elements))
        )
    )


def _has_untyped_unknown(value: Value) -> bool:
    if isinstance(value, Unknown):
        return not value.type.exact
    if not has_unknown(value):
        return False
    assert isinstance(value, list | dict)
    return any(map(_has_untyped_unknown, value.values() if isinstance(value, dict) else value))


def _partly_known(left: Value, right: Value) -> bool | None:
    a, b = type_of(left), type_of(right)
    if _has_untyped_unknown(left) or _has_untyped_unknown(right):
        return None if conforms(a, b) or conforms(b, a) else False
    if a is not b:
        return False
    if isinstance(left, Set):
        return None
    pairs: Iterable[tuple[Value, Value]]
    if isinstance(left, dict) and isinstance(right, dict):
        if left.keys() != right.keys():
            return False
        pairs = ((left[key], right[key]) for key in sorted(left))
    else:
        assert isinstance(left, list) and isinstance(right, list)
        if len(left) != len(right):
            return False
        pairs = zip(left, right, strict=True)
    return next((same for pair in pairs if not (same := equal(*pair))), True)
