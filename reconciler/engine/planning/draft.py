"""A plan while it is being made.

The steps that plan one object read the draft and return a result. Only the planner stores results.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from reconciler.engine.graph.nodes import Node, ResourceNode
from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Action, Change, OutsideChange, PlanOptions
from reconciler.engine.planning.last_check import LastCheck
from reconciler.engine.planning.provisioner_digests import ProvisionerDigests
from reconciler.engine.planning.refresh import PriorState, Refresh
from reconciler.engine.teardown.recording import TeardownRecorder
from reconciler.engine.walk.expansion import Expansion
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceAddress, Mode, ModuleInstance
from reconciler.language.values import Object, Value, has_unknown
from reconciler.state.model import NO_RECORD, ObjectKey, Record, StoredObject


class PlannedObject(Struct, frozen=True, eq=False):
    """The change of one managed object, and what the state holds for it before the apply."""

    change: Change
    prior: DecodedObject | None
    record: Record | None
    drift: OutsideChange | None = None
    is_plain_no_op: bool = False
    """Its provider found nothing to change, and the plan has nothing else to say about it."""


class PlannedRead(Struct, frozen=True, eq=False):
    """The value of one instance of a data source, and what the state holds for it."""

    value: Value
    change: Change | None
    stored: StoredObject | None
    arguments: Object | None = None
    """Set if the data source was read."""


class Draft:
    def __init__(
        self, walk: Walk, state_index: StateIndex, options: PlanOptions, refresh: Refresh
    ) -> None:
        self.walk = walk
        self.state_index = state_index
        self.options = options
        version, key = state_index.snapshot.version, walk.context.stack.digest_key
        self.last_check = LastCheck(options.seen, version, key)
        self.prior = PriorState(walk, state_index, self.last_check, refresh)
        self.recorder = TeardownRecorder(walk.context.environment)
        self.provisioner_digests = ProvisionerDigests(walk.context)
        self.changes: dict[ObjectKey, Change] = {}
        self.data: list[Change] = []
        self.pending: dict[str, dict[ModuleInstance, list[Change]]] = {}
        """The changes that are not no-ops, by block."""
        self.changed_data: set[str] = set()
        """Data sources that read differently from last time."""
        self.data_arguments: dict[ObjectKey, Object] = {}
        """The arguments of each data source that was read."""
        self.given_data: dict[ObjectKey, Value] = {}
        """Values that stand in for a read."""
        self.ephemeral_values: dict[ObjectKey, Value] = {}
        """The value of each ephemeral resource, so that none is opened twice for one plan."""
        self._declared: dict[tuple[ModuleInstance, Mode, str, str], Expansion] = {}
        self.imports: dict[InstanceAddress, str | Object] = {}

    def declare(self, node: ResourceNode, module: ModuleScope, instances: Expansion) -> None:
        block = node.resource
        self._declared[module.address, block.mode, block.type, block.name] = instances

    def is_declared(self, address: InstanceAddress) -> bool:
        return address.key in self._declared.get(address[:4], ())

    def declared(self) -> Iterator[InstanceAddress]:
        for block, instances in self._declared.items():
            yield from (InstanceAddress(*block, key) for key in instances)

    def store(self, block: str, planned: PlannedObject) -> None:
        prior, key, record = self.prior, planned.change.key, planned.record
        if planned.prior is not None:
            prior.put(key, planned.prior)
        if record == NO_RECORD:
            prior.records.pop(key, None)
        elif record is not None and record != prior.records.get(key):
            prior.records[key] = record
        if planned.drift is not None:
            prior.outside[key] = planned.drift
        self._add(block, planned.change)

    def store_read(self, block: str, key: ObjectKey, read: PlannedRead) -> None:
        old = self.prior.objects.get(key)
        if read.stored is None:
            self.prior.drop(key)
        elif read.stored != old:
            self.prior.put_data(key, read.stored)
            old = self.prior.before(key)
            if old is None or old.attributes != read.stored.attributes:
                self.changed_data.add(block)
        if read.arguments is not None:
            self.data_arguments[key] = read.arguments
        if read.change and read.change.action is Action.READ:
            self._add(block, read.change)
        elif read.change and not has_unknown(read.value):
            self.data.append(read.change)

    def _add(self, block: str, change: Change) -> None:
        self.changes[change.key] = change
        # A rerun changes no value, so nothing that reads the object has to wait for it.
        if change.action is not Action.NO_OP and not (change.request and change.only_provisions):
            self.pending.setdefault(block, {}).setdefault(change.address.module, []).append(change)

    def add_moves(self) -> None:
        """Reports the moves of a refresh-only plan, which plans no block but does store them."""
        for address, source in self.state_index.moved_from.items():
            if decoded := self.prior.decoded.get(key := ObjectKey(address)):
                self.changes[key] = Change(
                    key=key,
                    action=Action.NO_OP,
                    provider=decoded.stored.provider,
                    schema=decoded.schema,
                    before=decoded.value,
                    after=decoded.value,
                    moved_from=source,
                )

    def has_unrecorded_values(self, node: Node) -> bool:
        """Whether all that is unknown in a node comes from calls whose values were never kept.

        Release 0.1.0 kept none. Until the next revision, the state has to stand in for them.
        """
        clock = self.walk.context.clock
        return (
            clock is not None
            and clock.kept.is_unrecorded
            and node.upstream.isdisjoint(self.pending)
            and node.upstream.isdisjoint(self.changed_data)
        )

    def stored_keys(self, block: str) -> Sequence[ObjectKey]:
        found: Iterable[ObjectKey] = (k for k in self.prior.found if k.address.block == block)
        stored = self.state_index.by_block.get(block, ())
        return list(dict.fromkeys([*stored, *found])) if self.prior.found else stored

    def updated_record(
        self,
        node: ResourceNode,
        module: ModuleScope,
        key: ObjectKey,
        prior: DecodedObject,
        old: Record | None,
    ) -> Record | None:
        """Returns an existing object's record, brought in line with its block."""
        if old is None and not node.body.at_destroy and not node.resource.lifecycle.prevent_destroy:
            return None
        old = old or NO_RECORD
        return structs.replace(
            old,
            teardown=self.recorder.of_object(node, module, key, prior.value, old.teardown),
            prevent_destroy=node.resource.lifecycle.prevent_destroy,
            failed_creation=old.failed_creation and prior.stored.tainted,
            revision="",
        )
