"""Unions, intersections, differences and products."""

from __future__ import annotations

from itertools import product
from math import prod
from typing import Any

from reconciler.language.convert import convert, make_collection, unify
from reconciler.language.functions.signature import (
    SEQUENCES,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.sets import key_of, make_set
from reconciler.language.sizes import check_count
from reconciler.language.types import DYNAMIC, Kind, Type, list_of, set_of, tuple_of
from reconciler.language.unknowns import bounded, length_bounds
from reconciler.language.values import List, Set, Tuple, Unknown, Value, kind_of, type_of

_SET = set_of(DYNAMIC)
_PARTIAL_SET = Parameter(_SET, partial=True)
_FACTOR = Parameter(unknown=True, inner_marks=True)
_LARGEST_TRACKED_FACTOR, _LARGEST_TRACKED_PRODUCT = 1024, 2048


def _common_type(*sets: Value) -> Type:
    elements = [type_of(s).element for s in sets if s != [] or type_of(s) is not _SET]
    element = unify(elements or [DYNAMIC])
    if element is None:
        raise FunctionError("the elements of the sets must have compatible types")
    return set_of(element)


def _alike(sets: tuple[Value, ...]) -> list[Any]:
    type_ = _common_type(*sets)
    return [convert(given, type_) for given in sets]


@function(_PARTIAL_SET, rest=_PARTIAL_SET, returns=_common_type)
def setunion(*sets: Value) -> Value:
    alike = _alike(sets)
    items = [item for given in alike for item in given]
    return make_collection(Kind.SET, items) if items else Set(alike[0].element)


@function(_SET, rest=_SET, returns=_common_type)
def setintersection(*sets: Value) -> Value:
    first, *others = _alike(sets)
    shared = set(map(key_of, first)).intersection(*[map(key_of, other) for other in others])
    return Set(first.element, [item for item in first if key_of(item) in shared])


@function(_SET, _SET, returns=_common_type)
def setsubtract(*sets: Value) -> Value:
    first, second = _alike(sets)
    removed = set(map(key_of, second))
    return Set(first.element, [item for item in first if key_of(item) not in removed])


@function(_FACTOR, _FACTOR, rest=_FACTOR)
def setproduct(*factors: Any) -> Value:
    elements = []
    for position, factor in enumerate(factors):
        expect(factor, SEQUENCES, position)
        element = unify(type_of(factor).elements or [DYNAMIC])
        if element is None:
            raise FunctionError("all elements must have the same type", position)
        elements.append(element)
    row = tuple_of(elements)
    ordered = Kind.SET not in map(kind_of, factors)
    bounds = list(map(length_bounds, factors))
    if Unknown in map(type, factors) or any(low != high for low, high in bounds):
        type_, highs = list_of(row) if ordered else set_of(row), [high for _, high in bounds]
        if max(highs) > _LARGEST_TRACKED_FACTOR or prod(highs) > _LARGEST_TRACKED_PRODUCT:
            return Unknown(type_)
        return bounded(type_, True, min(1, prod(highs)), prod(highs))
    check_count(prod(map(len, factors)) * (len(factors) + 1))
    columns = [[convert(v, t) for v in f] for f, t in zip(factors, elements, strict=True)]
    rows = list(map(Tuple, product(*columns)))
    if rows and not row.exact:
        return make_collection(Kind.LIST if ordered else Kind.SET, rows)
    return List(row, rows) if ordered else make_set(row, rows)
