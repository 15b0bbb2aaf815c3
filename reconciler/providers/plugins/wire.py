"""Values to and from the MessagePack that plugins exchange.

The schema's type is known on both sides, so only a position of type `any` carries one, as a pair.
An unknown is an extension, which may hold what is already certain about the value.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any
from unicodedata import normalize

from msgspec import Raw, json, msgpack

from reconciler.language.numbers import normal, number_text, parse_number
from reconciler.language.sets import make_set
from reconciler.language.types import (
    BOOL,
    COLLECTIONS,
    DYNAMIC,
    NUMBER,
    STRING,
    Kind,
    Type,
    type_from_json,
    type_to_json,
)
from reconciler.language.values import (
    List,
    Map,
    Null,
    Number,
    Object,
    Tuple,
    Unknown,
    Value,
    type_of,
)

_REFINED = 12
_IS_NULL, _PREFIX, _LOW, _HIGH, _SHORTEST, _LONGEST = range(1, 7)
_PREFIX_BYTES = 255
"""Plugins refuse refinements of over 1 KiB."""
_PLAIN_UNKNOWN = msgpack.Ext(0, b"\0")
_INT64 = range(-(2**63), 2**63)


def encode(value: Value, type_: Type) -> bytes:
    return msgpack.encode(_packed(value, type_))


def decode(data: bytes, type_: Type) -> Value:
    """Raises ValueError, which never quotes a value, if the data does not have that type."""
    try:
        packed = msgpack.decode(data)
    except ValueError:
        packed = _decode_with_bad_text(data)
    return _unpacked(packed, type_)


def _packed(value: Any, type_: Type) -> Any:
    if type_ is DYNAMIC and (actual := type_of(value)) is not DYNAMIC:
        return [json.encode(type_to_json(actual)), _packed(value, actual)]
    cls = type(value)
    if cls is Null:
        return None
    if cls is str or cls is bool:
        return value
    if cls is int or cls is Decimal:
        if cls is Decimal and value.is_infinite():
            return float(value)
        return value if cls is int and value in _INT64 else number_text(value)
    if cls is Unknown:
        return _packed_unknown(value, type_)
    if type_.kind is Kind.OBJECT:
        return {name: _packed(value[name], inner) for name, inner in type_.attributes.items()}
    if type_.kind is Kind.MAP:
        return {key: _packed(value[key], type_.element) for key in sorted(value)}
    if type_.kind is Kind.TUPLE:
        return list(map(_packed, value, type_.elements))
    return [_packed(item, type_.element) for item in value]


def _packed_unknown(value: Unknown, type_: Type) -> msgpack.Ext:
    facts: dict[int, Any] = {}
    if value.not_null and type_ is not DYNAMIC:
        facts[_IS_NULL] = False
    if value.prefix and type_ is STRING:
        facts[_PREFIX] = value.prefix.encode()[:_PREFIX_BYTES].decode(errors="ignore")
    for bound, of_number, of_length in (
        (value.low, _LOW, _SHORTEST),
        (value.high, _HIGH, _LONGEST),
    ):
        if isinstance(bound, int) and bound in _INT64:
            if type_ is NUMBER:
                facts[of_number] = [bound, True]
            elif type_.kind in COLLECTIONS:
                facts[of_length] = bound
    return msgpack.Ext(_REFINED, msgpack.encode(facts)) if facts else _PLAIN_UNKNOWN


def _unpacked(data: Any, type_: Type) -> Value:
    if data is None:
        return Null(type_)
    cls = type(data)
    if cls is msgpack.Ext:
        return _unpacked_unknown(data, type_)
    if type_ is STRING and cls is str:
        return _text(data)
    if type_ is BOOL and cls is bool:
        return bool(data)
    if type_ is NUMBER and cls in (int, float, str):
        return _number(data)
    if cls is dict and type_.kind is Kind.OBJECT:
        return Object({name: _unpacked(data.get(name), t) for name, t in type_.attributes.items()})
    if cls is dict and type_.kind is Kind.MAP:
        pairs = {_text(key): _unpacked(item, type_.element) for key, item in data.items()}
        return Map(_element(type_, list(pairs.values())), pairs)
    if cls is list:
        return _unpacked_sequence(data, type_)
    raise ValueError(f"it is not a {type_}")


def _unpacked_sequence(data: list[Any], type_: Type) -> Value:
    if type_ is DYNAMIC and len(data) == 2 and isinstance(data[0], bytes | str):
        return _unpacked(data[1], type_from_json(json.decode(data[0])))
    if type_.kind is Kind.TUPLE and len(data) == len(type_.elements):
        return Tuple(map(_unpacked, data, type_.elements))
    if type_.kind not in (Kind.LIST, Kind.SET):
        raise ValueError(f"it is not a {type_}")
    items = [_unpacked(item, type_.element) for item in data]
    return (List if type_.kind is Kind.LIST else make_set)(_element(type_, items), items)


def _element(collection: Type, items: list[Value]) -> Type:
    """Gives the element type, which comes from the items where the schema says `any`."""
    if collection.exact:
        return collection.element
    return next((t for t in map(type_of, items) if t is not DYNAMIC), collection.element)


def _number(data: int | float | str) -> Number:
    return parse_number(data) if isinstance(data, str) else normal(data)


def _text(text: str) -> str:
    return text if text.isascii() else normalize("NFC", text)


def _unpacked_unknown(data: msgpack.Ext, type_: Type) -> Value:
    if data.code != _REFINED or type_ is DYNAMIC:
        return Unknown(type_)
    facts = msgpack.decode(data.data, type=dict[int, Any])
    if facts.get(_IS_NULL) is True:
        return Null(type_)
    # An exclusive bound is also true as an inclusive one.
    low = facts[_LOW][0] if _LOW in facts else facts.get(_SHORTEST)
    high = facts[_HIGH][0] if _HIGH in facts else facts.get(_LONGEST)
    low, high = (None if bound is None else _number(bound) for bound in (low, high))
    return Unknown(type_, _IS_NULL in facts, facts.get(_PREFIX, ""), low, high)


def _decode_with_bad_text(data: bytes) -> Any:
    """A Go string may hold any bytes. As in a state file, the invalid ones become U+FFFD."""
    tag = data[0] if data else 0
    if 0x80 <= tag <= 0x8F or tag in (0xDE, 0xDF):
        pairs = msgpack.decode(data, type=dict[str, Raw]).items()
        return {key: _decode_with_bad_text(bytes(item)) for key, item in pairs}
    if 0x90 <= tag <= 0x9F or tag in (0xDC, 0xDD):
        return [_decode_with_bad_text(bytes(item)) for item in msgpack.decode(data, type=list[Raw])]
    header = 1 if 0xA0 <= tag <= 0xBF else {0xD9: 2, 0xDA: 3, 0xDB: 5}.get(tag)
    return data[header:].decode(errors="replace") if header else msgpack.decode(data)
