"""What a plan covers: the nodes that it visits, and the objects that it reads and may delete.

Without targets that is everything. Targets bring in what they depend on or, in a destroy, what
depends on them.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from reconciler.engine.graph.graph import is_targeted
from reconciler.engine.graph.nodes import Node, ProviderNode, ResourceNode
from reconciler.engine.graph.siblings import awaited_key
from reconciler.engine.plan import PlanMode, PlanOptions
from reconciler.engine.walk.state_index import StateIndex
from reconciler.language.addresses import InstanceAddress, Mode
from reconciler.state.model import Intent, ObjectKey


class Selection:
    def __init__(self, state_index: StateIndex, options: PlanOptions) -> None:
        self.to_read: dict[ProviderNode, list[ObjectKey]] = {}
        """The objects to read as soon as their provider is configured."""
        self.to_read_later: dict[ResourceNode, Sequence[ObjectKey]] = {}
        """The objects to read when their block is visited, because it chooses an instance of its
        provider for each, or waits for an ephemeral resource."""
        self.to_settle: dict[ProviderNode, list[Intent]] = {}
        self._state_index, self._graph = state_index, state_index.graph
        self._mode, self._targets = options.mode, options.targets
        self._targeted_blocks = {
            block
            for block, keys in (state_index.by_block.items() if self._targets else ())
            if any(self._is_target(key.address) for key in keys)
        }
        blocks = [] if self._mode is PlanMode.DESTROY else self._graph.select(self._targets)
        visited = self._visited_from(blocks) if self._targets else None
        for block, keys in state_index.by_block.items():
            if keys[0].address.mode is Mode.MANAGED:
                self._add_objects(self._graph.resources.get(block), keys, visited)
        for intent in state_index.snapshot.unsettled:
            provider = self._graph.serving(intent.key, intent.provider)
            self.to_settle.setdefault(provider, []).append(intent)
        self.roots: list[Node] = [*self.to_read, *self.to_settle, *blocks, *self.to_read_later]

    def includes(self, node: ResourceNode, address: InstanceAddress) -> bool:
        """Targets narrow the blocks that they name. What those depend on is included whole."""
        targets = self._targets
        if not targets or not is_targeted(node, targets) or self._is_target(address):
            return True
        is_awaited = self._mode is PlanMode.NORMAL and address.key == awaited_key(node)
        return is_awaited and any(each._replace(key=None).contains(address) for each in targets)

    def may_delete(self, key: ObjectKey) -> bool:
        """Whether the plan covers a stored object that belongs to no visited block."""
        if not self._targets or self._is_target(key.address):
            return True
        if self._mode is not PlanMode.DESTROY:
            return False
        node = self._graph.resources.get(key.address.block)
        upstream = {*self._state_index.objects[key].dependencies, *(node.upstream if node else ())}
        return not upstream.isdisjoint(self._targeted_blocks)

    def _is_target(self, address: InstanceAddress) -> bool:
        return any(target.contains(address) for target in self._targets)

    def _visited_from(self, blocks: Sequence[Node]) -> Container[Node]:
        """The providers of the objects that go may need more objects, to be configured from."""
        managed = (key for key in self._state_index.objects if key.address.mode is Mode.MANAGED)
        return self._graph.closure(
            [*blocks, *map(self._provider, filter(self.may_delete, managed))]
        )

    def _add_objects(
        self, node: ResourceNode | None, keys: list[ObjectKey], visited: Container[Node] | None
    ) -> None:
        is_visited = node is not None and (visited is None or node in visited)
        if visited is not None:
            keys = [
                key
                for key in keys
                if (
                    self.includes(node, key.address)
                    if node and is_visited
                    else self.may_delete(key)
                )
            ]
        if node is None:
            for key in keys:
                self.to_read.setdefault(self._provider(key), []).append(key)
        elif keys and is_visited and self._is_read_later(node):
            self.to_read_later[node] = keys
        elif keys:
            self.to_read.setdefault(node.provider, []).extend(keys)

    def _is_read_later(self, node: ResourceNode) -> bool:
        chooses_provider = node.provider_key is not None and self._mode is PlanMode.NORMAL
        if not chooses_provider and not self._graph.awaited_ephemerals(node):
            return False
        unsettled = self._state_index.snapshot.unsettled
        return all(intent.key.address.block != node.id for intent in unsettled)

    def _provider(self, key: ObjectKey) -> ProviderNode:
        return self._graph.serving(key, self._state_index.objects[key].provider)
