"""Keeps `plantimestamp()` from changing an argument in every plan of a revision.

The function gives the real time, so that deadlines pass. An argument that it reaches is also
evaluated as of one and two seconds later. If it differs both times, it holds the time itself, and
is evaluated as of the revision's kept time instead. One difference alone is a deadline or midnight.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import structs

from reconciler.configuration.inputs import prepare
from reconciler.configuration.model import Repeated
from reconciler.engine.graph.declaring import call_id
from reconciler.engine.graph.nodes import (
    CallNode,
    LocalNode,
    Node,
    OutputNode,
    ProviderNode,
    ResourceNode,
    VariableNode,
)
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.expansion import Expansion, Names, block_value, expand, is_repeated
from reconciler.engine.walk.scopes import ModuleScope, marked_as_declared
from reconciler.language.addresses import InstanceKey, ModulePath, module_prefix
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.scope import Scope
from reconciler.language.values import Object, Set, Value, identical, rebuilt

V = TypeVar("V", bound=Value)
_SECOND = timedelta(seconds=1)


class PlanTime:
    def __init__(self, context: Context) -> None:
        self.reached: set[Node] = set()
        """The nodes whose values depend on `plantimestamp()`."""
        self._context = context
        self._moments: dict[datetime, _Moment] = {}

    def note_call(self, node: Node) -> None:
        if self._context.clock:
            self.reached.add(node)

    def reaches(self, node: Node) -> bool:
        """The time does not pass through a resource, whose arguments are stable already."""
        reached = self.reached
        if reached and node not in reached:
            passing = (n for n in node.needs if not isinstance(n, ResourceNode | ProviderNode))
            if not reached.isdisjoint(passing):
                reached.add(node)
        return node in reached

    def stable(self, value: V, evaluate: Callable[[_Moment], V]) -> V:
        """`value` is what `evaluate` gives at the real time."""
        try:
            later, latest = (evaluate(self._after(seconds)) for seconds in (1, 2))
            if identical(value, later) or identical(later, latest):
                return value
            return _merged(value, later, latest, evaluate(self._kept()))
        except DiagnosticError:
            return value

    def stable_instances(self, found: Expansion, block: Repeated, module: ModuleScope) -> Expansion:
        try:
            later, latest = (self._after(seconds).instances(block, module) for seconds in (1, 2))
            is_stable = found.keys() == later.keys() or later.keys() == latest.keys()
            return found if is_stable else self._kept().instances(block, module)
        except DiagnosticError:
            return found

    def _after(self, seconds: int) -> _Moment:
        assert self._context.environment.plan_time is not None
        return self._at(self._context.environment.plan_time + seconds * _SECOND)

    def _kept(self) -> _Moment:
        assert self._context.clock is not None
        return self._at(self._context.clock.kept.time)

    def _at(self, time: datetime) -> _Moment:
        if time not in self._moments:
            self._moments[time] = _Moment(self._context, self.reached, time)
        return self._moments[time]


def _merged(now: V, later: Value, latest: Value, kept: Value) -> V:
    """Takes the kept value only for the parts that differ each second."""
    if identical(now, later) or identical(later, latest):
        return now
    sides = [now, later, latest, kept]
    maps = [side for side in sides if isinstance(side, dict)]
    lists = [side for side in sides if isinstance(side, list) and not isinstance(side, Set)]
    if len(maps) == len(sides) and all(side.keys() == maps[0].keys() for side in maps):
        kept = rebuilt(now, {key: _merged(*(side[key] for side in maps)) for key in maps[0]})
    elif len(lists) == len(sides) and len(set(map(len, lists))) == 1:
        kept = rebuilt(now, map(_merged, *lists))
    return kept  # type: ignore[return-value]


class _Moment:
    """The walk's values as they would be at another time. Each is worked out when it is used."""

    def __init__(self, context: Context, reached: set[Node], time: datetime) -> None:
        self._nodes, self._reached = context.graph.nodes, reached
        self._environment = structs.replace(
            context.environment, plan_time=time, paths_read=set(), clock_calls=set()
        )
        self._values: dict[tuple[ModuleScope, str], Value] = {}
        self._instances: dict[tuple[ModuleScope, int], Expansion] = {}

    def scope(self, module: ModuleScope, names: Names) -> Scope:
        symbols = _Symbols(self, module)
        return structs.replace(
            module.scope, environment=self._environment, symbols=symbols, names=names
        )

    def instance_scope(
        self, module: ModuleScope, block: Repeated, key: InstanceKey, names: Names
    ) -> Scope:
        """An instance that would not exist at this time keeps its `names`."""
        return self.scope(module, self.instances(block, module).get(key, names))

    def instances(self, block: Repeated, module: ModuleScope) -> Expansion:
        if (module, id(block)) not in self._instances:
            self._instances[module, id(block)] = expand(block, self.scope(module, {}))
        return self._instances[module, id(block)]

    def value(self, module: ModuleScope, subject: str) -> Value:
        if (module, subject) not in self._values:
            self._values[module, subject] = self._evaluate(module, subject)
        return self._values[module, subject]

    def _evaluate(self, module: ModuleScope, subject: str) -> Value:
        real, path = module.symbols[subject], tuple(step.name for step in module.address)
        if subject.startswith("module."):
            return self._called(module, path, *subject.split(".")[1:3])
        node = self._nodes.get(module_prefix(path) + subject)
        match node if node in self._reached else None:
            case LocalNode(local=local):
                return local.expression.evaluate(self.scope(module, {}))
            case OutputNode(output=output):
                value = output.value.evaluate(self.scope(module, {}))
                return marked_as_declared(output, value)
            case VariableNode(variable=variable, argument=argument) if argument and module.parent:
                call, key = self._call(path), module.address[-1].key
                scope = self.instance_scope(module.parent, call.call, key, module.names)
                given = prepare(variable, argument.evaluate(scope), argument.range)
                return marked_as_declared(variable, given)
        return real

    def _called(self, caller: ModuleScope, path: ModulePath, name: str, output: str = "") -> Value:
        node = self._call((*path, name))
        declared = node.tree.children[name].module.outputs
        outputs = [output] if output in declared else list(declared)
        instances = {
            key: Object({each: self.value(module, f"output.{each}") for each in outputs})
            for key, module in caller.called[name].items()
            if outputs or not is_repeated(node.call)
        }
        return block_value(node.call, instances)

    def _call(self, path: ModulePath) -> CallNode:
        node = self._nodes[call_id(path)]
        assert isinstance(node, CallNode)
        return node


class _Symbols(Mapping[str, Value]):
    def __init__(self, moment: _Moment, module: ModuleScope) -> None:
        self._moment, self._module = moment, module

    def __getitem__(self, subject: str) -> Value:
        return self._moment.value(self._module, subject)

    def __iter__(self) -> Iterator[str]:
        return iter(self._module.symbols)

    def __len__(self) -> int:
        return len(self._module.symbols)
