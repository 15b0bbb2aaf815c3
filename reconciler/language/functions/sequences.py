"""Functions that make one list or tuple out of others."""

from __future__ import annotations

from typing import Any

from reconciler.language.convert import convert, make_collection, unify
from reconciler.language.functions.signature import (
    CONTAINER,
    INTEGER,
    ORDERED,
    SEQUENCES,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.sets import key_of
from reconciler.language.sizes import check_count
from reconciler.language.types import DYNAMIC, NUMBER, STRING, Kind, Type, list_of, tuple_of
from reconciler.language.unknowns import bounded, length_bounds, length_of, may_shrink
from reconciler.language.values import (
    UNKNOWN,
    List,
    Null,
    Set,
    Tuple,
    Unknown,
    Value,
    has_unknown,
    kind_of,
    marks_of,
    rebuilt,
    type_of,
    unmark,
    with_marks,
)

_STRINGS = list_of(STRING)


@function(_STRINGS, returns=_STRINGS)
def compact(items: List) -> Value:
    return List(STRING, [item for item in items if isinstance(item, str) and item])


@function(list_of(DYNAMIC), returns=type_of)
def distinct(items: List) -> Value:
    return List(items.element, {key_of(item): item for item in items}.values())


@function(Parameter(_STRINGS, unknown=True))
def sort(items: Any) -> Value:
    if has_unknown(items):
        return bounded(_STRINGS, True, *length_bounds(items))
    if Null in map(type, items):
        raise FunctionError("an element is null; compact() removes those", 0)
    return List(STRING, sorted(items))


def _reversed_type(items: Value) -> Type:
    is_tuple, type_ = expect(items, SEQUENCES, 0) is Kind.TUPLE, type_of(items)
    return tuple_of(reversed(type_.elements)) if is_tuple else list_of(type_.element)


@function(CONTAINER, returns=_reversed_type)
def reverse(items: List | Set | Tuple) -> Value:
    expect(items, SEQUENCES, 0)
    return Tuple(items[::-1]) if isinstance(items, Tuple) else List(items.element, items[::-1])


def _sliced_type(items: Value, start: Value, end: Value) -> Type:
    is_list = expect(items, ORDERED, 0) is Kind.LIST
    most = length_of(items)
    for position, bound in ((1, start), (2, end)):
        if isinstance(bound, int) and (bound < 0 or (isinstance(most, int) and bound > most)):
            raise FunctionError("the index must be from 0 to the length of the list", position)
    if not isinstance(start, int) or not isinstance(end, int):
        return type_of(items) if is_list else DYNAMIC
    if start > end:
        raise FunctionError("the start must not be after the end", 1)
    return type_of(items) if is_list else tuple_of(type_of(items).elements[start:end])


@function(CONTAINER, INTEGER, INTEGER, returns=_sliced_type)
def slice_(items: List | Tuple, start: int, end: int) -> Value:
    _sliced_type(items, start, end)
    return rebuilt(items, items[start:end])


@function(
    Parameter(list_of(DYNAMIC), partial=True, inner_marks=True),
    Parameter(NUMBER, whole=True, inner_marks=True),
    returns=lambda items, _: list_of(type_of(items)),
)
def chunklist(items: List, size: int) -> Value:
    if size < 0:
        raise FunctionError("the size must not be negative", 1)
    size = size or len(items) or 1
    chunks = [List(items.element, items[at : at + size]) for at in range(0, len(items), size)]
    return List(type_of(items), chunks)


def _common_list(parts: tuple[Value, ...]) -> Type | None:
    kinds = {expect(part, ORDERED, position) for position, part in enumerate(parts)}
    return unify(map(type_of, parts)) if kinds == {Kind.LIST} else None


def _joined_type(*parts: Value) -> Type:
    if common := _common_list(parts):
        return common
    types: list[Type] = []
    for part in parts:
        if isinstance(part, Unknown) and part.type.kind is Kind.LIST:
            return DYNAMIC
        types += map(type_of, part) if isinstance(part, list) else type_of(part).elements
    return tuple_of(types)


@function(CONTAINER, rest=CONTAINER, returns=_joined_type)
def concat(*parts: Any) -> Value:
    common = _common_list(parts)
    check_count(sum(map(len, parts)))
    result = List(common.element) if common else Tuple()
    for part in parts:
        converted: Any = convert(part, common) if common else part
        result.extend(converted)
    return make_collection(Kind.LIST, result) if common and result and not common.exact else result


@function(CONTAINER, returns=DYNAMIC)
def flatten(items: Value) -> Value:
    if not has_unknown(items):
        expect(items, SEQUENCES, 0)
    result, marked, known = Tuple(), 0, True
    waiting = [items]
    while waiting:
        item = waiting.pop()
        bare = unmark(item)
        if isinstance(bare, list):
            marked |= marks_of(item)
            known = known and not may_shrink(bare)
            waiting += reversed(bare)
        elif isinstance(bare, Unknown) and (kind_of(bare) in SEQUENCES or item == UNKNOWN):
            marked |= marks_of(item)
            known = False
        else:
            result.append(item)
    return with_marks(marked, result if known else UNKNOWN)
