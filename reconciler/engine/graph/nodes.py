"""The nodes of a configuration's graph: one for each thing that can be referred to or waited for.

A node stands for its declaration in every instance of its module.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, field

from reconciler.configuration.decoding import Decoder
from reconciler.configuration.model import (
    Check,
    Import,
    ModuleCall,
    ModuleTree,
    Output,
    Repeated,
    Resource,
    Variable,
)
from reconciler.engine.graph.provisioners import ProvisionerStep
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.body import Attribute, Expression, Reference
from reconciler.language.diagnostics import Diagnostic
from reconciler.providers.base import ResourceSchema


class Node(Struct, eq=False, kw_only=True):
    id: str
    tree: ModuleTree
    subject: str = ""
    """Its name among the symbols of its module."""
    needs: list[Node] = field(default_factory=list)
    inputs: tuple[str, ...] | None = ()
    """The symbols that decide its value, or None if it also calls an impure function."""
    upstream: frozenset[str] = frozenset()
    """The resources and data sources that it depends on, however indirectly."""
    ephemerals: frozenset[str] = frozenset()
    """The ephemeral resources that have to be open while it is evaluated or used."""

    def __repr__(self) -> str:
        return self.id


class VariableNode(Node, kw_only=True):
    variable: Variable
    argument: Expression | None
    """Evaluated in the calling module, so `inputs` names the symbols of that module."""


class LocalNode(Node, kw_only=True):
    local: Attribute


class OutputNode(Node, kw_only=True):
    output: Output
    wanted: bool = False
    """The calling module names this output."""


class CallNode(Node, kw_only=True):
    """Decides the instances of a module. All that is in the module needs it."""

    call: ModuleCall
    waits_for: list[Node] = field(default_factory=list)


class ModuleNode(Node, kw_only=True):
    """A called module as a whole. It needs all that is in the module."""

    call: ModuleCall
    aliases: set[str] = field(default_factory=set)
    """Subjects that look like an output's, but name an instance's key or nothing at all."""


class ProviderNode(Node, kw_only=True):
    address: ProviderConfigAddress
    decoder: Decoder | None = None
    for_each: Expression | None = None
    is_empty: bool = True
    """No block sets anything for it, so there is nothing to validate."""
    problems: Sequence[Diagnostic] = ()
    """The mistakes in its block. As in OpenTofu, they count only if something uses it."""


class ProviderKey(Struct, frozen=True, eq=False):
    """Picks an instance of a provider block with `for_each`."""

    expression: Expression
    call_depth: int = 0
    """If it is in a module call and not in the resource: how deep the called module is."""


class ResourceBody(Struct, frozen=True, eq=False):
    """A resource block read against its schemas. Kept for as long as the block is unchanged."""

    schema: ResourceSchema
    decoder: Decoder
    at_create: Sequence[ProvisionerStep]
    at_destroy: Sequence[ProvisionerStep]
    edition: object
    """Stays the same object through edits of the file, until the block's schema, arguments or
    `ignore_changes` differ. Cached results depend on it."""


class ResourceNode(Node, kw_only=True):
    resource: Resource
    body: ResourceBody
    provider: ProviderNode
    provider_key: ProviderKey | None = None
    meta: Decoder | None = None
    waits_for: list[Node] = field(default_factory=list)
    """While any of these has a change pending, a data source is not read, nor an ephemeral
    resource opened."""
    attributes_used: set[str | int] = field(default_factory=set)
    """Those of its attributes that the configuration refers to by name."""
    own_references: Sequence[Reference] = ()
    """The references to this same block in its creation-time provisioners and connections."""
    dependencies: tuple[str, ...] = ()
    """`upstream`, as the state records it."""
    create_before_destroy: bool = False
    """Set in its own block, or inherited from a resource that depends on it."""

    @property
    def is_ephemeral(self) -> bool:
        return self.resource.mode is Mode.EPHEMERAL

    @property
    def has_conditions(self) -> bool:
        return bool(self.resource.lifecycle.preconditions or self.resource.lifecycle.postconditions)

    def attribute_path(self, reference: Reference) -> Sequence[str | int]:
        """Returns the steps of a reference to this block that follow the instance's key."""
        has_key = self.resource.count is not None or self.resource.for_each is not None
        return reference.steps[self.subject.count(".") + 1 + has_key :]


class ImportNode(Node, kw_only=True):
    block: Import


class CheckNode(Node, kw_only=True):
    check: Check


def expressions_of(node: Node) -> list[Expression | Decoder]:
    """The expressions that decide a node's value. Conditions and provisioners do not."""
    found: list[Expression | Decoder | None] = []
    match node:
        case ResourceNode(resource=resource):
            keys = [trigger.key for trigger in resource.lifecycle.replace_triggered_by]
            found = [*_repetition(resource), resource.provider_key, node.body.decoder, *keys]
        case LocalNode():
            found = [node.local.expression]
        case VariableNode():
            found = [node.argument]
        case OutputNode():
            found = [node.output.value]
        case CallNode(call=call):
            found = [*_repetition(call), *call.provider_keys.values()]
        case ProviderNode():
            found = [node.for_each, node.decoder]
        case ImportNode(block=block):
            found = [block.for_each, block.id, block.identity, block.key]
    return [each for each in found if each is not None]


def _repetition(block: Repeated) -> list[Expression | None]:
    return [block.count, block.for_each, block.enabled]


def calls_of(node: Node) -> frozenset[str]:
    return frozenset().union(*[each.calls for each in expressions_of(node)])
