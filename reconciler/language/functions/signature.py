"""Declares a function, so that its body sees only arguments that it can work with.

By default an argument is converted to its parameter's type and may not be null; an unknown
anywhere in it makes the result unknown; and a mark anywhere in it moves to the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from reconciler.language.convert import ConversionError, convert
from reconciler.language.numbers import NumberRangeError, whole
from reconciler.language.scope import Scope
from reconciler.language.sizes import checked
from reconciler.language.strings import nfc
from reconciler.language.types import DYNAMIC, NUMBER, STRING, Kind, Type
from reconciler.language.unknowns import without_null
from reconciler.language.values import (
    HAS_UNKNOWN,
    MARKS,
    UNKNOWN,
    Null,
    Number,
    Sensitive,
    Unknown,
    Value,
    flags,
    kind_of,
    marks_of,
    unmark,
    unmark_deep,
    with_marks,
)

_Body = TypeVar("_Body", bound=Callable[..., Any])


class FunctionError(Exception):
    """`reason` never quotes an argument. `details` may, and is shown if none is sensitive."""

    def __init__(self, reason: str, position: int | None = None, details: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.position = position
        self.details = details and f": {details[:300]}"
        self.summary = "Error in function call" if position is None else "Invalid function argument"


class Parameter(Struct, frozen=True):
    type: Type = DYNAMIC
    null: bool = False
    partial: bool = False
    """The body takes a known collection with unknowns in it."""
    unknown: bool = False
    """The body takes any unknown that has a type."""
    untyped: bool = False
    """An unknown or null of no type does not make the result an unknown of no type."""
    inner_marks: bool = False
    """Marks inside the argument stay where they are. One around it still moves to the result."""
    marks: bool = False
    """The body sees all marks, and places those of the result itself."""
    whole: bool = False
    """A number that must be an integer of 64 bits."""


INTEGER = Parameter(NUMBER, whole=True)
CONTAINER = Parameter(partial=True, inner_marks=True)
"""For functions that move elements about without looking into them."""
SEQUENCES = (Kind.LIST, Kind.SET, Kind.TUPLE)
ORDERED = (Kind.LIST, Kind.TUPLE)
MAPPINGS = (Kind.MAP, Kind.OBJECT)


class Function(Struct, frozen=True):
    body: Callable[..., Value]
    parameters: Sequence[Parameter]
    rest: Parameter | None
    most: int | None
    returns: Type | Callable[..., Type]
    nullable: bool
    scoped: bool

    def call(self, values: list[Value], scope: Scope) -> Value:
        arguments, found = self._prepared(values)
        result: Value
        try:
            if found & (HAS_UNKNOWN | _UNTYPED):
                result = UNKNOWN if found & _UNTYPED else Unknown(self._result_type(arguments))
                # As in Terraform, where such a mark is the body's to place, and it has not run.
                found &= MARKS
            else:
                result = self.body(scope, *arguments) if self.scoped else self.body(*arguments)
        except (ConversionError, NumberRangeError) as problem:
            reason = problem.reason if isinstance(problem, ConversionError) else str(problem)
            raise FunctionError(reason) from None
        except UnicodeEncodeError:
            raise FunctionError("a string has bytes that are not UTF-8") from None
        if type(result) is str:
            result = nfc(result)
        elif not self.nullable and isinstance(inner := unmark(result), Unknown):
            result = with_marks(marks_of(result), without_null(inner))
        return checked(with_marks(found | found >> _OUTER, result) if found else result)

    def _prepared(self, values: list[Value]) -> tuple[list[Value], int]:
        """The arguments as the body sees them, and the flags that they give to the result."""
        parameters = self.parameters
        if len(values) != len(parameters):
            parameters = self._parameters_for(len(values))
        arguments = values
        found, position = 0, -1
        for value in values:
            position += 1
            parameter = parameters[position]
            cls, wanted = type(value), parameter.type
            if wanted is DYNAMIC:
                if cls is str or (cls is not Null and not flags(value)):
                    continue
            elif cls is str:
                if wanted is STRING:
                    continue
            elif wanted is NUMBER and type(value) is int and -_INTEGER_END <= value < _INTEGER_END:
                continue
            if arguments is values:
                arguments = values.copy()
            arguments[position], more = _prepare(value, parameter, position)
            found |= more
        return arguments, found

    def _result_type(self, arguments: Sequence[Value]) -> Type:
        return self.returns if isinstance(self.returns, Type) else self.returns(*arguments)

    def _parameters_for(self, count: int) -> Sequence[Parameter]:
        least, most = len(self.parameters), self.most if self.rest else len(self.parameters)
        if self.rest and count >= least and (most is None or count <= most):
            return [*self.parameters, *[self.rest] * (count - least)]
        wanted = least if most == least else f"{least} to {most}" if most else f"at least {least}"
        problem = FunctionError(f"the number of arguments must be {wanted}, and is {count}")
        problem.summary = f"{'Not enough' if count < least else 'Too many'} function arguments"
        raise problem


_INTEGER_END = 2**63
_UNTYPED = 8
_OUTER = 4
"""How far the marks around an argument with `inner_marks` are shifted among the flags."""


def _prepare(value: Value, parameter: Parameter, position: int) -> tuple[Value, int]:
    try:
        value = convert(value, parameter.type)
    except ConversionError as problem:
        raise FunctionError(str(problem), position) from None
    inside, found = flags(value), 0
    if inside & MARKS and not parameter.marks:
        if not parameter.inner_marks:
            value, found = unmark_deep(value), inside & MARKS
        elif isinstance(value, Sensitive):
            value, found = value.value, marks_of(value) << _OUTER
    bare = unmark(value)
    if isinstance(bare, Null | Unknown):
        if isinstance(bare, Null) and not parameter.null:
            raise FunctionError("the argument must not be null", position)
        if bare.type is DYNAMIC and not parameter.untyped:
            found |= _UNTYPED
        elif isinstance(bare, Unknown) and not parameter.unknown:
            found |= HAS_UNKNOWN
    elif inside & HAS_UNKNOWN and not (parameter.partial or parameter.unknown):
        found |= HAS_UNKNOWN
    elif parameter.whole:
        assert isinstance(bare, Number)
        value = integer(bare, position)
    return value, found


def expect(value: Value, kinds: Sequence[Kind], position: int) -> Kind:
    """Returns the argument's kind, or raises an error if it is not one of these."""
    kind = kind_of(value)
    if kind not in kinds:
        raise FunctionError(f"a {' or '.join(kinds)} is required, not this {kind}", position)
    return kind


def integer(number: Number, position: int) -> int:
    found = whole(number)
    if found is None or not -_INTEGER_END <= found < _INTEGER_END:
        raise FunctionError("a whole number of at most 64 bits is required", position)
    return found


REGISTERED: dict[str, Function] = {}


def function(
    *parameters: Type | Parameter,
    returns: Type | Callable[..., Type] = STRING,
    rest: Type | Parameter | None = None,
    most: int | None = None,
    name: str = "",
    nullable: bool = False,
    scoped: bool = False,
) -> Callable[[_Body], _Body]:
    """Registers the body under its own name, less a trailing underscore.

    `returns` is the type of an unknown result, or works it out from the arguments. `rest` takes
    further arguments, up to `most` in all. A `scoped` body gets the scope before its arguments.
    """

    def described(given: Type | Parameter) -> Parameter:
        return given if isinstance(given, Parameter) else Parameter(given)

    def register(body: _Body) -> _Body:
        fixed, more = list(map(described, parameters)), described(rest) if rest else None
        declared = Function(body, fixed, more, most, returns, nullable, scoped)
        REGISTERED[name or body.__name__.removesuffix("_")] = declared
        return body

    return register
