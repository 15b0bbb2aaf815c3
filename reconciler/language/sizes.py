"""Keeps computed values within the limits.

Values share their parts, so a few lines can describe one that no machine could write out. Each
container remembers its size with all repeats counted, and is measured when it is built.
"""

from __future__ import annotations

from typing import Any, TypeVar

from reconciler.language.diagnostics import DiagnosticError, Range, error
from reconciler.language.values import List, Map, Object, Sensitive, Set, Tuple, Value
from reconciler.system.limits import MAX_ELEMENTS, MAX_NESTING, MAX_STRING_LENGTH

_V = TypeVar("_V", bound=Value)
_CHARACTERS_PER_ELEMENT = 16
_CONTAINERS = frozenset({Tuple, List, Set, Object, Map, Sensitive})


def size_of(value: Value) -> int:
    if type(value) is str:
        return 1 + len(value) // _CHARACTERS_PER_ELEMENT
    return _measure(value)[0] if type(value) in _CONTAINERS else 1


def checked(value: _V, where: Range | None = None) -> _V:
    """Returns the value, or raises an error if it is beyond the limits."""
    if isinstance(value, str):
        check_length(len(value), where)
    elif type(value) in _CONTAINERS:
        size, depth = _measure(value)
        if size > MAX_ELEMENTS:
            raise too_large(where)
        if depth > MAX_NESTING:
            raise too_deep(where)
    return value


def check_length(characters: int, where: Range | None = None) -> None:
    if characters > MAX_STRING_LENGTH:
        detail = f"The result would exceed the limit of {MAX_STRING_LENGTH:,} characters."
        raise error("String too long", detail, where)


def check_count(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise too_large(None)


def too_large(where: Range | None) -> DiagnosticError:
    detail = (
        f"The result would exceed the limit of {MAX_ELEMENTS:,} elements, including nested ones."
    )
    return error("Value too large", detail, where)


def too_deep(where: Range | None) -> DiagnosticError:
    detail = f"Expressions and values may be nested {MAX_NESTING} levels deep. Simplify this one."
    return error("Nested too deeply", detail, where)


def _measure(value: Any) -> tuple[int, int]:
    if type(value) is Sensitive:
        inner = value.value
        return _measure(inner) if type(inner) in _CONTAINERS else (size_of(inner), 0)
    found: tuple[int, int] | None = getattr(value, "_size", None)
    if found is None:
        size, depth = 1 + len(value), 0
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is str:
                size += len(item) // _CHARACTERS_PER_ELEMENT
            elif type(item) in _CONTAINERS:
                inner_size, inner_depth = _measure(item)
                size += inner_size - 1
                if inner_depth > depth:
                    depth = inner_depth
        if isinstance(value, dict):
            size += sum(map(len, value)) // _CHARACTERS_PER_ELEMENT
        found = value._size = size, depth + 1
    return found
