"""The values of one module instance, and the memory that spares working them out again.

A result is reused when its declaration and all of its inputs are the very same objects as last
time. A result that is worked out again and comes out identical is swapped for the old object, so an
edit travels only as far as it changes something.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, TypeAlias, TypeVar

from reconciler.engine.walk.expansion import Names
from reconciler.language.addresses import InstanceKey, ModuleInstance
from reconciler.language.scope import Scope
from reconciler.language.values import Value

T = TypeVar("T")
Results: TypeAlias = dict[Any, tuple[Sequence[Any] | None, Any]]


class ModuleScope:
    __slots__ = ("address", "called", "names", "old", "parent", "results", "scope", "symbols")

    def __init__(
        self,
        address: ModuleInstance,
        parent: ModuleScope | None,
        names: Names,
        symbols: dict[str, Value],
        scope: Scope,
        old: Results,
    ) -> None:
        self.address = address
        self.parent = parent
        self.names = names
        """The `each` or `count` of its call."""
        self.symbols = symbols
        self.scope = scope
        self.called: dict[str, dict[InstanceKey, ModuleScope]] = {}
        self.old = old
        self.results: Results = {}
        """What this walk used. The rest of `old` goes with it, so memory does not grow."""

    def scope_with(self, names: Names) -> Scope:
        scope = self.scope
        return Scope(scope.environment, scope.symbols, names, scope.call_provider)

    def causes(self, inputs: Sequence[str] | None, *others: object) -> list[Any] | None:
        """All that decides a result, or None if it can never be reused."""
        if inputs is None:
            return None
        symbols = self.symbols
        return [*others, *[symbols[subject] for subject in inputs]]

    def recall(self, key: object, causes: Sequence[Any] | None) -> Any:
        """The result that these causes gave last time, or None."""
        entry = self.old.get(key)
        if entry is None or causes is None:
            return None
        before = entry[0]
        if before is None or len(before) != len(causes) or not all(map(is_, before, causes)):
            return None
        self.results[key] = entry
        return entry[1]

    def keep(
        self,
        key: object,
        causes: Sequence[Any] | None,
        result: T,
        same: Callable[[T, T], bool] | None = None,
    ) -> T:
        entry = self.old.get(key)
        if entry is not None and same is not None and same(entry[1], result):
            result = entry[1]
        self.results[key] = causes, result
        return result


def interned(key: InstanceKey) -> object:
    """Equal keys as one object, since causes are compared by identity. Positions need none."""
    return sys.intern(key) if isinstance(key, str) else key is None
