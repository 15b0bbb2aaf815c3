"""`for` expressions.

A loop makes one scope and rebinds its names for each element, which is safe because nothing
holds on to a scope after it has given its value.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from reconciler.language.addresses import quote
from reconciler.language.diagnostics import Range, error
from reconciler.language.evaluation.failures import Compiler, Failure, Run, attempt
from reconciler.language.evaluation.literals import required
from reconciler.language.scope import Scope, ScopeNesting
from reconciler.language.sizes import checked, size_of, too_large
from reconciler.language.syntax import nodes
from reconciler.language.types import BOOL, DYNAMIC, PRIMITIVES, STRING, Type, described
from reconciler.language.values import (
    UNKNOWN,
    Null,
    Object,
    Set,
    Tuple,
    Unknown,
    Value,
    marks_of,
    type_of,
    unmark,
    with_marks,
)
from reconciler.system.limits import MAX_ELEMENTS, MAX_LOOP_TURNS

ITERATIONS = " turns"
"""A name that no expression can write, under which nested loops share their count."""


def count_iterations(names: dict[str, Any], turns: int, where: Range | None) -> None:
    spent = names.setdefault(ITERATIONS, [0])
    spent[0] += turns
    if spent[0] > MAX_LOOP_TURNS:
        detail = f"Nested loops may run at most {MAX_LOOP_TURNS:,} iterations in total."
        raise error("Too many loop iterations", detail, where)


def compile_for(compiler: Compiler, node: nodes.For) -> Run:
    return _Loop(compiler, node).run


class _Outcome:
    """What one run of a loop has found, beside its elements."""

    __slots__ = ("failed", "known", "marked")

    def __init__(self, marked: int) -> None:
        self.failed: Failure | None = None
        self.known = True
        self.marked = marked

    def settle(self, value: Value, type_: Type, summary: str, where: Range) -> Any:
        """A condition or key as a plain bool or string, or None if it is unknown."""
        self.marked |= marks_of(value)
        if type_ is BOOL or not isinstance(unmark(value), Unknown):
            try:
                value = required(value, type_, summary, where)
            except Failure:
                # After an unknown element, Terraform leaves such errors to the apply.
                if self.known:
                    raise
                return None
        if isinstance(value, bool | str):
            return value
        self.known = False
        return None


class _Loop:
    def __init__(self, compiler: Compiler, node: nodes.For) -> None:
        self._node = node
        self._place = compiler.place
        self._where = compiler.place(node)
        self._collection = compiler.compile(node.collection)
        self._item = compiler.compile(node.item)
        self._key = compiler.compile(node.key) if node.key else None
        self._condition = compiler.compile(node.condition) if node.condition else None

    def run(self, scope: Scope) -> Value:
        try:
            given = self._collection(scope)
        except Failure as failure:
            raise failure.giving(UNKNOWN) from None
        outcome, collection = _Outcome(marks_of(given)), unmark(given)
        names = dict(scope.names)
        nesting = ScopeNesting(scope, collection if outcome.marked else None, self._node.key_name)
        inner = Scope(scope.environment, scope.symbols, names, scope.call_provider, nesting)
        if not isinstance(collection, list | dict):
            return self._without_elements(collection, inner, names, outcome)
        count_iterations(names, len(collection), self._where)
        if not collection:
            self._probe_condition(inner, names)
        result = self._collect(collection, inner, names, outcome)
        result = with_marks(outcome.marked, result if outcome.known else UNKNOWN)
        if outcome.failed:
            raise outcome.failed.redacted(marks_of(given)).giving(result)
        return checked(result, self._where)

    def _collect(
        self, collection: Any, scope: Scope, names: dict[str, Value], outcome: _Outcome
    ) -> Value:
        key_name, value_name = self._node.key_name, self._node.value_name
        condition, compute_key, compute_item = self._condition, self._key, self._item
        result: Any = Object() if compute_key else Tuple()
        size, key = 0, None
        for names[key_name], names[value_name] in _pairs(collection):
            try:
                if condition:
                    test = condition(scope)
                    if test is False or (test is not True and not self._passes(test, outcome)):
                        continue
                if compute_key:
                    key = given_key = compute_key(scope)
                    if type(key) is not str and (key := self._as_key(key, outcome)) is None:
                        continue
            except Failure as failure:
                outcome.failed, outcome.known = failure.after(outcome.failed), False
                break
            try:
                item = compute_item(scope)
            except Failure as failure:
                item, outcome.failed = failure.partial, outcome.failed or failure
            if (size := size + size_of(item)) > MAX_ELEMENTS:
                raise too_large(self._where)
            if key is None:
                result.append(item)
            elif self._node.grouped:
                result.setdefault(key, Tuple()).append(item)
            elif key in result:
                outcome.failed = outcome.failed or self._duplicate(given_key, outcome)
            else:
                result[key] = item
                size += size_of(key) - 1
        value: Value = result
        return value

    def _passes(self, test: Value, outcome: _Outcome) -> bool:
        where = self._place(self._node.condition or self._node)
        return bool(outcome.settle(test, BOOL, "Invalid 'for' condition", where))

    def _as_key(self, key: Value, outcome: _Outcome) -> Any:
        where = self._place(self._node.key or self._node)
        return outcome.settle(key, STRING, "Invalid object key", where)

    def _duplicate(self, key: Value, outcome: _Outcome) -> Failure:
        shown = f"the key {quote(key[:100])}" if isinstance(key, str) else "the same key"
        detail = (
            f"Two elements give {'the same key' if outcome.marked else shown}. "
            'To group them, put "..." after the value.'
        )
        return Failure("Duplicate object key", detail, self._place(self._node.key or self._node))

    def _without_elements(
        self, collection: Value, scope: Scope, names: dict[str, Value], outcome: _Outcome
    ) -> Value:
        type_, where = type_of(collection), self._place(self._node.collection)
        if isinstance(collection, Null):
            raise Failure("Iteration over null value", "The collection is null.", where)
        if type_ is DYNAMIC:
            return UNKNOWN
        if type_.kind in PRIMITIVES:
            detail = f"A collection is required, not {described(type_)}."
            raise Failure("Iteration over non-iterable value", detail, where)
        return with_marks(self._probe_condition(scope, names) | outcome.marked, UNKNOWN)

    def _probe_condition(self, scope: Scope, names: dict[str, Value]) -> int:
        """Terraform checks the condition even without elements. Gives its marks."""
        if self._condition is None:
            return 0
        names[self._node.key_name] = names[self._node.value_name] = UNKNOWN
        test, failed = attempt(self._condition, scope)
        if failed:
            raise failed.giving(UNKNOWN)
        where = self._place(self._node.condition or self._node)
        required(test, BOOL, "Invalid 'for' condition", where)
        return marks_of(test)


def _pairs(collection: Any) -> Iterable[tuple[Value, Value]]:
    if isinstance(collection, dict):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return zip(collection, collection, strict=True)
    return enumerate(collection)
