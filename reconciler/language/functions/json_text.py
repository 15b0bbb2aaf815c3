"""JSON text, byte for byte as Terraform writes it."""

from __future__ import annotations

import json
import re
from typing import Any

from reconciler.language.functions.signature import FunctionError, Parameter, function
from reconciler.language.numbers import NumberRangeError, is_finite, number_text, parse_number
from reconciler.language.sizes import check_count
from reconciler.language.strings import nfc
from reconciler.language.types import BOOL, DYNAMIC, NUMBER, STRING, Kind, Type
from reconciler.language.unknowns import never_null
from reconciler.language.values import (
    NULL,
    Number,
    Object,
    Tuple,
    Unknown,
    Value,
    has_unknown,
    kind_of,
    type_of,
)

_HTML_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_OPENERS = {
    Kind.STRING: '"',
    **dict.fromkeys((Kind.OBJECT, Kind.MAP), "{"),
    **dict.fromkeys((Kind.TUPLE, Kind.LIST, Kind.SET), "["),
}
_TYPES_BY_START = {
    '"': STRING,
    **dict.fromkeys("tf", BOOL),
    **dict.fromkeys("-.0123456789", NUMBER),
    **dict.fromkeys(("{", "[", "n", ""), DYNAMIC),
}
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def json_text(value: Value) -> str:
    text = _written(value)
    plain = text.isascii() and "<" not in text and ">" not in text and "&" not in text
    return text if plain else text.translate(_HTML_ESCAPES)


def _written(value: Value) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, dict):
        return "{" + ",".join([f"{_quoted(k)}:{_written(value[k])}" for k in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_written(item) for item in value]) + "]"
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, Number):
        return "null"
    if not is_finite(value):
        raise FunctionError("JSON cannot hold infinity")
    return number_text(value)


@function(Parameter(null=True, unknown=True, untyped=True))
def jsonencode(value: Value) -> Value:
    if has_unknown(value):
        return Unknown(STRING, prefix=_OPENERS.get(kind_of(value), "") if never_null(value) else "")
    return json_text(value)


def _decoded_type(text: Unknown) -> Type:
    found = _TYPES_BY_START.get(text.prefix.strip()[:1])
    if found is None:
        raise FunctionError("the string does not start like valid JSON", 0)
    return found


@function(STRING, returns=_decoded_type, nullable=True)
def jsondecode(text: str) -> Value:
    check_count(text.count(",") + text.count("["))
    try:
        return _value(_decoder.decode(text))
    except json.JSONDecodeError as problem:
        why = f"{problem.msg} at line {problem.lineno}, column {problem.colno}"
        raise FunctionError("the string is not valid JSON", 0, why) from None
    except NumberRangeError:
        raise
    except ValueError:
        raise FunctionError("the string is not valid JSON", 0) from None


def _value(data: Any) -> Value:
    if isinstance(data, str):
        return data if data.isascii() else nfc(re.sub("[\ud800-\udfff]", "\ufffd", data))
    if type(data) is list:
        return Tuple(map(_value, data))
    return NULL if data is None else data


def _object(pairs: list[tuple[str, Any]]) -> Value:
    result = Object()
    for name, data in pairs:
        key, value = str(_value(name)), _value(data)
        if key in result and type_of(result[key]) is not type_of(value):
            raise FunctionError("a key is repeated with values of different types", 0, key)
        result[key] = value
    return result


_decoder = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=parse_number, parse_int=parse_number, parse_constant=int
)
