"""Changes of type and of sensitivity."""

from __future__ import annotations

from reconciler.language.convert import ConversionError, convert
from reconciler.language.functions.signature import FunctionError, Parameter, function
from reconciler.language.types import BOOL, DYNAMIC, NUMBER, STRING, Type, list_of, map_of, set_of
from reconciler.language.unification import convertible
from reconciler.language.values import (
    HAS_EPHEMERAL,
    HAS_SENSITIVE,
    HAS_UNKNOWN,
    Sensitive,
    Unknown,
    Value,
    flags,
    mark,
    marks_of,
    rebuilt,
    type_of,
    unmark,
    with_marks,
    without_ephemeral,
)

_ANYTHING = Parameter(null=True, unknown=True, untyped=True, marks=True)


def _cast(name: str, target: Type) -> None:
    def result_type(value: Value) -> Type:
        if not convertible(type_of(value), target):
            raise FunctionError(f"this {type_of(value).kind} cannot become a {target.kind}", 0)
        return target

    given = Parameter(null=True, partial=True, untyped=True, marks=True)

    @function(given, returns=result_type, name=name, nullable=True)
    def cast(value: Value) -> Value:
        try:
            return convert(value, target)
        except ConversionError as problem:
            raise FunctionError(problem.reason, 0) from None


_cast("tostring", STRING)
_cast("tonumber", NUMBER)
_cast("tobool", BOOL)
_cast("tolist", list_of(DYNAMIC))
_cast("toset", set_of(DYNAMIC))
_cast("tomap", map_of(DYNAMIC))

function(_ANYTHING, name="sensitive", nullable=True)(mark)


@function(_ANYTHING, nullable=True)
def nonsensitive(value: Value) -> Value:
    return with_marks(marks_of(value) & HAS_EPHEMERAL, unmark(value))


@function(_ANYTHING, returns=BOOL)
def issensitive(value: Value) -> Value:
    is_known = not isinstance(unmark(value), Unknown)
    return bool(marks_of(value) & HAS_SENSITIVE) if is_known else Unknown(BOOL)


@function(_ANYTHING, nullable=True)
def ephemeralasnull(value: Value) -> Value:
    if not flags(value) & (HAS_EPHEMERAL | HAS_UNKNOWN):
        return value
    if isinstance(value, Unknown):
        return Unknown(value.type)
    if isinstance(value, Sensitive):
        # Whether an unknown value is ephemeral may depend on what it turns out to be.
        if value.marks & HAS_EPHEMERAL and not isinstance(value.value, Unknown):
            return without_ephemeral(value)
        return with_marks(value.marks & HAS_SENSITIVE, ephemeralasnull(value.value))
    if isinstance(value, dict):
        return rebuilt(value, {key: ephemeralasnull(item) for key, item in value.items()})
    assert isinstance(value, list)
    return rebuilt(value, map(ephemeralasnull, value))
