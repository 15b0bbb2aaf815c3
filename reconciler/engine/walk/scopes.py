"""The values of one module instance, and the cache that spares computing them again.

A result is reused when its declaration and all of its inputs are the very same objects as last
time. A result that is computed again and comes out identical is swapped for the old object, so an
edit travels only as far as it changes something.
"""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Sequence
from operator import is_
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct, field

from reconciler.configuration.model import Output, Variable
from reconciler.engine.walk.expansion import Names
from reconciler.language.addresses import InstanceKey, ModuleInstance
from reconciler.language.body import Expression
from reconciler.language.scope import Scope
from reconciler.language.values import Value, mark, mark_ephemeral

T = TypeVar("T")
Inputs: TypeAlias = Sequence[object] | None
"""All the objects that decide a result, or None if the result can never be reused."""
Results: TypeAlias = dict[object, tuple[Inputs, Any]]
_ABSENT: tuple[Inputs, Any] = None, None


class ModuleScope(Struct, eq=False):
    address: ModuleInstance
    parent: ModuleScope | None
    names: Names
    """The `each` or `count` of the module's call."""
    symbols: dict[str, Value]
    scope: Scope
    previous: Results
    """The results of earlier walks. Those that go unused are dropped, so memory does not grow."""
    results: Results = field(default_factory=dict)
    called: dict[str, dict[InstanceKey, ModuleScope]] = field(default_factory=dict)

    def scope_with(self, names: Names) -> Scope:
        scope = self.scope
        return Scope(scope.environment, scope.symbols, names, scope.call_provider, scope.origin)

    def inputs_of(self, subjects: Sequence[str] | None, *others: object) -> Inputs:
        return None if subjects is None else [*others, *map(self.symbols.__getitem__, subjects)]

    def earlier(self, key: object) -> Any:
        """The result that an earlier walk gave, whatever its inputs were, or else None."""
        return self.previous.get(key, _ABSENT)[1]

    def offer(self, results: Results) -> None:
        """Adds results of earlier walks that were kept elsewhere."""
        for key, entry in results.items():
            self.previous.setdefault(key, entry)

    def cached(
        self,
        key: object,
        inputs: Inputs,
        compute: Callable[[ModuleScope], T],
        same: Callable[[T, T], bool] | None = None,
    ) -> T:
        """Returns the last result if the inputs are unchanged, or if `same` accepts the new one.

        `compute` is given this scope, so that one function serves every instance of a module.
        """
        result: T
        old, result = entry = self.previous.get(key, _ABSENT)
        if not (old and inputs and len(old) == len(inputs) and all(map(is_, old, inputs))):
            new = compute(self)
            result = result if same and entry is not _ABSENT and same(result, new) else new
            entry = inputs, result
        self.results[key] = entry
        return result

    async def cached_async(
        self, key: object, inputs: Inputs, compute: Callable[[], Awaitable[T]]
    ) -> T:
        result: T
        old, result = entry = self.previous.get(key, _ABSENT)
        if not (old and inputs and len(old) == len(inputs) and all(map(is_, old, inputs))):
            entry = inputs, (result := await compute())
        self.results[key] = entry
        return result


def marked_as_declared(declared: Variable | Output, value: Value) -> Value:
    value = mark_ephemeral(value) if declared.ephemeral else value
    return mark(value) if declared.sensitive else value


def as_input(expression: Expression | None) -> tuple[object, ...]:
    """Stands for a pure expression, and stays the same through edits of the rest of its file."""
    return () if expression is None else (type(expression), sys.intern(expression.range.text))


def interned(key: InstanceKey) -> object:
    """Makes equal keys one object, since inputs are compared by identity. An index needs none."""
    return sys.intern(key) if isinstance(key, str) else key is None
