"""Finds the mistakes that show without values, by evaluating with unknowns in their place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from reconciler.configuration.model import ModuleCall, Repeated
from reconciler.engine.graph.linking import AMBIENT, is_pure
from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode, VariableNode
from reconciler.engine.graph.provisioners import ProvisionerStep, plain
from reconciler.engine.objects import mark_schema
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
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk, located
from reconciler.language.addresses import InstanceKey
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, suggest
from reconciler.language.scope import Scope
from reconciler.language.types import DYNAMIC, Kind, Type
from reconciler.language.values import UNKNOWN, Object, Unknown, Value, marks_of, with_marks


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
    inputs = [body, has_instances] if pure else None
    walk.root.cached(("checked", node.id), inputs, lambda _: _check(walk, node, has_instances))


def _check(walk: Walk, node: ResourceNode, has_instances: bool) -> None:
    body = node.body
    symbols = _UnknownSymbols({subject: walk.root.symbols[subject] for subject in AMBIENT})
    symbols["path.module"] = node.tree.directory
    names = {**ANY_INSTANCE, "self": Unknown(body.schema.block.type)}
    scope = Scope(walk.context.environment, symbols, names, lambda *_: UNKNOWN)
    if not has_instances:
        body.decoder.evaluate(scope)
    _check_steps((*body.at_create, *body.at_destroy), scope)
    for path, where in node.resource.lifecycle.ignore_changes:
        if problem := _missing_step(body.schema.block.type, path):
            raise error("Invalid ignore_changes", problem, where)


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
            return "The elements of a set have no keys. Ignore the whole set."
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
            if node.decoder is not None:
                node.decoder.evaluate(module.scope_with(ANY_INSTANCE))
        else:
            self.evaluate(node)
        if isinstance(node, VariableNode):
            # A module is valid or not whatever it is given: its values may switch blocks off.
            constraint, given = node.variable.constraint, module.symbols[node.subject]
            anything = Unknown(constraint.type if constraint and constraint.type.exact else DYNAMIC)
            module.symbols[node.subject] = with_marks(marks_of(given), anything)

    async def _resource(self, node: ResourceNode, module: ModuleScope) -> None:
        resource, block = node.resource, node.body.schema.block
        attributes = Object({name: Unknown(type_) for name, type_ in block.type.attributes.items()})
        module.symbols[node.subject] = (
            UNKNOWN if is_repeated(resource) else mark_schema(block, attributes)
        )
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
