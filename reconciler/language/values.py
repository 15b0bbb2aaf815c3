"""Terraform's values, as close to Python's own as they can be.

A known primitive is a plain `str`, `bool`, `int` or `Decimal` (`numbers` says when it is which).
Containers subclass `list` and `dict`, and remember their type and whether anything inside is
unknown or sensitive, so asking again is free. Nobody changes a value after building it: the
engine takes the same object to mean the same value.

Python's `==` takes `true` for `1` and a list for a tuple. Use `identical`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from reconciler.language.diagnostics import AttributePath
from reconciler.language.types import (
    BOOL,
    DYNAMIC,
    NUMBER,
    STRING,
    Kind,
    Type,
    list_of,
    map_of,
    object_of,
    set_of,
    tuple_of,
)

Number: TypeAlias = int | Decimal
Value: TypeAlias = (
    "str | bool | Number | Null | Unknown | Sensitive | Tuple | List | Set | Object | Map"
)


HAS_UNKNOWN, HAS_SENSITIVE, HAS_EPHEMERAL = 1, 2, 4
MARKS = HAS_SENSITIVE | HAS_EPHEMERAL


class Null(Struct, frozen=True, gc=False):
    type: Type = DYNAMIC


class Unknown(Struct, frozen=True, gc=False):
    """A value that only apply will tell, with what is already certain about it."""

    type: Type = DYNAMIC
    not_null: bool = False
    prefix: str = ""
    low: Number | None = None
    """Inclusive bound of a number, or of a collection's length."""
    high: Number | None = None


class Sensitive(Struct, frozen=True):
    """Wraps a value that is never shown, because it is marked sensitive, ephemeral or both.

    It is never directly around another of its kind, and never inside a set.
    """

    value: Value
    marks: int = HAS_SENSITIVE
    """Some of the MARKS. An ephemeral value may not be stored either."""

    def __repr__(self) -> str:
        return "Sensitive(...)"


class Tuple(list["Value"]):
    __slots__ = ("_derived", "_flags", "_size", "_type")


class List(list["Value"]):
    __slots__ = ("_derived", "_flags", "_size", "_type", "element")

    def __init__(self, element: Type, items: Iterable[Value] = ()) -> None:
        list.__init__(self, items)
        self.element = element


class Set(list["Value"]):
    """Holds its items in Terraform's order, without repeats. `sets.make_set` ensures both."""

    __slots__ = ("_derived", "_flags", "_size", "_type", "element")

    def __init__(self, element: Type, items: Iterable[Value] = ()) -> None:
        list.__init__(self, items)
        self.element = element


class Object(dict[str, "Value"]):
    """Keys are in no particular order; whoever iterates for users sorts them."""

    __slots__ = ("_derived", "_flags", "_size", "_type")


class Map(dict[str, "Value"]):
    __slots__ = ("_derived", "_flags", "_size", "_type", "element")

    def __init__(
        self, element: Type, items: Mapping[str, Value] | Iterable[tuple[str, Value]] = ()
    ) -> None:
        dict.__init__(self, items)
        self.element = element


NULL = Null()
UNKNOWN = Unknown()

_PRIMITIVE_TYPES: dict[type, Type] = {str: STRING, bool: BOOL, int: NUMBER, Decimal: NUMBER}
_COLLECTION_TYPES = {List: list_of, Set: set_of, Map: map_of}
_CONTAINER_KINDS: dict[type, Kind] = {
    Tuple: Kind.TUPLE,
    List: Kind.LIST,
    Set: Kind.SET,
    Object: Kind.OBJECT,
    Map: Kind.MAP,
}
_PLAIN = frozenset({*_PRIMITIVE_TYPES, Null})
LARGE = 32
"""Results are cached for containers that have at least this many elements."""
_MOST_DERIVED = 4
_T = TypeVar("_T")


def type_of(value: Value) -> Type:
    item: Any = value
    cls = type(item)
    found: Type | None = _PRIMITIVE_TYPES.get(cls)
    if found is not None:
        return found
    if cls is Null or cls is Unknown:
        found = item.type
    elif cls is Sensitive:
        return type_of(item.value)
    else:
        found = getattr(item, "_type", None)
    if found is None:
        if cls is Object:
            found = object_of({name: type_of(v) for name, v in item.items()})
        elif cls is Tuple:
            found = tuple_of(map(type_of, item))
        else:
            found = _COLLECTION_TYPES[cls](item.element)
        item._type = found
    return found


def kind_of(value: Value) -> Kind:
    """Returns the kind of a value's type, without working out a container's whole type."""
    return _CONTAINER_KINDS.get(type(value)) or type_of(value).kind


def flags(value: Value) -> int:
    """HAS_UNKNOWN and the MARKS, for the value and all that is in it."""
    item: Any = value
    cls = type(item)
    if cls in _PLAIN:
        return 0
    if cls is Unknown:
        return HAS_UNKNOWN
    if cls is Sensitive:
        return marks_of(item) | flags(item.value)
    found: int | None = getattr(item, "_flags", None)
    if found is None:
        found = 0
        for inner in item.values() if isinstance(item, dict) else item:
            if type(inner) not in _PLAIN:
                found |= flags(inner)
        item._flags = found
    return found


def has_unknown(value: Value) -> bool:
    return bool(flags(value) & HAS_UNKNOWN)


def has_sensitive(value: Value) -> bool:
    """Whether any part must not be shown, which is true of an ephemeral part too."""
    return bool(flags(value) & MARKS)


def has_ephemeral(value: Value) -> bool:
    return bool(flags(value) & HAS_EPHEMERAL)


def marks_of(value: Value) -> int:
    """The MARKS around the value itself."""
    return value.marks if type(value) is Sensitive else 0


def identical(left: Value, right: Value) -> bool:
    """Whether type, content and marks are the same. Two unknowns of one type are identical."""
    if left is right:
        return True
    a: Any = left
    b: Any = right
    cls = type(a)
    if cls is not type(b):
        # Negative zero is a Decimal, and comes back from a state or a provider as 0.
        return {cls, type(b)} == {int, Decimal} and bool(a == b)
    if cls in _PLAIN or cls is Unknown:
        return bool(a == b)
    if cls is Sensitive:
        return a.marks == b.marks and identical(a.value, b.value)
    if len(a) != len(b) or (cls in _COLLECTION_TYPES and a.element is not b.element):
        return False
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(map(identical, a.values(), map(b.__getitem__, a)))
    return all(map(identical, a, b))


def derived(container: Any, key: Hashable, compute: Callable[[], _T]) -> _T:
    """Computes a result from a container, which caches its last few results by key.

    Ten thousand instances often convert or search the same large value.
    """
    kept: dict[Hashable, _T] | None = getattr(container, "_derived", None)
    if kept is None or (key not in kept and len(kept) >= _MOST_DERIVED):
        kept = container._derived = {}
    if key not in kept:
        kept[key] = compute()
    return kept[key]


def rebuilt(like: Value, items: Any) -> Value:
    """A container of the same kind and element type as `like`, holding `items`."""
    cls: Any = type(like)
    value: Value = cls(like.element, items) if isinstance(like, List | Set | Map) else cls(items)
    return value


def mark(value: Value) -> Value:
    return with_marks(HAS_SENSITIVE, value)


def mark_ephemeral(value: Value) -> Value:
    return with_marks(HAS_EPHEMERAL, value)


def with_marks(marks: int, value: Value) -> Value:
    """Adds the MARKS among these flags."""
    if not marks & MARKS or not marks & MARKS & ~marks_of(value):
        return value
    return Sensitive(unmark(value), marks & MARKS | marks_of(value))


def unmark(value: Value) -> Value:
    """Returns the value without its outer mark."""
    return value.value if isinstance(value, Sensitive) else value


def unmark_deep(value: Value) -> Value:
    if not flags(value) & MARKS:
        return value
    if isinstance(value, Sensitive):
        return unmark_deep(value.value)
    if isinstance(value, dict | list) and len(value) >= LARGE:
        return derived(value, unmark_deep, lambda: _without_inner_marks(value))
    return _without_inner_marks(value)


def _without_inner_marks(value: Value) -> Value:
    if isinstance(value, dict):
        return rebuilt(value, {key: unmark_deep(item) for key, item in value.items()})
    assert isinstance(value, list)
    return rebuilt(value, map(unmark_deep, value))


def sensitive_paths(value: Value) -> Iterator[AttributePath]:
    return marked_paths(value, HAS_SENSITIVE)


def marked_paths(value: Value, wanted: int, path: AttributePath = ()) -> Iterator[AttributePath]:
    """Yields the paths of the outermost values that have the wanted mark."""
    if marks_of(value) & wanted:
        yield path
    elif isinstance(value := unmark(value), dict | list) and flags(value) & wanted:
        for step, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
            yield from marked_paths(item, wanted, (*path, step))


def without_ephemeral(value: Value) -> Value:
    """Returns the value with null in place of each ephemeral part."""
    if not has_ephemeral(value):
        return value
    if isinstance(value, Sensitive):
        inner = value.value
        kept = Null(type_of(inner)) if value.marks & HAS_EPHEMERAL else without_ephemeral(inner)
        return with_marks(value.marks & HAS_SENSITIVE, kept)
    if isinstance(value, dict):
        return rebuilt(value, {key: without_ephemeral(item) for key, item in value.items()})
    assert isinstance(value, list)
    return rebuilt(value, map(without_ephemeral, value))


def mark_paths(value: Value, paths: Iterable[AttributePath]) -> Value:
    """Marks each path that exists. A path into a set marks the whole set."""
    below: dict[Any, list[AttributePath]] = {}
    for path in paths:
        if not path or isinstance(value, Set | Sensitive):
            return mark(value)
        below.setdefault(path[0], []).append(path[1:])
    if below and isinstance(value, dict):
        return rebuilt(value, {k: mark_paths(v, below.get(k, ())) for k, v in value.items()})
    if below and isinstance(value, list):
        return rebuilt(value, [mark_paths(v, below.get(i, ())) for i, v in enumerate(value)])
    return value


def strings(value: Value) -> Iterator[str]:
    """Yields the known strings in a value that are not marked."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
