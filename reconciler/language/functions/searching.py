"""Functions that look through a collection, or choose among their arguments."""

from __future__ import annotations

from typing import Any

from reconciler.language.convert import ConversionError, convert, unify
from reconciler.language.equality import equal
from reconciler.language.functions.signature import (
    CONTAINER,
    INTEGER,
    MAPPINGS,
    ORDERED,
    SEQUENCES,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.sets import key_of
from reconciler.language.strings import graphemes
from reconciler.language.types import BOOL, DYNAMIC, NUMBER, Kind, Type, list_of
from reconciler.language.unknowns import UNKNOWN_BOOL, UNKNOWN_NUMBER, length_of
from reconciler.language.values import (
    LARGE,
    UNKNOWN,
    List,
    Null,
    Set,
    Tuple,
    Unknown,
    Value,
    derived,
    has_unknown,
    type_of,
)

_PARTIAL = Parameter(partial=True)
_CANDIDATE = Parameter(null=True, unknown=True, untyped=True)
_BOOLS = Parameter(list_of(BOOL), partial=True)
_LIST = Parameter(list_of(DYNAMIC), partial=True)


@function(Parameter(unknown=True, untyped=True, inner_marks=True), returns=NUMBER)
def length(value: Value) -> Value:
    if isinstance(value, list | dict):
        return length_of(value) if isinstance(value, Set) else len(value)
    if isinstance(value, str):
        return len(graphemes(value))
    kind = expect(value, (Kind.STRING, *SEQUENCES, *MAPPINGS, Kind.DYNAMIC), 0)
    assert isinstance(value, Unknown)
    if kind is Kind.STRING:
        return Unknown(NUMBER, low=len(graphemes(value.prefix)))
    return UNKNOWN_NUMBER if kind is Kind.DYNAMIC else length_of(value)


def _element_type(items: Value, position: Value) -> Type:
    if expect(items, ORDERED, 0) is Kind.LIST:
        return type_of(items).element
    if not isinstance(position, int):
        return DYNAMIC
    return type_of(element(Tuple(map(Unknown, type_of(items).elements)), position))


@function(CONTAINER, INTEGER, returns=_element_type, nullable=True)
def element(items: List | Tuple, position: int) -> Value:
    expect(items, ORDERED, 0)
    if not items:
        raise FunctionError("the list is empty", 0)
    return items[position % len(items)]


def _only_type(items: Value) -> Type:
    expect(items, SEQUENCES, 0)
    types = type_of(items).elements
    if len(types) > 1:
        raise FunctionError("the collection has more than one element", 0)
    return types[0] if types else DYNAMIC


@function(_PARTIAL, returns=_only_type, nullable=True)
def one(items: List | Set | Tuple) -> Value:
    type_ = _only_type(items)
    if isinstance(length_of(items), Unknown):
        return Unknown(type_)
    if len(items) > 1:
        raise FunctionError("the collection has more than one element", 0)
    return items[0] if items else Null(type_)


def _string_positions(items: list[Value]) -> dict[str, int]:
    def first_of_each() -> dict[str, int]:
        return {item: at for at, item in reversed(list(enumerate(items))) if isinstance(item, str)}

    return derived(items, _string_positions, first_of_each)


@function(_PARTIAL, Parameter(null=True, partial=True, untyped=True), returns=BOOL)
def contains(items: List | Set | Tuple, wanted: Value) -> Value:
    expect(items, SEQUENCES, 0)
    if type(wanted) is str and not has_unknown(items):
        return wanted in (items if len(items) < LARGE else _string_positions(items))
    answers = {equal(wanted, item) for item in items}
    return True in answers or (UNKNOWN_BOOL if None in answers else False)


@function(_PARTIAL, _PARTIAL, returns=NUMBER)
def index(items: List | Tuple, wanted: Value) -> Value:
    expect(items, ORDERED, 0)
    if type(wanted) is str and not has_unknown(items) and wanted in _string_positions(items):
        return _string_positions(items)[wanted]
    for position, item in enumerate(items):
        if (same := equal(item, wanted)) is not False:
            return position if same else UNKNOWN_NUMBER
    raise FunctionError("the list has no such element", 1)


@function(_BOOLS, returns=BOOL)
def alltrue(items: list[Value]) -> Value:
    first = next((item for item in items if item is not True), True)
    return UNKNOWN_BOOL if isinstance(first, Unknown) else first is True


@function(_BOOLS, returns=BOOL)
def anytrue(items: List) -> Value:
    return any(item is True for item in items) or (UNKNOWN_BOOL if has_unknown(items) else False)


@function(_CANDIDATE, rest=_CANDIDATE)
def coalesce(*candidates: Value) -> Value:
    type_ = unify(map(type_of, candidates))
    if type_ is None:
        raise FunctionError("all arguments must have the same type")
    for candidate in candidates:
        try:
            value = convert(candidate, type_)
        except ConversionError:
            # Terraform skips it too.
            continue
        if isinstance(value, Unknown):
            return Unknown(type_)
        if not isinstance(value, Null) and value != "":
            return value
    raise FunctionError("every argument is null or an empty string")


@function(_CANDIDATE, rest=_CANDIDATE)
def coalescelist(*candidates: Any) -> Value:
    all_known = True
    for position, candidate in enumerate(candidates):
        all_known = all_known and not isinstance(candidate, Unknown)
        if all_known:
            expect(candidate, ORDERED, position)
    for candidate in candidates:
        if isinstance(candidate, Unknown):
            return UNKNOWN
        if isinstance(candidate, List | Tuple) and candidate:
            return candidate
    raise FunctionError("every argument is null or an empty list")


def _key_type(keys: Value, wanted: Value) -> Type:
    found = unify(map(type_of, (keys, wanted)))
    if found is None:
        raise FunctionError("the keys and the search set must have the same type")
    return found


def _matched_type(items: Value, keys: Value, wanted: Value) -> Type:
    _key_type(keys, wanted)
    return type_of(items)


@function(_LIST, _LIST, _LIST, returns=_matched_type)
def matchkeys(items: List, keys: Any, wanted: Any) -> Value:
    type_ = _key_type(keys, wanted)
    if len(items) != len(keys):
        raise FunctionError("the numbers of keys and of values differ")
    # Terraform answers an unknown in the search set with an empty list, which apply then refutes.
    if wanted and any(map(has_unknown, (items, keys, wanted))):
        return Unknown(type_of(items))
    keys, wanted = convert(keys, type_), convert(wanted, type_)
    chosen = set(map(key_of, wanted))
    pairs = zip(keys, items, strict=True)
    return List(items.element, [item for key, item in pairs if key_of(key) in chosen])
