"""Terraform's types.

Types are interned: two equal types are one object. Compare them with `is`, which makes the
usual conversion, of a value that already has the wanted type, cost nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import StrEnum
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary


class Kind(StrEnum):
    STRING = "string"
    NUMBER = "number"
    BOOL = "bool"
    DYNAMIC = "dynamic"
    LIST = "list"
    SET = "set"
    MAP = "map"
    TUPLE = "tuple"
    OBJECT = "object"


class Type:
    """Made only by the functions of this module."""

    __slots__ = ("__weakref__", "attributes", "element", "elements", "exact", "kind", "optional")

    element: Type
    """The element type of a list, set or map."""

    def __init__(
        self,
        kind: Kind,
        elements: tuple[Type, ...] = (),
        names: tuple[str, ...] = (),
        optional: frozenset[str] = frozenset(),
    ) -> None:
        self.kind = kind
        self.elements = elements
        """The types of a tuple's elements."""
        self.attributes: Mapping[str, Type] = dict(zip(names, elements, strict=False))
        """The types of an object's attributes, sorted by name."""
        self.optional = optional
        """Attributes that a conversion may fill in. Only constraints have any."""
        self.exact: bool = (
            kind is not Kind.DYNAMIC and not optional and all(t.exact for t in elements)
        )
        """Holds no `any` and no optional attribute, at any depth."""
        if kind in COLLECTIONS:
            self.element = elements[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type_from_json, (type_to_json(self),)

    def __str__(self) -> str:
        if self.kind in COLLECTIONS:
            return f"{self.kind} of {self.element}"
        return self.kind

    def __repr__(self) -> str:
        return f"Type({type_to_json(self)!r})"


COLLECTIONS = frozenset({Kind.LIST, Kind.SET, Kind.MAP})
PRIMITIVES = frozenset({Kind.STRING, Kind.NUMBER, Kind.BOOL})

STRING = Type(Kind.STRING)
NUMBER = Type(Kind.NUMBER)
BOOL = Type(Kind.BOOL)
DYNAMIC = Type(Kind.DYNAMIC)

_NAMED = {str(t.kind): t for t in (STRING, NUMBER, BOOL, DYNAMIC)}
_interned: WeakValueDictionary[tuple[Any, ...], Type] = WeakValueDictionary()
_interning = Lock()


def _intern(*parts: Any) -> Type:
    found = _interned.get(parts)
    if found is None:
        with _interning:
            found = _interned.setdefault(parts, Type(*parts))
    return found


def list_of(element: Type) -> Type:
    return _intern(Kind.LIST, (element,))


def set_of(element: Type) -> Type:
    return _intern(Kind.SET, (element,))


def map_of(element: Type) -> Type:
    return _intern(Kind.MAP, (element,))


def tuple_of(elements: Iterable[Type]) -> Type:
    return _intern(Kind.TUPLE, tuple(elements))


def object_of(attributes: Mapping[str, Type], optional: Iterable[str] = ()) -> Type:
    names = tuple(sorted(attributes))
    return _intern(Kind.OBJECT, tuple([attributes[n] for n in names]), names, frozenset(optional))


def type_to_json(type_: Type) -> Any:
    """Writes a type in the notation of state files, plans and the plugin protocol."""
    if type_.kind in COLLECTIONS:
        return [str(type_.kind), type_to_json(type_.element)]
    if type_.kind is Kind.TUPLE:
        return ["tuple", [type_to_json(t) for t in type_.elements]]
    if type_.kind is Kind.OBJECT:
        attributes = {name: type_to_json(t) for name, t in type_.attributes.items()}
        return ["object", attributes, *([sorted(type_.optional)] if type_.optional else [])]
    return str(type_.kind)


def type_from_json(data: Any) -> Type:
    """The inverse of `type_to_json`. Raises ValueError for anything else."""
    match data:
        case str() if data in _NAMED:
            return _NAMED[data]
        case ["list" | "set" | "map" as kind, element]:
            return _intern(Kind(kind), (type_from_json(element),))
        case ["tuple", list(elements)]:
            return tuple_of(map(type_from_json, elements))
        case ["object", dict(attributes)]:
            return object_of({name: type_from_json(t) for name, t in attributes.items()})
        case ["object", dict(attributes), list(optional)]:
            return object_of({name: type_from_json(t) for name, t in attributes.items()}, optional)
    raise ValueError("not a type")


def described(type_: Type) -> str:
    """Names the type with its article, for a message."""
    name = str(type_).replace("dynamic", "any")
    return f"an {name}" if type_.kind is Kind.OBJECT else f"a {name}"
