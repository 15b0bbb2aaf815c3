"""Functions on maps and objects."""

from __future__ import annotations

from typing import Any

from reconciler.language.addresses import quote
from reconciler.language.convert import ConversionError, convert
from reconciler.language.functions.signature import (
    CONTAINER,
    MAPPINGS,
    ORDERED,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.types import (
    DYNAMIC,
    STRING,
    Kind,
    Type,
    list_of,
    map_of,
    object_of,
    tuple_of,
)
from reconciler.language.values import (
    List,
    Map,
    Null,
    Object,
    Tuple,
    Unknown,
    Value,
    flags,
    has_unknown,
    kind_of,
    marks_of,
    type_of,
    unmark,
    unmark_deep,
    with_marks,
)

_LISTS_BY_KEY = map_of(list_of(STRING))


@function(Parameter(unknown=True, inner_marks=True))
def keys(mapping: Object | Map | Unknown) -> Value:
    is_map = expect(mapping, MAPPINGS, 0) is Kind.MAP
    if isinstance(mapping, Unknown):
        return Unknown(list_of(STRING)) if is_map else Tuple(mapping.type.attributes)
    return List(STRING, sorted(mapping)) if is_map else Tuple(sorted(mapping))


def _values_type(mapping: Value) -> Type:
    is_map, type_ = expect(mapping, MAPPINGS, 0) is Kind.MAP, type_of(mapping)
    return list_of(type_.element) if is_map else tuple_of(type_.elements)


@function(CONTAINER, returns=_values_type)
def values(mapping: Object | Map) -> Value:
    expect(mapping, MAPPINGS, 0)
    items = [mapping[key] for key in sorted(mapping)]
    return List(mapping.element, items) if isinstance(mapping, Map) else Tuple(items)


def _default(value: Value, element: Type) -> Value:
    try:
        return convert(value, element)
    except ConversionError:
        raise FunctionError("the default must have the type of the map's elements", 2) from None


def _no_such_key(key: str) -> FunctionError:
    return FunctionError("there is no default, and no element with the key", 1, quote(key))


def _lookup_type(mapping: Value, key: Value, default: Value | None = None) -> Type:
    if expect(mapping, MAPPINGS, 0) is Kind.MAP:
        element = type_of(mapping).element
        if default is not None:
            _default(default, element)
        return element
    if not isinstance(key, str):
        return DYNAMIC
    if found := type_of(mapping).attributes.get(key):
        return found
    if default is None:
        raise _no_such_key(key)
    return type_of(default)


@function(
    CONTAINER,
    Parameter(STRING, inner_marks=True),
    rest=Parameter(null=True, unknown=True, untyped=True, marks=True),
    most=3,
    returns=_lookup_type,
    nullable=True,
)
def lookup(mapping: Object | Map, key: str, default: Value | None = None) -> Value:
    if expect(mapping, MAPPINGS, 0) is Kind.MAP and default is not None:
        default = _default(default, type_of(mapping).element)
    found = mapping.get(key, default)
    if found is None:
        raise _no_such_key(key)
    return found


def _merged_type(*mappings: Value) -> Type:
    attributes: dict[str, Type] = {}
    types, names_known = [], True
    for position, mapping in enumerate(map(unmark, mappings)):
        type_ = type_of(mapping)
        if type_ is DYNAMIC:
            return DYNAMIC
        if expect(mapping, MAPPINGS, position) is Kind.OBJECT:
            attributes.update({} if isinstance(mapping, Null) else type_.attributes)
        elif isinstance(mapping, dict):
            attributes.update(dict.fromkeys(mapping, type_.element))
        names_known &= not (isinstance(mapping, Unknown) and type_.kind is Kind.MAP)
        types.append(type_)
    if len(set(types)) == 1:
        return types[0]
    return object_of(attributes) if names_known else DYNAMIC


@function(rest=Parameter(null=True, partial=True, untyped=True, marks=True), returns=_merged_type)
def merge(*given: Value) -> Value:
    result, marked = Object(), 0
    for position, value in enumerate(given):
        mapping = unmark(value)
        if isinstance(mapping, dict):
            result.update(mapping)
            marked |= marks_of(value)
        elif not isinstance(mapping, Null) or mapping.type is not DYNAMIC:
            expect(mapping, MAPPINGS, position)
    all_maps = given and all(kind_of(value) is Kind.MAP for value in given)
    if all_maps and len(set(map(type_of, given))) == 1:
        return with_marks(marked, Map(type_of(given[0]).element, result))
    return with_marks(marked, result)


def _zipped_type(names: Value, items: Value) -> Type:
    if expect(items, ORDERED, 1) is Kind.LIST:
        return map_of(type_of(items).element)
    if has_unknown(names):
        return DYNAMIC
    return type_of(zipmap(names, Tuple(map(Unknown, type_of(items).elements))))


@function(
    Parameter(list_of(STRING), partial=True, inner_marks=True), CONTAINER, returns=_zipped_type
)
def zipmap(names: Any, items: List | Tuple) -> Value:
    expect(items, ORDERED, 1)
    if has_unknown(names):
        return Unknown(_zipped_type(names, items))
    if len(names) != len(items):
        raise FunctionError("the numbers of keys and of values differ")
    plain: Any = unmark_deep(names)
    if any(isinstance(name, Null) for name in plain):
        raise FunctionError("a key is null", 0)
    pairs = zip(plain, items, strict=True)
    result = Map(items.element, pairs) if isinstance(items, List) else Object(pairs)
    return with_marks(flags(names), result)


@function(_LISTS_BY_KEY, returns=_LISTS_BY_KEY)
def transpose(mapping: dict[str, Any]) -> Value:
    result: Any = Map(list_of(STRING))
    for key in sorted(mapping):
        if isinstance(mapping[key], Null) or Null in map(type, mapping[key]):
            raise FunctionError("neither the lists nor their elements may be null", 0)
        for item in mapping[key]:
            result.setdefault(item, List(STRING)).append(key)
    transposed: Value = result
    return transposed
