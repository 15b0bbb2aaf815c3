"""The stored objects, at the addresses that the configuration gives them now, indexed by block."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from msgspec import structs

from reconciler.configuration.model import ModuleTree, Removed
from reconciler.engine.graph.graph import Graph
from reconciler.engine.walk.moves import Moves, absolute
from reconciler.language.addresses import InstanceAddress, Mode, ProviderAddress
from reconciler.language.diagnostics import Diagnostic
from reconciler.state.model import ObjectKey, Record, Snapshot, StoredObject

T = TypeVar("T")
_ADDRESS, _TYPE, _PROVIDER = map(attrgetter, ("address", "address.type", "provider"))


class StateIndex:
    def __init__(self, snapshot: Snapshot, graph: Graph) -> None:
        self.snapshot = snapshot
        self.graph = graph
        self.warnings: list[Diagnostic] = []
        self.moves = Moves(graph)
        addresses = list(map(_ADDRESS, snapshot.state.objects))
        self.destinations = self.moves.destinations(addresses, self.warnings)
        self.moved_from = {new: old for old, new in self.destinations.items()}
        self.objects = self._with_new_dependencies(self._moved(snapshot.state.objects))
        self.records = self._with_current_progress(self._moved(snapshot.records.objects))
        self.by_block: dict[str, list[ObjectKey]] = {}
        for _, group in groupby(self.objects, lambda key: key[0][:4]):
            keys = list(group)
            self.by_block.setdefault(keys[0].address.block, []).extend(keys)
        self._removals = [
            (absolute(tree.path, block.target), tree, block)
            for tree in graph.configuration.root.walk()
            for block in tree.module.removed
        ]

    def origin(self, key: ObjectKey) -> ObjectKey:
        """The key under which the state has an object, before any move."""
        source = self.moved_from.get(key.address) if self.moved_from else None
        return key if source is None else ObjectKey(source, key.deposed)

    def removal(self, address: InstanceAddress) -> tuple[ModuleTree, Removed] | None:
        """Finds an object's `removed` block. Its resource's goes before its module's."""
        found = [each for each in self._removals if each[0].contains(address)]
        if not found or address.mode is Mode.DATA:
            return None
        return max(found, key=lambda each: (each[0].resource is not None, len(each[0].module)))[1:]

    def _moved(self, items: Mapping[ObjectKey, T]) -> Mapping[ObjectKey, T]:
        if not self.destinations:
            return items
        return {
            ObjectKey(self.destinations.get(key.address, key.address), key.deposed): item
            for key, item in items.items()
        }

    def _with_current_progress(
        self, records: Mapping[ObjectKey, Record]
    ) -> Mapping[ObjectKey, Record]:
        """Leaves provisioning outstanding only where it can be resumed."""
        corrected = {}
        for key, record in records.items():
            if record.provisioned is None:
                continue
            stored, node = self.objects.get(key), self.graph.resources.get(key.address.block)
            has_provisioners = node is not None and bool(node.body.at_create)
            if not (stored and stored.tainted) or (record.failed_creation and not has_provisioners):
                corrected[key] = structs.replace(record, provisioned=None, provisioned_from=())
            elif record.failed_creation:
                # Format 1 does not say what failed. A provisioner is likelier, and safer to assume.
                corrected[key] = structs.replace(record, failed_creation=False)
        return {**records, **corrected} if corrected else records

    def _with_new_dependencies(
        self, objects: Mapping[ObjectKey, StoredObject]
    ) -> Mapping[ObjectKey, StoredObject]:
        """An object that is deleted while its dependency is renamed must still go first."""
        names = {old.block: new.block for old, new in self.destinations.items()}
        names = {old: new for old, new in names.items() if old != new}
        if not names:
            return objects
        renamed = dict(objects)
        for key, stored in objects.items():
            if gained := {names[block] for block in stored.dependencies if block in names}:
                dependencies = tuple(sorted(gained.union(stored.dependencies)))
                renamed[key] = structs.replace(stored, dependencies=dependencies)
        return renamed


def stored_types(snapshot: Snapshot) -> Mapping[ProviderAddress, frozenset[str]]:
    """The types of the objects that exist, or may, by provider."""
    objects = snapshot.state.objects
    each = zip(map(_PROVIDER, objects.values()), map(_TYPE, objects), strict=True)
    pairs = {pair for pair, _ in groupby(each)}  # Neighbours are mostly alike, and slow to hash.
    pairs |= {(intent.provider, intent.key.address.type) for intent in snapshot.unsettled}
    types: dict[ProviderAddress, frozenset[str]] = {}
    for config, name in pairs:
        types[config.provider] = types.get(config.provider, frozenset()) | {name}
    return types
