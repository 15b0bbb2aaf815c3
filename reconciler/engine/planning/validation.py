"""Finds the mistakes that show without values, by evaluating with unknowns in their place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from reconciler.configuration.model import ModuleCall, Repeated
from reconciler.engine.graph.linking import AMBIENT, is_pure
from reconciler.engine.graph.nodes import ModuleNode, Node, ProviderNode, ResourceNode, VariableNode
from reconciler.engine.graph.provisioners import ProvisionerStep, plain
from reconciler.engine.walk.evaluation import Evaluation
from reconciler.engine.walk.expansion import (
    ANY_INSTANCE,
    SINGLE,
    Expansion,
    UnknownExpansionError,
    expand,
    is_repeated,
)
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.scopes import ModuleScope, interned
from reconciler.engine.walk.walk import Walk, located
from reconciler.language.addresses import InstanceKey
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, suggest
from reconciler.language.scope import Scope
from reconciler.language.types import DYNAMIC, Kind, Type, list_of, map_of, object_of
from reconciler.language.values import (
    UNKNOWN,
    Object,
    Unknown,
    Value,
    mark_ephemeral,
    marks_of,
    with_marks,
)


class _UnknownSymbols(dict[str, Value]):
    def __missing__(self, subject: str) -> Value:
        return UNKNOWN


def check_block(walk: Walk, node: ResourceNode, has_instances: bool) -> None:
    """Checks the parts of a block that a plan does not evaluate."""
    body, lifecycle = node.body, node.resource.lifecycle
    steps = (*body.at_create, *body.at_destroy)
    if has_instances and not steps and not lifecycle.ignore_changes:
        return
    decoders = [decoder for step in steps for decoder in step.decoders]
    decoders += [] if has_instances else [body.decoder]
    pure = all(is_pure(decoder.calls) for decoder in decoders)
    inputs = [body, has_instances, *map(interned, _whole_modules(node))] if pure else None
    walk.root.cached(("checked", node.id), inputs, lambda _: _check(walk, node, has_instances))


def _check(walk: Walk, node: ResourceNode, has_instances: bool) -> None:
    body = node.body
    symbols = _UnknownSymbols({subject: walk.root.symbols[subject] for subject in AMBIENT})
    symbols["path.module"] = node.tree.directory
    symbols.update(_whole_modules(node))
    names = {**ANY_INSTANCE, "self": Unknown(body.schema.block.type)}
    scope = Scope(walk.context.environment, symbols, names, lambda *_: UNKNOWN)
    if not has_instances:
        body.decoder.evaluate(scope)
    _check_steps((*body.at_create, *body.at_destroy), scope)
    for path, where in node.resource.lifecycle.ignore_changes:
        if problem := _missing_step(body.schema.block.type, path):
            raise error("Invalid ignore_changes", problem, where)


def _whole_modules(node: ResourceNode) -> dict[str, Value]:
    """Gives a type to each subject that may name an output which its module lacks."""
    modules = (n for n in node.needs if isinstance(n, ModuleNode) and n.tree is node.tree)
    return {subject: _unknown_module(each) for each in modules for subject in sorted(each.aliases)}


def _unknown_module(node: ModuleNode) -> Value:
    call = node.call
    outputs = object_of(dict.fromkeys(node.tree.children[call.name].module.outputs, DYNAMIC))
    if call.for_each is not None:
        return Unknown(map_of(outputs))
    return Unknown(outputs if call.count is None else list_of(outputs))


def _check_steps(steps: Sequence[ProvisionerStep], scope: Scope) -> None:
    problems: list[Diagnostic] = []
    for step in steps:
        try:
            step.evaluate(scope)
        except DiagnosticError as failure:
            problems += failure.diagnostics
    if problems:
        raise DiagnosticError(*problems)


def _missing_step(type_: Type, path: Sequence[str | int]) -> str:
    for step in path:
        if type_.kind is Kind.SET:
            return (
                "The elements of a set have no keys, so ignore_changes can name only the whole set."
            )
        if type_.kind is Kind.OBJECT:
            if step not in type_.attributes:
                return f'There is no attribute "{step}".{suggest(str(step), type_.attributes)}'
            type_ = type_.attributes[str(step)]
        elif type_.kind in (Kind.LIST, Kind.MAP):
            type_ = type_.element
    return ""


class Validator(Evaluation):
    """Gives every block one instance, about which nothing is known."""

    def validate(self) -> list[Diagnostic]:
        self.scheduler.walk(self.graph.closure(self.graph.order), self._visit)
        return [*self.graph.warnings, *self.diagnostics]

    def expansion(self, node: Node, block: Repeated, module: ModuleScope) -> Expansion:
        if not is_repeated(block):
            return SINGLE
        with suppress(UnknownExpansionError):
            expand(block, module.scope)
        return {None: ANY_INSTANCE}

    def call_value(self, call: ModuleCall, instances: Mapping[InstanceKey, Value]) -> Value:
        return UNKNOWN if is_repeated(call) else instances[None]

    async def _visit(self, node: Node) -> None:
        (module,) = self.modules[node.tree.path]
        if isinstance(node, ResourceNode):
            await self._resource(node, module)
        elif isinstance(node, ProviderNode):
            await self._provider(node, module)
        else:
            self.evaluate(node)
        if isinstance(node, ModuleNode):
            module.symbols.update(dict.fromkeys(node.aliases, _unknown_module(node)))
        if isinstance(node, VariableNode):
            # A module is valid or not whatever it is given: its values may switch blocks off.
            constraint, given = node.variable.constraint, module.symbols[node.subject]
            anything = Unknown(constraint.type if constraint and constraint.type.exact else DYNAMIC)
            module.symbols[node.subject] = with_marks(marks_of(given), anything)

    async def _provider(self, node: ProviderNode, module: ModuleScope) -> None:
        if node.decoder is None or node.is_empty or node not in self.graph.used_providers:
            return
        config = plain(node.decoder.evaluate(module.scope_with(ANY_INSTANCE)))
        provider = self.context.providers.unconfigured(node.address.provider)
        found = await self.call(provider, provider.validate_configuration, config)
        self.diagnostics.extend(located(found, node.id, node.decoder))

    async def _resource(self, node: ResourceNode, module: ModuleScope) -> None:
        resource, block = node.resource, node.body.schema.block
        attributes = Object({name: Unknown(type_) for name, type_ in block.type.attributes.items()})
        # No attribute is marked, since a module may give a sensitive one to its caller.
        value = UNKNOWN if is_repeated(resource) else attributes
        module.symbols[node.subject] = mark_ephemeral(value) if node.is_ephemeral else value
        provider = self.context.providers.unconfigured(node.provider.address.provider)
        # Its value is unknown either way, so a mistake here need not hide those downstream.
        try:
            names = self.expansion(node, resource, module)[None]
            config = plain(self.arguments(Instance.of(node, module, None, names)))
            check_block(self, node, has_instances=True)
            found = await self.call(
                provider, provider.validate, resource.mode, resource.type, config
            )
        except DiagnosticError as failure:
            found = failure.diagnostics
        self.diagnostics.extend(located(found, node.id, node.body.decoder))
