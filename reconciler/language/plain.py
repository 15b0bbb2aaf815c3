"""Values to and from JSON data: dict, list, str, bool, None, int and Decimal."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from msgspec import DecodeError, json

from reconciler.language.convert import ConversionError, convert, make_collection
from reconciler.language.diagnostics import error
from reconciler.language.numbers import normal, parse_number
from reconciler.language.sets import make_set
from reconciler.language.strings import nfc
from reconciler.language.types import (
    DYNAMIC,
    STRING,
    Kind,
    Type,
    type_from_json,
    type_to_json,
)
from reconciler.language.unification import without_optional
from reconciler.language.values import (
    List,
    Map,
    Null,
    Object,
    Sensitive,
    Tuple,
    Unknown,
    Value,
    type_of,
)

_encoder = json.Encoder(decimal_format="number")
_decoder = json.Decoder(float_hook=parse_number)
_SELF = frozenset({str, int, bool})


def dumps(data: Any, indent: int = 0) -> bytes:
    encoded = _encoder.encode(data)
    return json.format(encoded, indent=indent) if indent else encoded


def loads(data: bytes | str) -> Any:
    """Raises `msgspec.DecodeError`, a ValueError."""
    try:
        return _decoder.decode(data)
    except RecursionError:
        raise DecodeError("JSON is nested too deeply") from None
    except UnicodeError:
        raise DecodeError("JSON is not valid UTF-8") from None


def to_plain(value: Value) -> Any:
    """Drops marks, and turns an unknown into None. Keys are sorted."""
    if type(value) in _SELF:
        return value
    if isinstance(value, dict):
        return {key: to_plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, Decimal):
        if value.is_infinite():
            raise error(
                "Infinite number", "JSON cannot hold infinity. Look for a division by zero."
            )
        return value
    return to_plain(value.value) if isinstance(value, Sensitive) else None


def encode_typed(value: Value, type_: Type) -> Any:
    """Like `to_plain`, but a value in an `any` position carries its type, as in state."""
    if type_.exact or (isinstance(value, Null | Unknown) and value.type is DYNAMIC):
        return to_plain(value)
    if isinstance(value, Sensitive):
        return encode_typed(value.value, type_)
    if type_ is DYNAMIC:
        actual = type_of(value)
        return {"value": encode_typed(value, actual), "type": type_to_json(actual)}
    if isinstance(value, dict):
        if type_.kind is Kind.MAP:
            return {key: encode_typed(value[key], type_.element) for key in sorted(value)}
        return {name: encode_typed(value[name], t) for name, t in type_.attributes.items()}
    if isinstance(value, list):
        if type_.kind is Kind.TUPLE:
            return list(map(encode_typed, value, type_.elements))
        return [encode_typed(item, type_.element) for item in value]
    return None


def from_plain(data: Any, type: Type | None = None) -> Value:
    """Missing attributes become null, and extra ones are dropped. Raises ConversionError."""
    return _read(data, type or DYNAMIC, tagged=False)


def decode_typed(data: Any, type_: Type) -> Value:
    """The inverse of `encode_typed`. Raises ConversionError."""
    return _read(data, type_, tagged=True)


def _read(data: Any, type_: Type, tagged: bool) -> Value:
    try:
        return _value(data, type_, tagged)
    except RecursionError:
        raise ConversionError("the value is nested too deeply") from None


def _value(data: Any, type_: Type, tagged: bool) -> Value:
    if type_ is STRING and type(data) is str:
        return data if data.isascii() else nfc(data)
    if data is None:
        return Null(without_optional(type_))
    if type_ is DYNAMIC and tagged:
        try:
            actual, inner = type_from_json(data["type"]), data["value"]
        except (KeyError, TypeError, ValueError):
            raise ConversionError("a value with its type is required") from None
        return _value(inner, actual, tagged=actual is not DYNAMIC)
    if isinstance(data, dict):
        return _mapping(data, type_, tagged)
    if isinstance(data, list | tuple):
        return _sequence(data, type_, tagged)
    if isinstance(data, str | bool):
        return convert(nfc(data) if isinstance(data, str) else data, type_)
    if not isinstance(data, int | float | Decimal):
        raise ConversionError("a string, number, bool, list or mapping is required")
    try:
        number = normal(data)
    except ValueError as problem:
        raise ConversionError(str(problem)) from None
    return convert(number, type_)


def _mapping(data: dict[Any, Any], type_: Type, tagged: bool) -> Value:
    result: Any = Object()
    key: Any = ""
    try:
        if type_.kind is Kind.OBJECT:
            for key, wanted in type_.attributes.items():
                result[key] = _value(data.get(key), wanted, tagged)
            if type_.exact:
                result._type = type_
            return result  # type: ignore[no-any-return]
        element = type_.element if type_.kind is Kind.MAP else DYNAMIC
        for key, item in data.items():
            result[nfc(str(key))] = _value(item, element, tagged and type_.kind is Kind.MAP)
    except ConversionError as problem:
        raise problem.inside(str(key)) from None
    if type_.kind is Kind.MAP and element.exact:
        return Map(element, result)
    if type_.kind is Kind.MAP and tagged and result:
        return make_collection(Kind.MAP, list(result.values()), result)
    return convert(result, type_)


def _sequence(data: Any, type_: Type, tagged: bool) -> Value:
    kind = type_.kind
    if kind is Kind.LIST or kind is Kind.SET:
        wanted: Any = [type_.element] * len(data)
    elif kind is Kind.TUPLE and len(data) == len(type_.elements):
        wanted = type_.elements
    else:
        wanted, tagged = [DYNAMIC] * len(data), False
    items = Tuple()
    try:
        for item, element in zip(data, wanted, strict=True):
            items.append(_value(item, element, tagged))
    except ConversionError as problem:
        raise problem.inside(len(items)) from None
    if type_.exact and kind is Kind.LIST:
        return List(type_.element, items)
    if type_.exact and kind is Kind.SET:
        return make_set(type_.element, items)
    if tagged and items and kind is not Kind.TUPLE:
        return make_collection(kind, items)
    return convert(items, type_)
