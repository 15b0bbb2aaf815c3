"""Makes a plan: walks the graph, refreshes each provider's objects, then plans each block."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence

from reconciler.engine.graph.nodes import ImportNode, Node, ProviderNode, ResourceNode
from reconciler.engine.graph.siblings import check_own_references
from reconciler.engine.named_paths import SourcePaths
from reconciler.engine.plan import CheckStatus, PlanMode, PlanOptions
from reconciler.engine.planning.data_sources import plan_read
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.ephemeral import plan_ephemeral
from reconciler.engine.planning.imports import imports
from reconciler.engine.planning.managed import plan_instance
from reconciler.engine.planning.minimal_refresh import confirm
from reconciler.engine.planning.recovery import UnsettledError
from reconciler.engine.planning.refresh import Refresh
from reconciler.engine.planning.removals import plan_removal
from reconciler.engine.planning.selection import Selection
from reconciler.engine.planning.unchanged import UnchangedInstances
from reconciler.engine.planning.validation import check_block
from reconciler.engine.scheduler import Work
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.evaluation import Evaluation
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import located
from reconciler.language.addresses import InstanceAddress, InstanceKey, Mode
from reconciler.language.diagnostics import (
    Diagnostic,
    DiagnosticError,
    Severity,
    error,
    has_errors,
    warning,
)
from reconciler.language.values import UNKNOWN, Value
from reconciler.state.model import ObjectKey
from reconciler.system.unavailable_files import unavailable_in

_UNCHECKED = {PlanMode.NORMAL: CheckStatus.PASS, PlanMode.DESTROY: CheckStatus.UNKNOWN}
"""The status of conditions that have no instances or, in a destroy, that nothing needs."""


class StaleDraftError(Exception):
    """An object was not as the draft assumed. Plan again with the same `Refresh`."""


class Planner(Evaluation):
    def __init__(
        self, context: Context, state_index: StateIndex, options: PlanOptions, refresh: Refresh
    ) -> None:
        super().__init__(context)
        self.draft = Draft(self, state_index, options, refresh)
        self.named_paths = SourcePaths()
        """What the arguments named, even if the plan failed."""
        self._options = options
        self._revision = sys.intern(options.revision)
        self._selection = Selection(state_index, options)
        self._unchanged = UnchangedInstances(self.draft, self._revision)
        self._imports_from: dict[InstanceAddress, ImportNode] = {}
        if options.mode is not PlanMode.NORMAL:
            self.condition_severity = Severity.WARNING
        if options.is_background:
            self.scheduler.parallelism.reset()

    def plan(self) -> Draft:
        self.scheduler.walk(self.graph.closure(self._selection.roots), self._visit)
        if not self._failed():
            self.scheduler.walk(dict.fromkeys(self._blocks_to_remove(), ()), self._remove)
        if not self._failed() and self._options.mode is PlanMode.NORMAL:
            self._check_addresses()
        if not self._options.is_targeted and self._options.mode in _UNCHECKED:
            self.conditions.note_unchecked(self.graph.order, _UNCHECKED[self._options.mode])
        self.named_paths = self.source_paths.collect(whole=True)
        self.scheduler.walk({"refresh": ()}, lambda _: confirm(self.draft, self._failed()))
        if self._options.mode in (PlanMode.REFRESH_ONLY, PlanMode.IMPORT):
            self.draft.add_moves()
        if not (self._failed() or self._options.is_check):
            self._check_available()
        self.cache_results(whole=True)
        prior = self.draft.prior
        # A check mostly stores nothing, so the next plan starts from the same objects.
        is_kept = self._options.is_check and prior.outdated and not self.draft.pending
        self.cache.decoded = prior.decoded | prior.outdated if is_kept else prior.decoded
        if prior.is_stale and not self.scheduler.interrupted:
            raise StaleDraftError
        if self._failed():
            self.drop_results()
            self.draft.changes.clear()
            self.draft.pending.clear()
            if unsettled := self.draft.prior.unsettled:
                raise UnsettledError(unsettled, *self.diagnostics)
            raise DiagnosticError(*self.diagnostics)
        if self.scheduler.interrupted:
            raise error("Planning was interrupted", "Nothing was changed.")
        return self.draft

    async def _visit(self, node: Node) -> None:
        if isinstance(node, ResourceNode):
            await self._resource(node)
        elif isinstance(node, ProviderNode):
            await self.configure(node)
            self.draft.prior.refresh.compare_providers(self.configured.configurations)
            await self.draft.prior.load(
                node, self._selection.to_read.get(node, ()), self._options.refresh
            )
            intents = self._selection.to_settle.get(node, ())
            await self.scheduler.each(self.draft.prior.settle(node, each) for each in intents)
        elif isinstance(node, ImportNode):
            self._import(node)
        else:
            self.evaluate(node)

    async def _resource(self, node: ResourceNode) -> None:
        draft, decoded = self.draft, self.draft.prior.decoded
        if self._options.mode is not PlanMode.NORMAL and node.resource.mode is Mode.MANAGED:
            if keys := self._selection.to_read_later.get(node):
                await draft.prior.load(node.provider, keys, self._options.refresh)
            existing = [key for key in draft.stored_keys(node.id) if key in decoded]
            self.publish_stored(node, [(key, decoded[key].value) for key in existing])
            return
        values: dict[ModuleScope, dict[InstanceKey, Value]] = {}
        instances, declared = [], 0
        for module in self.modules[node.tree.path]:
            expansion = self.expansion(node, node.resource, module)
            check_own_references(node, expansion)
            values[module] = dict.fromkeys(expansion, UNKNOWN)
            draft.declare(node, module, expansion)
            declared += len(expansion)
            due = self._unchanged.pass_over(node, module, expansion, values[module])
            instances += [Instance.of(node, module, *each) for each in due.items()]
        check_block(self, node, has_instances=bool(declared))
        if keys := self._selection.to_read_later.get(node):
            chosen = {each.key: self.configured.chosen(each) for each in instances}
            await draft.prior.load(node.provider, keys, self._options.refresh, chosen)
        await self.scheduler.each(self._instance(each, values[each.module]) for each in instances)
        for module, found in values.items():
            self.publish(node, module, found)
        stored, objects = draft.stored_keys(node.id), draft.state_index.objects
        if len(stored) > declared - sum(each.key not in objects for each in instances):
            stale = [key for key in stored if key.deposed or not draft.is_declared(key.address)]
            await self._plan_removals(
                node, [key for key in stale if self._selection.includes(node, key.address)]
            )

    async def _instance(self, instance: Instance, values: dict[InstanceKey, Value]) -> None:
        draft, node, key = self.draft, instance.node, instance.key
        address = key.address
        if self._options.is_targeted and not self._selection.includes(node, address):
            return
        try:
            if address.mode is Mode.MANAGED:
                planned = await plan_instance(draft, instance)
                draft.store(node.id, planned)
                values[address.key] = after = planned.change.after
                self.source_paths.add_provisioners(instance, after, self._revision)
                self._unchanged.keep(instance, planned)
            elif address.mode is Mode.EPHEMERAL:
                values[address.key] = await plan_ephemeral(draft, instance)
            else:
                read = await plan_read(draft, instance)
                draft.store_read(node.id, key, read)
                values[address.key] = read.value
        except DiagnosticError as failure:
            raise DiagnosticError(*located(failure.diagnostics, key, node.body.decoder)) from None

    def _blocks_to_remove(self) -> Iterator[str]:
        """Yields the blocks that are gone or, in a destroy, all blocks."""
        if self._options.mode in (PlanMode.REFRESH_ONLY, PlanMode.IMPORT):
            return
        found = [key.address.block for key in self.draft.prior.found]
        for block in dict.fromkeys([*self.draft.state_index.by_block, *found]):
            if self._options.mode is PlanMode.DESTROY or block not in self.graph.resources:
                yield block

    def _remove(self, block: str) -> Work:
        keys = [
            key
            for key in self.draft.stored_keys(block)
            if key in self.draft.prior.found or self._selection.may_delete(key)
        ]
        return self._plan_removals(self.graph.resources.get(block), keys)

    async def _plan_removals(self, node: ResourceNode | None, keys: Sequence[ObjectKey]) -> None:
        async def remove(key: ObjectKey) -> None:
            if key.address.mode is Mode.DATA:
                self.draft.prior.drop(key)
            elif planned := await plan_removal(self.draft, node, key):
                self.draft.store(key.address.block, planned)

        await self.scheduler.each(map(remove, keys))

    def _import(self, node: ImportNode) -> None:
        if self._options.mode is not PlanMode.NORMAL:
            return
        for module in self.modules[node.tree.path]:
            for address, identifier in imports(node.block, module):
                if address in self._imports_from:
                    detail = f"Two imports have {address} as their target."
                    raise error("Duplicate import", detail, node.block.range)
                self._imports_from[address] = node
                self.draft.imports[address] = identifier

    def _check_addresses(self) -> None:
        """Addresses in `moved`, `import` and `--replace` can be checked only once all are known."""
        draft = self.draft
        draft.state_index.moves.check_vacated(draft.declared())
        for address, node in self._imports_from.items():
            if not draft.is_declared(address) and not self._options.is_targeted:
                detail = f"The configuration has no instance {address} to import into."
                raise error("Import target does not exist", detail, node.block.range)
        for address in self._options.replace:
            if not draft.is_declared(address):
                detail = f"The configuration has no instance {address}, so it is not replaced."
                self.diagnostics.append(warning("Nothing to replace", detail))

    def _check_available(self) -> None:
        """A provider may pass over a file that could not be fetched, and publish the rest."""
        directory = self.context.stack.directory
        for node_id, paths in self.source_paths.read_by_nodes().items():
            node = self.graph.resources.get(node_id)
            is_data = node is not None and node.resource.mode is Mode.DATA
            # A bare word in a resource, such as its name, may match a folder by chance.
            for path in (each for each in paths if is_data or "/" in each or "." in each):
                for file, reason in unavailable_in(directory / path):
                    name = os.path.relpath(file, directory)
                    detail = f"{node_id} names {path}, and {name} is not available ({reason})."
                    where = node.resource.range if node else None
                    self.diagnostics.append(Diagnostic("A file is not available", detail, where))
                    return

    def _failed(self) -> bool:
        return bool(self.draft.prior.unsettled) or has_errors(self.diagnostics)
