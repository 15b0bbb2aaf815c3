"""Reads a body against a schema: once for its shape, then once per instance for its values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache

from msgspec import Struct, structs

from reconciler.language.body import REPETITION_NAMES, Attribute, Block, Body, Expression, Reference
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import (
    AttributePath,
    Diagnostic,
    DiagnosticError,
    Range,
    checked,
    error,
)
from reconciler.language.schema import AttributeSchema, BlockSchema, NestedSchema, Nesting
from reconciler.language.scope import Scope
from reconciler.language.sets import make_set
from reconciler.language.static import as_keyword, as_list
from reconciler.language.types import DYNAMIC, STRING, Kind, Type, object_of
from reconciler.language.values import (
    UNKNOWN,
    List,
    Map,
    Null,
    Object,
    Sensitive,
    Set,
    Tuple,
    Unknown,
    Value,
    mark,
    type_of,
    unmark,
)


class _Layout(Struct, frozen=True):
    """What decoding needs of a schema, worked out once for all blocks of a type."""

    empty: Object
    wanted: Mapping[str, Type]
    required: Sequence[str]
    nested: Mapping[str, NestedSchema]
    labels: Mapping[str, int]


class _Child(Struct, frozen=True):
    """A nested block, or a `dynamic` block that makes any number of them."""

    decoder: Decoder
    label: str | Expression = ""
    for_each: Expression | None = None
    iterator: str = ""
    problems: Sequence[Diagnostic] = ()
    """Bad references in the content of a `dynamic` block. They count once it makes a block."""


def _source(written: Expression | str) -> object:
    """The same text may mean something else in JSON."""
    return written if isinstance(written, str) else (type(written), written.range.text)


class Decoder:
    __slots__ = ("_arguments", "_children", "_layout", "calls", "range", "references")

    def __init__(self, body: Body, schema: BlockSchema, where: Range | None = None) -> None:
        self.range = where or body.range
        self._layout = layout = _layout_of(schema)
        content = body.content(schema.attributes, layout.labels)
        problems = list(content.problems)
        self._arguments = content.attributes
        self._children: dict[str, list[_Child]] = {}
        self.references: list[Reference] = []
        self.calls: frozenset[str] = frozenset()
        for attribute in content.attributes.values():
            self._use(attribute.expression)
        for block in content.blocks:
            try:
                self._add(block)
            except DiagnosticError as failure:
                problems += failure.diagnostics
        problems += [
            Diagnostic("Missing required argument", f'Set the argument "{name}".', self.range)
            for name in layout.required
            if name not in content.attributes and name not in self._children
        ]
        if problems:
            raise DiagnosticError(*problems)

    @property
    def names(self) -> frozenset[str]:
        """The arguments and nested block types that the body sets."""
        return frozenset((*self._arguments, *self._children))

    @property
    def expressions(self) -> Mapping[str, Expression]:
        """The expression of each argument that the body sets."""
        return {name: attribute.expression for name, attribute in self._arguments.items()}

    @property
    def text(self) -> str:
        """The body's expressions, without the comments and spaces between its arguments."""
        parts = [f"{name}={one.expression.range.text}" for name, one in self._arguments.items()]
        for name, children in self._children.items():
            for child in children:
                heads = [
                    e if isinstance(e, str) else e.range.text
                    for e in (child.label, child.for_each or "")
                ]
                parts.append(f"{name} {' '.join(heads)} {{{child.decoder.text}}}")
        return "\n".join(parts)

    def references_in(self, name: str) -> Sequence[Reference]:
        """The references of one argument, or of all the nested blocks of one type."""
        if name in self._arguments:
            return self._arguments[name].expression.references
        found: list[Reference] = []
        for child in self._children.get(name, ()):
            found += child.for_each.references if child.for_each else ()
            found += [each for each in child.decoder.references if each.steps[0] != child.iterator]
        return found

    @property
    def source(self) -> list[object]:
        """All that is written in the body, in a form that does not depend on where it stands."""
        found: list[object] = [(n, _source(each.expression)) for n, each in self._arguments.items()]
        for name, children in self._children.items():
            for child in children:
                heads = child.iterator, _source(child.label), _source(child.for_each or "")
                found.append((name, heads, child.decoder.source))
        return found

    def evaluate(self, scope: Scope) -> Object:
        layout = self._layout
        result = Object(layout.empty)
        problems: list[Diagnostic] = []
        for name, attribute in self._arguments.items():
            try:
                value = attribute.expression.evaluate(scope)
                wanted = layout.wanted.get(name)
                if wanted is None:
                    _check_unset(attribute, value)
                    continue
                if wanted is not DYNAMIC and (wanted is not STRING or type(value) is not str):
                    value = self._converted(attribute, value, wanted)
                result[name] = value
            except DiagnosticError as failure:
                problems += failure.diagnostics
        for name, nested in layout.nested.items():
            if nested.min_items or name in self._children:
                try:
                    result[name] = self._blocks(name, nested, scope)
                except DiagnosticError as failure:
                    problems += failure.diagnostics
        if problems:
            raise DiagnosticError(*problems)
        return result

    def deferring(self, problems: Mapping[Range | None, Diagnostic]) -> Decoder:
        """Returns a copy in which each `dynamic` block keeps the problems of its own content.

        `problems` are by the range of a bad reference. The copy no longer lists those references.
        """
        result, deferred = copy(self), set[Range]()
        result._children = {}
        for name, children in self._children.items():
            for child in children:
                inner = child.decoder.deferring(problems)
                deferred.update(r.range for r in child.decoder.references if r.range in problems)
                left = [r.range for r in inner.references if r.range in problems]
                if child.for_each is None:
                    deferred.difference_update(left)
                own = [problems[where] for where in left if child.for_each is not None]
                changed = structs.replace(child, decoder=inner, problems=own)
                result._children.setdefault(name, []).append(changed)
        result.references = [each for each in self.references if each.range not in deferred]
        return result

    def range_of(self, path: AttributePath) -> Range:
        """The source that comes nearest to a path in the decoded value."""
        name = str(path[0]) if path else ""
        if name in self._arguments:
            return self._arguments[name].expression.range
        if name not in self._children:
            return self.range
        children, rest = self._children[name], path[1:]
        if rest and not self._layout.nested[name].is_single:
            position = rest[0] if isinstance(rest[0], int) else 0
            return children[min(position, len(children) - 1)].decoder.range_of(rest[1:])
        return children[0].decoder.range_of(rest)

    def _use(self, source: Expression | Decoder, iterator: str = "") -> None:
        found = [each for each in source.references if each.steps[0] != iterator]
        if iterator in REPETITION_NAMES:
            found = [structs.replace(each, index=None) for each in found]
        self.references += found
        if source.calls:
            self.calls |= source.calls

    def _add(self, block: Block) -> None:
        name = block.labels[0] if block.type == "dynamic" else block.type
        nested = self._layout.nested.get(name)
        if nested is None:
            raise error(
                "Unsupported block type",
                f'Blocks of type "{name}" are not expected here.',
                block.range,
            )
        if name in self._arguments:
            raise error(
                "Duplicate argument",
                f'"{name}" is set both as an argument and as a block. Use only one of the two '
                "forms.",
                block.range,
            )
        if block.type == "dynamic":
            child = self._dynamic(block, nested)
        else:
            label = block.labels[0] if block.labels else ""
            child = _Child(Decoder(block.body, nested.block, block.range), label)
        self._use(child.decoder, child.iterator)
        self._children.setdefault(name, []).append(child)

    def _dynamic(self, block: Block, nested: NestedSchema) -> _Child:
        keyed = nested.nesting is Nesting.MAP
        names = ("for_each", "iterator", *(["labels"] if keyed else []))
        content = block.body.content(names, {"content": 0})
        checked(content.problems)
        arguments = {name: attribute.expression for name, attribute in content.attributes.items()}
        if "for_each" not in arguments or len(content.blocks) != 1:
            detail = 'A dynamic block needs a "for_each" argument and exactly one "content" block.'
            raise error("Invalid dynamic block", detail, block.range)
        iterator = as_keyword(arguments["iterator"]) if "iterator" in arguments else block.labels[0]
        if iterator is None:
            raise error(
                "Invalid dynamic iterator",
                '"iterator" must be a name without quotes, as in iterator = rule.',
                arguments["iterator"].range,
            )
        self._use(arguments["for_each"])
        label: str | Expression = ""
        if keyed:
            labels = as_list(arguments["labels"]) if "labels" in arguments else None
            if not labels or len(labels) != 1:
                raise error("Invalid dynamic block", '"labels" must list one label.', block.range)
            label = labels[0]
            self._use(label, iterator)
        decoder = Decoder(content.blocks[0].body, nested.block, block.range)
        return _Child(decoder, label, arguments["for_each"], iterator)

    def _converted(self, attribute: Attribute, value: Value, wanted: Type) -> Value:
        name, where = attribute.name, attribute.expression.range
        if name in self._layout.required and isinstance(unmark(value), Null):
            raise error("Missing required argument", f'"{name}" must not be null.', where)
        try:
            return convert(value, wanted)
        except ConversionError as failure:
            detail = f'Inappropriate value for "{name}": {failure}.'
            raise error("Incorrect attribute value type", detail, where) from None

    def _blocks(self, name: str, nested: NestedSchema, scope: Scope) -> Value:
        empty = self._layout.empty[name]
        made = [pair for child in self._children.get(name, ()) for pair in _make(child, scope)]
        if any(isinstance(label, Unknown) for label, _ in made):
            return Unknown(type_of(empty) if nested.block.type.exact else DYNAMIC)
        items = [item for _, item in made]
        collected = _collect(nested, made) if items else empty
        count = len(collected) if isinstance(collected, Set) else len(items)
        most = 1 if nested.is_single else nested.max_items
        if most and count > most:
            detail = f'No more than {most} "{name}" blocks are allowed.'
            raise error(f"Too many {name} blocks", detail, self.range_of((name,)))
        if count < nested.min_items:
            detail = f'At least {nested.min_items} "{name}" blocks are required.'
            raise error(f"Insufficient {name} blocks", detail, self.range)
        return collected


def _check_unset(attribute: Attribute, value: Value) -> None:
    """Widely used modules pass a variable that is null to a read-only attribute."""
    if not isinstance(unmark(value), Null | Unknown):
        detail = f'The provider decides the value of "{attribute.name}", so it cannot be set.'
        raise error("Read-only attribute", detail, attribute.range)


def _make(child: _Child, scope: Scope) -> Iterator[tuple[Value, Value]]:
    """Each block's label and value. An unknown label stands for an unknown number of blocks."""
    if child.for_each is None:
        assert isinstance(child.label, str)
        yield child.label, child.decoder.evaluate(scope)
        return
    given = child.for_each.evaluate(scope)
    collection = unmark(given)
    pairs: Sequence[tuple[Value, Value]]
    if isinstance(collection, dict):
        pairs = sorted(collection.items())
    elif isinstance(collection, Set):
        pairs = [(item, item) for item in collection]
    elif isinstance(collection, list):
        pairs = list(enumerate(collection))
    elif isinstance(collection, Unknown):
        pairs = [(UNKNOWN, UNKNOWN)]
    else:
        what = "null" if isinstance(collection, Null) else f"a {type_of(collection)}"
        detail = f"for_each needs a collection, and this is {what}."
        raise error("Invalid dynamic for_each value", detail, child.for_each.range)
    if child.problems and isinstance(collection, Unknown):
        yield UNKNOWN, UNKNOWN
        return
    if child.problems and pairs:
        raise DiagnosticError(*child.problems)
    for index, (key, value) in enumerate(pairs):
        iterator = Object(key=key, value=value)
        step = index if isinstance(given, Sensitive) else key
        inner = scope.nested(step, {**scope.names, child.iterator: iterator})
        item = child.decoder.evaluate(inner)
        label = child.label if isinstance(child.label, str) else _label(child.label, inner)
        yield (
            UNKNOWN if isinstance(collection, Unknown) else label,
            mark(item) if isinstance(given, Sensitive) else item,
        )


def _label(expression: Expression, scope: Scope) -> Value:
    label = expression.evaluate(scope)
    if not isinstance(label, str | int | Unknown):
        detail = "A label must be a string that is not sensitive."
        raise error("Invalid dynamic block label", detail, expression.range)
    return convert(label, STRING)


def _collect(nested: NestedSchema, made: Sequence[tuple[Value, Value]]) -> Value:
    element = nested.block.type
    items = [item for _, item in made]
    if nested.nesting is Nesting.LIST:
        return List(element, items) if element.exact else Tuple(items)
    if nested.nesting is Nesting.SET:
        return make_set(element, items)
    if nested.nesting is Nesting.MAP:
        by_label = {str(label): item for label, item in made}
        return Map(element, by_label) if element.exact else Object(by_label)
    if items:
        return items[0]
    return empty_object(nested.block) if nested.nesting is Nesting.GROUP else Null(element)


def empty_object(schema: BlockSchema) -> Object:
    """What a body with nothing in it decodes to."""
    return _layout_of(schema).empty


@lru_cache(maxsize=8192)
def _layout_of(schema: BlockSchema) -> _Layout:
    attributes = schema.attributes
    empty = Object({name: Null(attribute.type) for name, attribute in attributes.items()})
    empty.update({name: _collect(nested, ()) for name, nested in schema.blocks.items()})
    settable = {name: a for name, a in attributes.items() if a.required or a.optional}
    as_blocks = {name: found for name, a in settable.items() if (found := blocks_for(a))}
    nested = {**as_blocks, **schema.blocks}
    labels = {name: int(inner.nesting is Nesting.MAP) for name, inner in nested.items()}
    return _Layout(
        empty,
        wanted={name: _wanted(attribute) for name, attribute in settable.items()},
        required=[name for name, attribute in settable.items() if attribute.required],
        nested=nested,
        labels={**labels, "dynamic": 1} if labels else {},
    )


def _wanted(attribute: AttributeSchema) -> Type:
    """The type to convert to, in which nested attributes may be left out unless required."""
    if attribute.nested is None:
        return attribute.type
    inner = attribute.nested.block.attributes
    optional = [name for name, each in inner.items() if not each.required]
    element = object_of({name: _wanted(each) for name, each in inner.items()}, optional)
    return attribute.nested.nesting.around(element)


def blocks_for(attribute: AttributeSchema) -> NestedSchema | None:
    """A list or set of objects may be written as blocks, as `ingress` usually is."""
    type_ = attribute.type
    if attribute.nested or type_.kind not in (Kind.LIST, Kind.SET):
        return None
    if type_.element.kind is not Kind.OBJECT:
        return None
    inner = {n: AttributeSchema(t, optional=True) for n, t in type_.element.attributes.items()}
    return NestedSchema(Nesting(type_.kind), BlockSchema(inner))
