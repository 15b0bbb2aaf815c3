"""Compares the values that an object has before, in and after a plan, directly or by digest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b

from reconciler.language.addresses import path_text
from reconciler.language.diagnostics import AttributePath
from reconciler.language.plain import dumps, to_plain
from reconciler.language.sets import make_set
from reconciler.language.values import (
    NULL,
    Null,
    Object,
    Set,
    Unknown,
    Value,
    has_unknown,
    identical,
    rebuilt,
    unmark,
    unmark_deep,
)

_DIGEST_BYTES = 8


def digest(*parts: object, key: bytes = b"") -> str:
    return blake2b(ascii(parts).encode(), digest_size=_DIGEST_BYTES, key=key).hexdigest()


def at_path(value: Value, path: AttributePath) -> Value:
    """Returns null if the path leads nowhere, and unknown if it leads into an unknown."""
    for step in path:
        value = unmark(value)
        if isinstance(value, Unknown | Set):
            break
        if isinstance(value, dict):
            value = value.get(str(step), NULL)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return NULL
    return value


def differs(before: Value, after: Value) -> bool:
    """Two nulls are the same whatever their types, and an unknown differs from everything."""
    if before is after and not has_unknown(after):
        return False
    if isinstance(before, Null) and isinstance(after, Null):
        return False
    if isinstance(before, Object) and isinstance(after, Object) and before.keys() == after.keys():
        return any(differs(before[name], item) for name, item in after.items())
    return has_unknown(after) or not identical(before, after)


def inconsistent_paths(planned: Value, actual: Value, path: AttributePath = ()) -> Iterator[str]:
    """Yields the places where something that was known in a plan has turned out otherwise."""
    if isinstance(planned, Unknown) or planned is actual:
        return
    if isinstance(planned, Set) and isinstance(actual, Set) and has_unknown(planned):
        # Unknown elements may turn out equal, so only the known ones can be held to anything.
        known = (item for item in planned if not has_unknown(item))
        if not all(any(identical(item, other) for other in actual) for item in known):
            yield path_text(path)
    elif isinstance(planned, dict) and isinstance(actual, dict) and planned.keys() == actual.keys():
        for name, item in planned.items():
            yield from inconsistent_paths(item, actual[name], (*path, name))
    elif isinstance(planned, list) and isinstance(actual, list) and len(planned) == len(actual):
        for index, item in enumerate(planned):
            yield from inconsistent_paths(item, actual[index], (*path, index))
    elif differs(planned, actual):
        yield path_text(path)


def undoes(stored: Value, found: Value, planned: Value) -> bool:
    """Something changed outside, and the plan does not leave it as it was found."""
    if not differs(stored, found) or not differs(found, planned):
        return False
    if isinstance(stored, dict) and isinstance(found, dict) and isinstance(planned, dict):
        return any(
            undoes(*(side.get(name, NULL) for side in (stored, found, planned)))
            for name in stored.keys() | found.keys()
        )
    sides = [side for side in (stored, found, planned) if isinstance(side, list)]
    if len(sides) == 3 and len(set(map(len, sides))) == 1 and not isinstance(found, Set):
        return any(map(undoes, *sides))
    return True


def reverts(stored: Value, found: Value, planned: Value) -> bool:
    """Something changed outside, and the plan puts it back as it was, not to a third value."""
    if not differs(stored, found):
        return False
    if isinstance(found, dict) and isinstance(planned, dict):
        was: Mapping[str, Value] = stored if isinstance(stored, dict) else {}
        return any(
            reverts(was.get(name, NULL), found.get(name, NULL), planned.get(name, NULL))
            for name in was.keys() | found.keys()
        )
    if isinstance(found, list) and isinstance(planned, list):
        old: Sequence[Value] = stored if isinstance(stored, list) else []
        if len(old) == len(found) == len(planned) and not isinstance(found, Set):
            return any(map(reverts, old, found, planned))
        before, now, after = ({repr(item) for item in side} for side in (old, found, planned))
        return bool(now - before - after or (before - now) & after)
    return not differs(stored, planned) or (isinstance(planned, Null) and not stored)


def unknown_as_null(value: Value) -> Value:
    if not has_unknown(value):
        return value
    if isinstance(value, dict):
        return rebuilt(value, {key: unknown_as_null(item) for key, item in value.items()})
    if isinstance(value, Set):
        return make_set(value.element, list(map(unknown_as_null, value)))
    if isinstance(value, list):
        return rebuilt(value, map(unknown_as_null, value))
    return Null(value.type) if isinstance(value, Unknown) else NULL


def json_text(value: Value) -> bytes:
    return dumps(to_plain(unmark_deep(value)))
