"""Which types convert to which, and the one type that several can share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from reconciler.language.types import (
    COLLECTIONS,
    DYNAMIC,
    PRIMITIVES,
    STRING,
    Kind,
    Type,
    list_of,
    map_of,
    object_of,
    set_of,
    tuple_of,
)

COLLECTION_OF: dict[Kind, Callable[[Type], Type]] = {
    Kind.LIST: list_of,
    Kind.SET: set_of,
    Kind.MAP: map_of,
}
_LITERAL_FORM = {Kind.LIST: Kind.TUPLE, Kind.SET: Kind.TUPLE, Kind.MAP: Kind.OBJECT}
_MORE_GENERAL = {
    (Kind.LIST, Kind.TUPLE),
    (Kind.LIST, Kind.SET),
    (Kind.TUPLE, Kind.SET),
    (Kind.MAP, Kind.OBJECT),
    (Kind.STRING, Kind.NUMBER),
    (Kind.STRING, Kind.BOOL),
}


def convertible(source: Type, target: Type) -> bool:
    """Whether some value of the source type converts: a string may yet fail to be a number."""
    if source is target or source is DYNAMIC or target is DYNAMIC:
        return True
    have, want = source.kind, target.kind
    if want in PRIMITIVES:
        return have in PRIMITIVES and STRING in (source, target)
    if want is Kind.TUPLE:
        return (
            have is want
            and len(source.elements) == len(target.elements)
            and all(map(convertible, source.elements, target.elements))
        )
    if want is Kind.OBJECT:
        return _convertible_to_object(source, target)
    if have is _LITERAL_FORM[want]:
        element = shared_element(source.elements, target) if source.elements else DYNAMIC
        return element is not None and all(convertible(t, element) for t in set(source.elements))
    same_family = have is want or {have, want} == {Kind.LIST, Kind.SET}
    return same_family and convertible(source.element, target.element)


def _convertible_to_object(source: Type, target: Type) -> bool:
    wanted = target.attributes.items()
    if source.kind is Kind.MAP:
        return all(name in target.optional or convertible(source.element, t) for name, t in wanted)
    given = source.attributes
    return source.kind is Kind.OBJECT and all(
        convertible(given[name], t) if name in given else name in target.optional
        for name, t in wanted
    )


def shared_element(types: Sequence[Type], collection: Type) -> Type | None:
    """What the members of a tuple or object become in a collection, which may be one of `any`."""
    if collection.element is not DYNAMIC:
        return collection.element
    element = unify(types)
    mixed = element is DYNAMIC and any(t is not DYNAMIC for t in types)
    return None if mixed and collection.kind is not Kind.MAP else element


def unify(types: Iterable[Type]) -> Type | None:
    """The most general of the types, or a collection that holds them all; None if there is none."""
    distinct = tuple(dict.fromkeys(types))
    if len(distinct) <= 1:
        return distinct[0] if distinct else None
    return _unify(distinct)


@lru_cache(maxsize=1024)
def _unify(types: tuple[Type, ...]) -> Type | None:
    kinds = {t.kind for t in types} - {Kind.DYNAMIC}
    if len(kinds) == 1 and not kinds & PRIMITIVES:
        return DYNAMIC if DYNAMIC in types else _of_one_kind(types)
    for kind in (Kind.MAP, Kind.LIST):
        literal = _LITERAL_FORM[kind]
        if kinds == {kind, literal}:
            gathered = _as_collection(kind, [t for t in types if t.kind is literal])
            found = gathered and unify([gathered if t.kind is literal else t for t in types])
            if found and found.kind is kind:
                return found
    if {Kind.OBJECT, Kind.TUPLE} <= kinds:
        return None
    return next((t for t in _general_first(types) if _takes_all(t, types)), None)


def _takes_all(target: Type, types: Sequence[Type]) -> bool:
    return all(convertible(source, target) for source in types)


def _of_one_kind(types: Sequence[Type]) -> Type | None:
    first = types[0]
    if first.kind in COLLECTIONS:
        return _as_collection(first.kind, types)
    names = first.attributes.keys()
    if all(len(t.elements) == len(first.elements) and t.attributes.keys() == names for t in types):
        columns = [unify(column) for column in zip(*(t.elements for t in types), strict=True)]
        parts = [column for column in columns if column is not None]
        if len(parts) < len(columns):
            return None
        is_tuple = first.kind is Kind.TUPLE
        found = tuple_of(parts) if is_tuple else object_of(dict(zip(names, parts, strict=True)))
        if _takes_all(found, types):
            return found
    return _as_collection(Kind.LIST if first.kind is Kind.TUPLE else Kind.MAP, types)


def _as_collection(kind: Kind, types: Sequence[Type]) -> Type | None:
    element = unify([element for t in types for element in t.elements])
    found = element and COLLECTION_OF[kind](element)
    return found if found and _takes_all(found, types) else None


def _general_first(types: Sequence[Type]) -> Iterable[Type]:
    """The types, each after all that are more general than it."""
    waiting = list(types)
    while waiting:
        ready = [t for t in waiting if not any(_generality(other, t) > 0 for other in waiting)]
        if not ready:
            return
        yield from ready
        waiting = [t for t in waiting if t not in ready]


def _generality(a: Type, b: Type) -> int:
    """Positive if `a` is the more general, negative if `b` is."""
    if a is DYNAMIC or b is DYNAMIC:
        return (b is DYNAMIC) - (a is DYNAMIC)
    if a.kind is not b.kind:
        return ((a.kind, b.kind) in _MORE_GENERAL) - ((b.kind, a.kind) in _MORE_GENERAL)
    if len(a.elements) != len(b.elements) or a.attributes.keys() != b.attributes.keys():
        return 0
    return sum(set(map(_generality, a.elements, b.elements)))


def without_optional(type_: Type) -> Type:
    """The type that values have after conversion to this one."""
    return resolved(type_, DYNAMIC)


def resolved(target: Type, source: Type) -> Type:
    """The target type, with each `any` in it replaced by what the source has in that place."""
    if target.exact:
        return target
    if target is DYNAMIC:
        return source
    if target.kind in COLLECTIONS:
        element = resolved(target.element, unify(source.elements) or DYNAMIC)
        return COLLECTION_OF[target.kind](element)
    if target.kind is Kind.TUPLE:
        parts = source.elements if source.kind is Kind.TUPLE else [DYNAMIC] * len(target.elements)
        return tuple_of(map(resolved, target.elements, parts))
    missing = source.element if source.kind is Kind.MAP else DYNAMIC
    given = source.attributes
    return object_of({n: resolved(t, given.get(n, missing)) for n, t in target.attributes.items()})
