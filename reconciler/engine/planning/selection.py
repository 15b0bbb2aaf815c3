"""What a plan covers: the nodes that it visits, and the objects that it reads and may delete.

Without targets that is everything. Targets bring in what they depend on or, in a destroy, what
depends on them. Exclusions work the other way round: they also leave out what depends on them or,
in a destroy, what they depend on.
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
        self._excludes = options.excludes
        self._excluded_blocks = self._graph.named_by(self._excludes) if self._excludes else set()
        self._spared_blocks = self._needed_by_excluded() if self._excludes else set()
        is_destroy = self._mode is PlanMode.DESTROY
        blocks = [] if is_destroy else self._graph.select(self._targets, self._excludes)
        visited = self._visited_from(blocks) if options.is_targeted else None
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
        if self._excludes:
            # A destroy visits only what its providers are configured from, and needs all of that.
            return self._mode is PlanMode.DESTROY or not self._is_left_out(node, address)
        if not targets or not is_targeted(node, targets) or self._is_target(address):
            return True
        is_awaited = self._mode is PlanMode.NORMAL and address.key == awaited_key(node)
        return is_awaited and any(each._replace(key=None).contains(address) for each in targets)

    def may_delete(self, key: ObjectKey) -> bool:
        """Whether the plan covers a stored object that belongs to no visited block."""
        if self._excludes:
            is_spared = key.address.block in self._spared_blocks
            return self._would_delete(key) and not (is_spared or self._stays(key))
        if not self._targets or self._is_target(key.address):
            return True
        if self._mode is not PlanMode.DESTROY:
            return False
        return not self._upstream(key).isdisjoint(self._targeted_blocks)

    def _upstream(self, key: ObjectKey) -> set[str]:
        node = self._graph.resources.get(key.address.block)
        return {*self._state_index.objects[key].dependencies, *(node.upstream if node else ())}

    def _would_delete(self, key: ObjectKey) -> bool:
        return self._mode is PlanMode.DESTROY or key.address.block not in self._graph.resources

    def _stays(self, key: ObjectKey) -> bool:
        """Whether the object is excluded, or its provider is configured from what is."""
        if self._is_excluded(key.address):
            return True
        if self._mode is PlanMode.DESTROY or key.address.mode is Mode.DATA:
            return False
        return not self._provider(key).upstream.isdisjoint(self._excluded_blocks)

    def _needed_by_excluded(self) -> set[str]:
        """The blocks whose objects may be deleted only after an object that stays."""
        staying = filter(self._stays, filter(self._would_delete, self._state_index.objects))
        return {block for key in staying for block in self._upstream(key)}

    def _is_left_out(self, node: ResourceNode, address: InstanceAddress) -> bool:
        awaited = awaited_key(node)
        return self._is_excluded(address) or (
            awaited is not None and self._is_excluded(address._replace(key=awaited))
        )

    def _is_excluded(self, address: InstanceAddress) -> bool:
        return any(each.contains(address) for each in self._excludes)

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
