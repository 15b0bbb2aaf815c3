"""A configuration's graph: what each declaration needs, checked for mistakes and cycles."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from reconciler.configuration.model import Configuration
from reconciler.engine.graph.declaring import Bodies, Declarer, call_id
from reconciler.engine.graph.linking import link
from reconciler.engine.graph.nodes import (
    CallNode,
    ModuleNode,
    Node,
    OutputNode,
    ProviderNode,
    ResourceNode,
)
from reconciler.engine.scheduler import ordered
from reconciler.language.addresses import ProviderConfigAddress, Target
from reconciler.language.diagnostics import DiagnosticError, Range, error
from reconciler.providers.host import ProviderSet
from reconciler.state.model import ObjectKey
from reconciler.system.limits import MAX_DEPENDENCIES


class Graph:
    def __init__(
        self,
        configuration: Configuration,
        providers: ProviderSet,
        cached: Bodies | None = None,
        without_arguments: bool = False,
    ) -> None:
        """`cached` holds the blocks that an earlier graph has read already.

        `without_arguments` takes each `resource` block as empty but for its meta-arguments.
        """
        self.configuration = configuration
        self._served_by = providers.served_by
        self._declarer = declarer = Declarer(
            configuration.root, providers, cached or {}, without_arguments
        )
        self.bodies = declarer.bodies
        self.nodes: Mapping[str, Node] = declarer.nodes
        if declarer.problems:
            raise DiagnosticError(*declarer.problems)
        self.warnings = link(self.nodes)
        self.used_providers = {
            n.provider for n in self.nodes.values() if isinstance(n, ResourceNode)
        }
        """The configurations that a resource or a data source uses."""
        set_up = (n for n in self.nodes.values() if isinstance(n, ProviderNode) and not n.is_empty)
        if problems := [each for n in set_up if n in self.used_providers for each in n.problems]:
            raise DiagnosticError(*problems)
        order, cycle = ordered({node: node.needs for node in self.nodes.values()})
        if cycle:
            names = " -> ".join(node.id for node in [*cycle, cycle[0]])
            detail = f"Each of these depends on the next: {names}. Remove one of those references."
            raise error("Cycle in the configuration", detail, _first_range(cycle))
        self.order = order
        self.resources = {node.id: node for node in order if isinstance(node, ResourceNode)}
        used = {node.address.provider for node in order if isinstance(node, ProviderNode)}
        self.schemas = {address: providers.schema(address) for address in used}
        _trace_upstream(order)
        self.ephemerals = [node for node in self.resources.values() if node.is_ephemeral]
        if self.ephemerals:
            _trace_ephemerals(order)
        for node in self.resources.values():
            node.dependencies = tuple(sorted(node.upstream))
            if node.resource.lifecycle.create_before_destroy:
                for block in (node.id, *node.upstream):
                    self.resources[block].create_before_destroy = True

    def fits(self, configuration: Configuration, providers: ProviderSet) -> bool:
        return (
            configuration is self.configuration
            and providers.served_by == self._served_by
            and all(providers.schema(each) is schema for each, schema in self.schemas.items())
        )

    def serving(self, key: ObjectKey, stored: ProviderConfigAddress) -> ProviderNode:
        """The provider of an existing object: its block's, or else the one that created it."""
        node = self.resources.get(key.address.block)
        provider = node.provider if node else self._declarer.stored_provider(stored)
        if provider is None:
            detail = (
                f"{key} was made with {stored}, which is no longer in the configuration. "
                "Put that provider block back until the object is destroyed."
            )
            raise error("Provider configuration not present", detail)
        return provider

    def awaited_ephemerals(self, node: ResourceNode) -> list[ResourceNode]:
        """The ephemeral resources in the `depends_on` of a block, or of the calls around it.

        One may be a tunnel, without which the block's objects cannot be read or deleted either.
        """
        if not node.ephemerals:
            return []
        call = self.nodes.get(call_id(node.tree.path))
        awaited = [*node.waits_for, *(call.waits_for if isinstance(call, CallNode) else ())]
        return [each for each in self.ephemerals if each in awaited]

    def closure(self, roots: Iterable[Node]) -> dict[Node, Sequence[Node]]:
        """The roots and all that they need, in a form that the scheduler walks."""
        found: dict[Node, Sequence[Node]] = {}
        unvisited = list(roots)
        unvisited.reverse()
        while unvisited:
            node = unvisited.pop()
            if node not in found:
                found[node] = node.needs
                unvisited += node.needs
        return found

    def select(self, targets: Sequence[Target], excludes: Sequence[Target] = ()) -> list[Node]:
        """The nodes that a run starts from. A provider is configured only if something needs it."""
        if not (targets or excludes):
            return [n for n in self.order if not isinstance(n, ProviderNode | ModuleNode)]
        if targets:
            chosen: list[Node] = [n for n in self.resources.values() if is_targeted(n, targets)]
            included = {node.id for node in self.closure(chosen)}
        else:
            named, whole = (
                self.named_by(excludes),
                self.named_by(list(filter(_has_no_key, excludes))),
            )
            chosen = [
                node
                for node in self.resources.values()
                if node.id not in whole and node.upstream.isdisjoint(named)
            ]
            included = {node.id for node in chosen} - named
        return chosen + [
            node
            for node in self.order
            if isinstance(node, OutputNode) and not node.tree.path
            if node.upstream and node.upstream <= included
        ]

    def named_by(self, targets: Sequence[Target]) -> set[str]:
        """The blocks of which any instance may be among the targets."""
        return {node.id for node in self.resources.values() if is_targeted(node, targets)}


def _has_no_key(target: Target) -> bool:
    return target.key is None and all(step.key is None for step in target.module)


def is_targeted(node: ResourceNode, targets: Sequence[Target]) -> bool:
    """Whether any instance of the node may be among the targets."""
    resource, path = node.resource, node.tree.path
    for target in targets:
        names = tuple(step.name for step in target.module)
        if target.resource is None and path[: len(names)] == names:
            return True
        if path == names and target.resource == (resource.mode, resource.type, resource.name):
            return True
    return False


def _trace_upstream(order: Sequence[Node]) -> None:
    through: dict[Node, frozenset[str]] = {}
    pairs = 0
    for node in order:
        reached = [found for need in node.needs if (found := through[need])]
        node.upstream = reached[0] if len(reached) == 1 else frozenset().union(*reached)
        own = isinstance(node, ResourceNode)
        through[node] = node.upstream | {node.id} if own else node.upstream
        pairs += len(node.upstream) if own or len(reached) > 1 else 0
        if pairs > MAX_DEPENDENCIES:
            detail = (
                "The state lists every block that an object depends on, however indirectly, and "
                f"those lists may have {MAX_DEPENDENCIES:,} entries in all. Split the stack."
            )
            raise error("Too many dependencies", detail, _first_range([node]))


def _trace_ephemerals(order: Sequence[Node]) -> None:
    """A resource or a data source stores its value, so its users need nothing to be open."""
    for node in order:
        for need in node.needs:
            if not isinstance(need, ResourceNode):
                node.ephemerals |= need.ephemerals
            elif need.is_ephemeral:
                node.ephemerals |= {need.id, *need.ephemerals}


def _first_range(nodes: Sequence[Node]) -> Range | None:
    for node in nodes:
        for name in ("resource", "local", "output", "variable", "call"):
            if (declaration := getattr(node, name, None)) is not None:
                where: Range = declaration.range
                return where
    return None
