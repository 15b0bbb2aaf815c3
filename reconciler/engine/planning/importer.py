"""Plans the `import` command: one existing object enters the state, and none is changed.

It walks a graph without the resources' arguments, since people import into blocks that they have
not filled in yet.
"""

from __future__ import annotations

from contextlib import suppress

from reconciler.engine.graph.nodes import OutputNode, ResourceNode
from reconciler.engine.plan import Action, Cause, Change, PlanOptions
from reconciler.engine.planning.draft import PlannedObject
from reconciler.engine.planning.imports import import_object
from reconciler.engine.planning.planner import Planner
from reconciler.engine.planning.refresh import Refresh
from reconciler.engine.walk.context import Context
from reconciler.engine.walk.expansion import NO_NAMES, Names, UnknownExpansionError
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import locating_errors
from reconciler.language.addresses import InstanceAddress, Mode
from reconciler.language.diagnostics import error, suggest
from reconciler.state.model import ObjectKey


class TargetVisitor(Planner):
    """Evaluates only what its targets need, from the stored objects, and plans no block."""

    def __init__(
        self, context: Context, state_index: StateIndex, options: PlanOptions, refresh: Refresh
    ) -> None:
        super().__init__(context, state_index, options, refresh)
        # An output may name instances that are still to be imported.
        self._selection.roots = [n for n in self._selection.roots if not isinstance(n, OutputNode)]


class Importer(TargetVisitor):
    def __init__(
        self, context: Context, state_index: StateIndex, options: PlanOptions, refresh: Refresh
    ) -> None:
        super().__init__(context, state_index, options, refresh)
        (target,) = options.targets
        assert target.resource and target.resource[0] is Mode.MANAGED
        self._address = address = InstanceAddress(target.module, *target.resource, target.key)
        if address.block not in self.graph.resources:
            near = suggest(address.block, self.graph.resources)
            detail = f"Add a resource block for {address.block} first. It may be empty.{near}"
            raise error("Import target does not exist", detail)
        if ObjectKey(address) in state_index.objects:
            detail = (
                f"To import another object as {address}, first remove the present one from the "
                "state with `reconciler state rm`."
            )
            raise error(f"The state already has {address}", detail)

    async def _resource(self, node: ResourceNode) -> None:
        await super()._resource(node)
        if node.id != self._address.block:
            return
        instance, import_id = self._target(node), self._options.import_id
        provider = self.configured.chosen(instance)
        with locating_errors(instance.key, node.resource.range):
            imported = await import_object(self, node, provider, import_id)
        change = Change(
            key=instance.key,
            action=Action.NO_OP,
            provider=provider,
            schema=node.body.schema,
            before=imported.value,
            after=imported.value,
            importing=import_id,
            cause=Cause.OPERATOR,
        )
        self.draft.store(node.id, PlannedObject(change, imported, None))

    def _target(self, node: ResourceNode) -> Instance:
        """Refuses an instance that the block does not have, which the next plan would destroy."""
        address = self._address
        if module := self.module_at(address.module):
            names: Names | None = NO_NAMES
            with suppress(UnknownExpansionError):
                names = self.expansion(node, node.resource, module).get(address.key)
            if names is not None:
                return Instance.of(node, module, address.key, names)
        detail = f"The configuration has no instance {address} to import into."
        raise error("Import target does not exist", detail, node.resource.range)
