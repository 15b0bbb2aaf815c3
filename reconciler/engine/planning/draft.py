"""A plan while it is being made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import structs

from reconciler.configuration.model import Removed
from reconciler.engine.graph.linking import AMBIENT
from reconciler.engine.graph.nodes import Node, ResourceNode
from reconciler.engine.graph.provisioners import ProvisionerStep
from reconciler.engine.plan import Action, Change, PlanOptions
from reconciler.engine.planning.provisioner_digests import ProvisionerDigests
from reconciler.engine.planning.refresh import PriorState
from reconciler.engine.teardown.recording import TeardownRecorder, named_paths
from reconciler.engine.walk.expansion import names_of
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.state_index import StateIndex
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import InstanceAddress, ModuleInstance
from reconciler.language.scope import Scope
from reconciler.language.values import Object, Value
from reconciler.state.model import NO_RECORD, ObjectKey, Record, Teardown


class Draft:
    def __init__(self, walk: Walk, state_index: StateIndex, options: PlanOptions) -> None:
        self.walk = walk
        self.state_index = state_index
        self.options = options
        self.prior = PriorState(walk, state_index)
        self.recorder = TeardownRecorder(walk.context.environment)
        self.provisioner_digests = ProvisionerDigests(walk.context)
        self.changes: dict[ObjectKey, Change] = {}
        self.data: list[Change] = []
        self.pending: dict[str, dict[ModuleInstance, list[Change]]] = {}
        """The changes that are not no-ops, by block."""
        self.changed_data: set[str] = set()
        """Data sources that read differently from last time."""
        self.data_arguments: dict[ObjectKey, Object] = {}
        """Of each data source that was read."""
        self.given_data: dict[ObjectKey, Value] = {}
        """Values that stand in for a read."""
        self.declared: set[InstanceAddress] = set()
        self.imports: dict[InstanceAddress, str | Object] = {}
        self.removed_steps: dict[Removed, Sequence[ProvisionerStep]] = {}

    def add(self, block: str, change: Change) -> None:
        self.changes[change.key] = change
        if change.action is not Action.NO_OP:
            self.pending.setdefault(block, {}).setdefault(change.address.module, []).append(change)

    def add_moves(self) -> None:
        """For a plan that looks at no block, and still stores objects at their new addresses."""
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

    def is_settled(self, node: Node, is_retry: bool = False) -> bool:
        """Nothing that it depends on changes, so whatever is unknown in it comes from the clock."""
        return (
            (is_retry or self.options.settled_at is not None)
            and node.upstream.isdisjoint(self.pending)
            and node.upstream.isdisjoint(self.changed_data)
        )

    def stored_keys(self, block: str) -> Sequence[ObjectKey]:
        found: Iterable[ObjectKey] = (k for k in self.prior.found if k.address.block == block)
        stored = self.state_index.by_block.get(block, ())
        return list(dict.fromkeys([*stored, *found])) if self.prior.found else stored

    def record(
        self, node: ResourceNode, key: ObjectKey, value: Value, module: ModuleScope
    ) -> Teardown | None:
        """Brings an existing object's record in line with its block, and gives its teardown."""
        old = self.prior.records.get(key)
        if old is None and not node.body.at_destroy and not node.resource.lifecycle.prevent_destroy:
            return None
        old = old or NO_RECORD
        new = structs.replace(
            old,
            teardown=teardown_of(self.recorder, node, key, value, module, old.teardown),
            prevent_destroy=node.resource.lifecycle.prevent_destroy,
            failed_creation=old.failed_creation and self.prior.objects[key].tainted,
            revision="",
        )
        self.set_record(key, new)
        return new.teardown

    def set_record(self, key: ObjectKey, record: Record) -> None:
        if record == NO_RECORD:
            self.prior.records.pop(key, None)
        elif record != self.prior.records.get(key):
            self.prior.records[key] = record


def teardown_of(
    recorder: TeardownRecorder,
    node: ResourceNode,
    key: ObjectKey,
    value: Value,
    module: ModuleScope,
    earlier: Teardown | None = None,
) -> Teardown | None:
    steps, directory = node.body.at_destroy, node.tree.directory
    if not steps:
        return None
    memo_key, causes = ("named paths", key), [node.body, value, directory]
    paths = module.recall(memo_key, causes)
    if paths is None:
        scope = destroy_scope(module, directory, key, value)
        paths = module.keep(
            memo_key, causes, named_paths(steps, scope, scope.environment.directory)
        )
    return recorder.teardown(steps, directory, paths, earlier)


def destroy_scope(
    module: ModuleScope, module_directory: str, key: ObjectKey, value: Value
) -> Scope:
    """All that a destroy-time provisioner may use. Any frame will do, as its own may be gone."""
    symbols = {subject: module.symbols[subject] for subject in AMBIENT}
    symbols["path.module"] = module_directory
    return structs.replace(
        module.scope, symbols=symbols, names={**names_of(key.address.key), "self": value}
    )
