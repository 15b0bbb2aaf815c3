"""Sets, in the order in which Terraform lists them.

That order is visible (in `tolist`, `for` and state), so it is reproduced exactly: primitives by
value, anything else by a rendering of its content, then unknowns, then null.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from decimal import Context, Decimal
from typing import Any

from reconciler.language.types import PRIMITIVES, Type
from reconciler.language.values import (
    HAS_UNKNOWN,
    List,
    Map,
    Null,
    Number,
    Object,
    Set,
    Tuple,
    Unknown,
    Value,
    flags,
    unmark_deep,
    with_marks,
)

_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))
_PRIMITIVE_CLASSES = frozenset({str, int, bool, Decimal})


def make_set(element: Type, items: Iterable[Value]) -> Value:
    """A set of items that already have the type `element`, marked if any of them is."""
    members: list[Any] = list(items)
    if _PRIMITIVE_CLASSES.issuperset(map(type, members)):
        return Set(element, sorted(set(members)))
    marked = flags(Tuple(members))
    distinct: dict[Hashable, Value] = {}
    for position, item in enumerate(map(unmark_deep, members)):
        # Two unknowns may turn out to differ, so neither replaces the other.
        distinct.setdefault(
            (Unknown, position) if flags(item) & HAS_UNKNOWN else key_of(item), item
        )
    primitive = element.kind in PRIMITIVES

    def rank(item: Value) -> tuple[int, Any]:
        if isinstance(item, Null | Unknown):
            return (2 if isinstance(item, Null) else 1), 0
        return 0, item if primitive else _rendering(item)

    result = Set(element, sorted(distinct.values(), key=rank))
    return with_marks(marked, result)


def key_of(value: Value) -> Hashable:
    """Returns a key that is equal for equal values, if they are known, unmarked and of one type."""
    if isinstance(value, dict):
        return frozenset([(name, key_of(item)) for name, item in value.items()])
    if isinstance(value, list):
        return tuple(map(key_of, value))
    return None if isinstance(value, Null) else value


def _rendering(value: Value) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, int | Decimal):
        return _ten_digits(value)
    if isinstance(value, Map):
        return "{" + "".join([f"{_quoted(k)}:{_rendering(value[k])};" for k in sorted(value)]) + "}"
    if isinstance(value, Object):
        return "<" + "".join([f"{_rendering(value[name])};" for name in sorted(value)]) + ">"
    if isinstance(value, list):
        inside = "".join([f"{_rendering(item)};" for item in value])
        return f"[{inside}]" if isinstance(value, List | Set) else f"<{inside}>"
    return "~" if isinstance(value, Null) else "?"


def _ten_digits(number: Number) -> str:
    if isinstance(number, int) and abs(number) < 10**10:
        return str(number)
    return format(float(Context(prec=10).plus(Decimal(number))), ".10g")


def _quoted(text: str) -> str:
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return "\\" + _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
