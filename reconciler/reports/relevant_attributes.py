"""`relevant_attributes` of the JSON plan: the attributes of resources that its changes may read.

Tools use it to tell which outside changes matter to a plan. As in OpenTofu, references are followed
as they are written, through locals, modules and other resources' arguments, and none is evaluated.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import ModuleTree, Repeated, Resource
from reconciler.engine.plan import Action, Plan
from reconciler.language.addresses import (
    InstanceAddress,
    InstanceKey,
    ModuleInstance,
    ModuleStep,
    resource_subject,
)
from reconciler.language.body import Expression, Reference
from reconciler.reports.json_values import Json

_Steps = tuple[str | int, ...]


class _Use(NamedTuple):
    """A reference in one instance of a module."""

    module: ModuleInstance
    subject: str
    steps: _Steps


def relevant_attributes(plan: Plan) -> list[Json]:
    tracer = _Tracer(plan)
    waiting: list[_Use] = []
    for change in plan.changes:
        if change.action is not Action.NO_OP:
            module, mode, type_name, name, _ = change.address
            waiting += tracer.arguments(module, resource_subject(mode, type_name, name))
    outputs = plan.configuration.root.module.outputs
    for output in plan.outputs:
        if output.action is not Action.NO_OP and output.name in outputs:
            waiting += _uses((), outputs[output.name].value)
    seen: set[_Use] = set()
    while waiting:
        if (use := waiting.pop()) not in seen:
            seen.add(use)
            waiting += tracer.behind(use)
    found = {(str(each[0]), each[1]) for use in seen if (each := tracer.attribute(use))}
    return [{"resource": name, "attribute": list(path)} for name, path in sorted(found, key=str)]


class _Tracer:
    def __init__(self, plan: Plan) -> None:
        self._schemas = plan.schemas
        self._trees = {tree.path: tree for tree in plan.configuration.root.walk()}
        self._decoder = cache(self._read)

    def attribute(self, use: _Use) -> tuple[InstanceAddress, _Steps] | None:
        """Returns the instance and the path in it that a reference to a resource names."""
        tree = self._tree(use.module)
        if tree is None or (resource := tree.module.resources.get(use.subject)) is None:
            return None
        key, path = _split_key(resource, use.steps[use.subject.count(".") + 1 :])
        return InstanceAddress(use.module, resource.mode, resource.type, resource.name, key), path

    def behind(self, use: _Use) -> Iterable[_Use]:
        """Returns the references that decide the value of this one."""
        tree = self._tree(use.module)
        if tree is None or len(use.steps) < 2:
            return ()
        kind, name, module = use.steps[0], str(use.steps[1]), tree.module
        if found := self.attribute(use):
            return self.arguments(use.module, use.subject, *map(str, found[1][:1]))
        if kind == "local" and name in module.locals:
            return _uses(use.module, module.locals[name].expression)
        if kind == "var" and use.module:
            call = self._trees[tree.path[:-1]].module.calls[tree.path[-1]]
            argument = call.arguments.get(name)
            return _uses(use.module[:-1], argument.expression if argument else None)
        if kind == "module" and name in module.calls:
            key, rest = _split_key(module.calls[name], use.steps[2:])
            called = (*use.module, ModuleStep(name, key))
            outputs = tree.children[name].module.outputs.values()
            named = (each for each in outputs if rest[:1] in ((), (each.name,)))
            return [inner for each in named for inner in _uses(called, each.value)]
        return ()

    def arguments(self, module: ModuleInstance, subject: str, name: str = "") -> Iterator[_Use]:
        """Yields the references of one argument or block type of a resource, or of them all."""
        tree = self._tree(module)
        if tree is None or (resource := tree.module.resources.get(subject)) is None:
            return
        decoder = self._decoder(tree, resource)
        for reference in decoder.references_in(name) if name else decoder.references:
            if reference.steps[0] in ("each", "count"):
                yield from _uses(module, resource.for_each or resource.count)
            else:
                yield _use(module, reference)

    def _tree(self, module: ModuleInstance) -> ModuleTree | None:
        return self._trees.get(tuple([step.name for step in module]))

    def _read(self, tree: ModuleTree, resource: Resource) -> Decoder:
        schema = self._schemas[tree.module.provider_address(resource.provider.name)]
        return Decoder(resource.body, schema.types(resource.mode)[resource.type].block)


def _split_key(block: Repeated, steps: _Steps) -> tuple[InstanceKey, _Steps]:
    has_key = steps and (block.count is not None or block.for_each is not None)
    return (steps[0], steps[1:]) if has_key else (None, steps)


def _uses(module: ModuleInstance, expression: Expression | None) -> list[_Use]:
    return [_use(module, each) for each in expression.references] if expression else []


def _use(module: ModuleInstance, reference: Reference) -> _Use:
    return _Use(module, reference.subject, reference.steps)
