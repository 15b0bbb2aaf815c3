"""Type constraints, as variables declare them, with the defaults of `optional()`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from reconciler.language.body import Expression
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import DiagnosticError, error, suggest
from reconciler.language.static import (
    as_call,
    as_keyword,
    as_list,
    as_pairs,
    as_string_literal,
    constant,
)
from reconciler.language.types import (
    BOOL,
    COLLECTIONS,
    DYNAMIC,
    NUMBER,
    STRING,
    Kind,
    Type,
    object_of,
    tuple_of,
)
from reconciler.language.unification import COLLECTION_OF
from reconciler.language.values import (
    Null,
    Object,
    Sensitive,
    Tuple,
    Value,
    derived,
    marks_of,
    unmark,
    with_marks,
)

_SIMPLE = {"string": STRING, "number": NUMBER, "bool": BOOL, "any": DYNAMIC}
_CONSTRUCTORS = {
    "list": "list(string)",
    "set": "set(string)",
    "map": "map(string)",
    "tuple": "tuple([string, number])",
    "object": "object({name = string})",
}


class Constraint(Struct, frozen=True, eq=False):
    type: Type
    defaults: Mapping[str, Value] = {}
    inner: Mapping[str | int, Constraint] = {}
    """The parts that have defaults somewhere in them. A collection's elements are at 0."""

    def apply(self, value: Value) -> Value:
        """Fills in defaults, then converts. Raises ConversionError."""
        if not self.defaults and not self.inner:
            return convert(value, self.type)
        if isinstance(value, list | dict):
            return derived(value, self, lambda: convert(self._filled(value), self.type))
        return convert(self._filled(value), self.type)

    def _filled(self, value: Value) -> Value:
        if isinstance(value, Sensitive):
            return with_marks(marks_of(value), self._filled(value.value))
        if not value or not isinstance(value, list):
            return self._filled_mapping(value) if isinstance(value, dict) else value
        return Tuple([self._part(position, item) for position, item in enumerate(value)])

    def _filled_mapping(self, value: Mapping[str, Value]) -> Value:
        items = dict(value)
        for name, default in self.defaults.items():
            given = items.get(name)
            if given is None or isinstance(unmark(given), Null):
                items[name] = default
        return Object({key: self._part(key, item) for key, item in items.items()})

    def _part(self, step: str | int, value: Value) -> Value:
        inner = self.inner.get(0 if self.type.kind in COLLECTIONS else step)
        return value if inner is None else inner._filled(value)


def parse_constraint(expression: Expression) -> Constraint:
    """Raises DiagnosticError. A bare `list` or `map` is one of `any`, as in old configurations."""
    keyword = as_keyword(expression)
    if keyword in ("list", "map"):
        return Constraint(COLLECTION_OF[Kind(keyword)](DYNAMIC))
    return _parse(expression)


def _invalid(detail: str, expression: Expression) -> DiagnosticError:
    return error("Invalid type specification", detail, expression.range)


def _parse(expression: Expression) -> Constraint:
    keyword, call = as_keyword(expression), as_call(expression)
    if keyword in _SIMPLE:
        return Constraint(_SIMPLE[keyword])
    name, arguments = call or (keyword or "", ())
    if name == "optional":
        raise _invalid("optional() is only for the attributes of an object type.", expression)
    if not name and as_string_literal(expression) is not None:
        detail = "A type is written without quotes, as in: type = list(string)."
        raise error("Invalid quoted type constraints", detail, expression.range)
    if name not in _CONSTRUCTORS:
        known = [*_SIMPLE, *_CONSTRUCTORS]
        detail = f"The types are {', '.join(known)}.{'' if call else suggest(name, known)}"
        raise _invalid(detail, expression)
    if len(arguments) == 1:
        if name in ("list", "set", "map"):
            element = _parse(arguments[0])
            return _around(COLLECTION_OF[Kind(name)](element.type), {0: element})
        if name == "tuple" and (items := as_list(arguments[0])) is not None:
            parts = list(map(_parse, items))
            return _around(tuple_of([part.type for part in parts]), dict(enumerate(parts)))
        if name == "object" and (pairs := as_pairs(arguments[0])) is not None:
            return _object(pairs)
    raise _invalid(f"Write this type like {_CONSTRUCTORS[name]}.", expression)


def _around(
    type_: Type, parts: Mapping[str | int, Constraint], defaults: Mapping[str, Value] = {}
) -> Constraint:
    inner = {step: part for step, part in parts.items() if part.defaults or part.inner}
    return Constraint(type_, defaults, inner)


def _object(pairs: Sequence[tuple[Expression, Expression]]) -> Constraint:
    parts: dict[str | int, Constraint] = {}
    optional: set[str] = set()
    defaults: dict[str, Value] = {}
    for key, expression in pairs:
        name = as_keyword(key)
        if name is None:
            raise _invalid("The attributes of an object type are names, without quotes.", key)
        if name in parts:
            raise _invalid(f'The attribute "{name}" is declared twice.', key)
        function, arguments = as_call(expression) or ("", ())
        if function != "optional":
            parts[name] = _parse(expression)
            continue
        if len(arguments) not in (1, 2):
            raise _invalid("optional() takes a type, and may take a default.", expression)
        optional.add(name)
        parts[name] = _parse(arguments[0])
        if len(arguments) == 2:
            defaults[name] = _default(arguments[1], parts[name].type)
    types = {str(name): part.type for name, part in parts.items()}
    return _around(object_of(types, optional), parts, defaults)


def _default(expression: Expression, type_: Type) -> Value:
    try:
        return convert(constant(expression), type_)
    except ConversionError as problem:
        summary = "Invalid default value for optional attribute"
        raise error(summary, f"It does not fit the type: {problem}.", expression.range) from None
