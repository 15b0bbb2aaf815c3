"""Names, attributes, indexes and splats."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from typing import Any, TypeAlias

from reconciler.language.addresses import quote
from reconciler.language.convert import ConversionError, make_collection
from reconciler.language.diagnostics import DiagnosticError, Range, error, suggest
from reconciler.language.evaluation.failures import Compiler, Failure, Run
from reconciler.language.evaluation.literals import required
from reconciler.language.evaluation.references import subject_of
from reconciler.language.numbers import whole
from reconciler.language.scope import Scope
from reconciler.language.syntax import nodes
from reconciler.language.types import (
    DYNAMIC,
    NUMBER,
    STRING,
    Kind,
    Type,
    described,
    list_of,
    tuple_of,
)
from reconciler.language.unknowns import bounded, length_bounds
from reconciler.language.values import (
    UNKNOWN,
    List,
    Map,
    Null,
    Number,
    Object,
    Tuple,
    Unknown,
    Value,
    kind_of,
    marks_of,
    type_of,
    unmark,
    with_marks,
)

_Step: TypeAlias = Callable[[Any, Scope], Value]
_SEQUENCES = (Kind.LIST, Kind.SET, Kind.TUPLE)
_UNIFORM = (Kind.LIST, Kind.MAP)


def compile_name(compiler: Compiler, node: nodes.Name) -> Run:
    return _rooted(compiler, node, (), compiler.place(node))


def compile_traversal(compiler: Compiler, node: nodes.Traversal) -> Run:
    if type(node.source) is nodes.Name:
        return _rooted(compiler, node.source, node.steps, compiler.place(node))
    source, steps = compiler.compile(node.source), _steps(compiler, node.steps)

    def run(scope: Scope) -> Value:
        try:
            value = source(scope)
        except Failure as failure:
            try:
                has_splat = nodes.Splat in map(type, node.steps)
                failure.partial = UNKNOWN if has_splat else _follow(failure.partial, steps, scope)
            except Failure:
                failure.partial = UNKNOWN
            raise
        return _follow(value, steps, scope)

    return run


def _rooted(compiler: Compiler, root: nodes.Name, path: Sequence[nodes.Step], where: Range) -> Run:
    compiler.depends_on_scope()
    name = root.name
    subject, covered = subject_of(name, path)
    steps = _steps(compiler, path)
    later_steps = steps[covered:]

    def run(scope: Scope) -> Value:
        value = scope.names.get(name)
        remaining = steps
        if value is None:
            remaining = later_steps
            try:
                value = scope.symbols[subject]
            except KeyError:
                raise _undeclared(subject, scope, where) from None
            except DiagnosticError as problem:
                raise DiagnosticError(*[d.at(where) for d in problem.diagnostics]) from None
        for step in remaining:
            value = step(value, scope)
        return value

    return run


def _undeclared(subject: str, scope: Scope, where: Range) -> DiagnosticError:
    if where.file.secret:
        return error("Reference to an undeclared name", "", where)
    near = suggest(subject, [*scope.names, *scope.symbols])
    if not near and "." not in subject:
        near = " If it is text, put it in quotes."
    return error("Reference to an undeclared name", f'Nothing is named "{subject}".{near}', where)


def _follow(value: Value, steps: Sequence[_Step], scope: Scope) -> Value:
    for step in steps:
        value = step(value, scope)
    return value


def _steps(compiler: Compiler, path: Sequence[nodes.Step]) -> list[_Step]:
    steps, at = [], 0
    while at < len(path):
        node = path[at]
        at += 1
        if type(node) is nodes.GetAttribute:
            steps.append(_attribute_step(node.name, compiler.place(node)))
        elif type(node) is nodes.GetIndex:
            steps.append(_index_step(compiler.compile(node.key), compiler.place(node)))
        elif type(node) is nodes.Splat:
            inner = path[at:] if node.full else list(takewhile(nodes.is_dotted, path[at:]))
            steps.append(_splat_step(_steps(compiler, inner), compiler.place(node)))
            at += len(inner)
    return steps


def _attribute_step(name: str, where: Range) -> _Step:
    def step(value: Any, _: Scope) -> Value:
        if type(value) is Object or type(value) is Map:
            found = value.get(name)
            if found is not None:
                return found
        return _attribute(value, name, where)

    return step


def _attribute(value: Value, name: str, where: Range) -> Value:
    marked, value = marks_of(value), unmark(value)
    if isinstance(value, Null):
        detail = f'This value is null, so it has no attribute "{name}".'
        raise Failure("Attempt to get attribute from null value", detail, where)
    kind = kind_of(value)
    if kind is Kind.DYNAMIC:
        return with_marks(marked, UNKNOWN)
    if kind not in (Kind.OBJECT, Kind.MAP):
        hint = (
            f" To get the attribute of each element, write [*].{name}."
            if kind in _SEQUENCES
            else ""
        )
        detail = f"This value is a {kind}, which has no attributes.{hint}"
        raise Failure("Unsupported attribute", detail, where)
    found = _member(value, name)
    if found is None:
        summary = "Missing map element" if kind is Kind.MAP else "Unsupported attribute"
        raise Failure(summary, lambda: _no_member(value, name, marked), where)
    return with_marks(marked, found)


def _member(value: Value, name: str) -> Value | None:
    if isinstance(value, dict):
        return value.get(name)
    type_ = type_of(value)
    found = type_.element if type_.kind is Kind.MAP else type_.attributes.get(name)
    return Unknown(found) if found else None


def _no_member(value: Value, name: str | None, marked: int) -> str:
    known: Collection[str] = value if isinstance(value, dict) else type_of(value).attributes
    what = "map has no element" if isinstance(value, Map) else "object has no attribute"
    if name is None:
        return f"This {what} with the given key, which is sensitive."
    return f"This {what} named {quote(name[:100])}.{'' if marked else suggest(name, known)}"


def _index_step(compute_key: Run, where: Range) -> _Step:
    def step(value: Any, scope: Scope) -> Value:
        try:
            key = compute_key(scope)
        except Failure as failure:
            raise failure.giving(_after_failed_key(value, failure.partial, where)) from None
        if type(key) is str:
            if type(value) is Object or type(value) is Map:
                found = value.get(key)
                if found is not None:
                    return found
        elif type(key) is int and type(value) in (Tuple, List) and 0 <= key < len(value):
            item: Value = value[key]
            return item
        return index(value, key, where)

    return step


def _after_failed_key(collection: Value, key: Value, where: Range) -> Value:
    try:
        return index(collection, key, where)
    except Failure:
        return UNKNOWN


def index(collection: Value, key: Value, where: Range) -> Value:
    marked, collection = marks_of(collection), unmark(collection)
    secret_key = marks_of(key)
    if isinstance(collection, Null):
        raise Failure("Attempt to index null value", "This value is null.", where)
    kind = kind_of(collection)
    if not isinstance(unmark(key), Null) and (kind is Kind.DYNAMIC or type_of(key) is DYNAMIC):
        return with_marks(marked, UNKNOWN)
    if kind is Kind.SET:
        detail = "A set has no order and no keys. Use a for expression, or tolist()."
        raise Failure("Invalid index", detail, where)
    key = required(key, NUMBER if kind in _SEQUENCES else STRING, "Invalid index", where)
    if kind not in (*_SEQUENCES, Kind.OBJECT, Kind.MAP):
        detail = f"This value is {described(type_of(collection))}, which has no elements."
        raise Failure("Invalid index", detail, where)
    if isinstance(key, Unknown) or (isinstance(collection, Unknown) and kind is not Kind.TUPLE):
        element = type_of(collection).element if kind in _UNIFORM else DYNAMIC
        return with_marks(marked, Unknown(element))
    if isinstance(key, str):
        found, name = _member(collection, key), None if secret_key else key
        if found is None:
            raise Failure("Invalid index", lambda: _no_member(collection, name, marked), where)
        # Terraform drops the mark of a key into an object.
        return with_marks(marked | (secret_key if kind is Kind.MAP else 0), found)
    assert isinstance(key, Number)
    return with_marks(marked | secret_key, _element(collection, key, marked, where))


def _element(sequence: Value, key: Number, marked: int, where: Range) -> Value:
    items = sequence if isinstance(sequence, list) else _unknowns(type_of(sequence))
    position = whole(key)
    if position is not None and 0 <= position < len(items):
        return items[position]
    if position is None or position < 0:
        raise Failure("Invalid index", "An index must be a whole number, zero or more.", where)
    length = "" if marked else f", which has {len(items)} elements"
    raise Failure("Invalid index", f"The index is past the end of the collection{length}.", where)


def _unknowns(tuple_type: Type) -> list[Value]:
    return [Unknown(element) for element in tuple_type.elements]


def _splat_step(steps: Sequence[_Step], where: Range) -> _Step:
    def each(items: Sequence[Value], scope: Scope) -> list[Value]:
        return [_follow(item, steps, scope) for item in items]

    def result_type(source: Type, scope: Scope) -> Type:
        types = list(map(type_of, each(_unknowns(source), scope)))
        return tuple_of(types) if source.kind is Kind.TUPLE else list_of(types[0])

    def step(value: Any, scope: Scope) -> Value:
        try:
            return with_marks(marks_of(value), spread(unmark(value), scope))
        except Failure as failure:
            marks = marks_of(value)
            raise failure.redacted(marks).giving(with_marks(marks, UNKNOWN)) from None

    def spread(value: Value, scope: Scope) -> Value:
        kind = kind_of(value)
        if kind not in _SEQUENCES:
            items = [] if isinstance(value, Null) else each([value], scope)
            return UNKNOWN if isinstance(value, Unknown) and not value.not_null else Tuple(items)
        if isinstance(value, Null):
            raise Failure("Splat of null value", "This list is null.", where)
        if isinstance(value, Unknown):
            type_ = result_type(value.type, scope)
            is_tuple = kind is Kind.TUPLE
            return Unknown(type_, True) if is_tuple else bounded(type_, True, *length_bounds(value))
        assert isinstance(value, list)
        if kind is Kind.TUPLE:
            return Tuple(each(value, scope))
        if not value:
            return List(result_type(type_of(value), scope).element)
        try:
            return make_collection(Kind.LIST, each(value, scope))
        except ConversionError:
            detail = "The results differ in type, so they cannot form a list. Use a for expression."
            raise Failure("Invalid nested splat expressions", detail, where) from None

    return step
