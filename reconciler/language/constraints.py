"""Type constraints, as variables declare them, with the defaults of `optional()`."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct

from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import DiagnosticError, Range, error, suggest
from reconciler.language.syntax import nodes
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


class ConstraintReader(Struct, frozen=True):
    """Reads a constraint from its syntax tree. Its methods raise DiagnosticError."""

    place: Callable[[nodes.Term], Range]
    constant: Callable[[nodes.Term], Value]
    """Evaluates the default of an optional attribute."""

    def read(self, node: nodes.Term) -> Constraint:
        """A bare `list` or `map` is one of `any`, as in old configurations."""
        if isinstance(node, nodes.Name) and node.name in ("list", "map"):
            return Constraint(COLLECTION_OF[Kind(node.name)](DYNAMIC))
        return self._type(node)

    def _type(self, node: nodes.Term) -> Constraint:
        if isinstance(node, nodes.Text):
            detail = "Write the type without quotes, as in: type = list(string)."
            raise error("Invalid quoted type constraints", detail, self.place(node))
        keyword = node.name if isinstance(node, nodes.Name | nodes.Keyword) else ""
        if keyword in _SIMPLE:
            return Constraint(_SIMPLE[keyword])
        call = node if isinstance(node, nodes.Call) and not node.expand else None
        name, arguments = (call.name, call.arguments) if call else (keyword, [])
        if name == "optional":
            raise self._invalid("optional() is only for the attributes of an object type.", node)
        if name not in _CONSTRUCTORS:
            known = [*_SIMPLE, *_CONSTRUCTORS]
            raise self._invalid(f"The types are {', '.join(known)}.{suggest(keyword, known)}", node)
        match name, arguments:
            case "list" | "set" | "map", [argument]:
                element = self._type(argument)
                return _around(COLLECTION_OF[Kind(name)](element.type), {0: element})
            case "tuple", [nodes.TupleLiteral(items=items)]:
                parts = list(map(self._type, items))
                return _around(tuple_of([part.type for part in parts]), dict(enumerate(parts)))
            case "object", [nodes.ObjectLiteral() as attributes]:
                return self._object(attributes)
        raise self._invalid(f"Write this type like {_CONSTRUCTORS[name]}.", node)

    def _object(self, attributes: nodes.ObjectLiteral) -> Constraint:
        parts: dict[str | int, Constraint] = {}
        optional: set[str] = set()
        defaults: dict[str, Value] = {}
        for key, node in zip(attributes.keys, attributes.items, strict=True):
            if not isinstance(key, nodes.Name | nodes.Keyword):
                detail = "Write the attribute names of an object type without quotes."
                raise self._invalid(detail, key)
            name = key.name
            if name in parts:
                raise self._invalid(f'The attribute "{name}" is declared twice.', key)
            if not isinstance(node, nodes.Call) or node.name != "optional" or node.expand:
                parts[name] = self._type(node)
                continue
            if len(node.arguments) not in (1, 2):
                raise self._invalid("optional() takes a type, and may take a default.", node)
            optional.add(name)
            parts[name] = self._type(node.arguments[0])
            if len(node.arguments) == 2:
                defaults[name] = self._default(node.arguments[1], parts[name].type)
        types = {str(name): part.type for name, part in parts.items()}
        return _around(object_of(types, optional), parts, defaults)

    def _default(self, node: nodes.Term, type_: Type) -> Value:
        try:
            return convert(self.constant(node), type_)
        except ConversionError as problem:
            detail = f"The default does not match the type: {problem}."
            summary = "Invalid default value for optional attribute"
            raise error(summary, detail, self.place(node)) from None

    def _invalid(self, detail: str, node: nodes.Term) -> DiagnosticError:
        return error("Invalid type specification", detail, self.place(node))


def _around(
    type_: Type, parts: Mapping[str | int, Constraint], defaults: Mapping[str, Value] = {}
) -> Constraint:
    inner = {step: part for step, part in parts.items() if part.defaults or part.inner}
    return Constraint(type_, defaults, inner)
