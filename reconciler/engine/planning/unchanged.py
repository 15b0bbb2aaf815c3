"""Keeps the instances that needed no change, so that the next plan can pass over them.

An instance is passed over if its block, the values that its arguments read, its object and its
record are all as they were, and a plugin would not be asked about it again. Any other instance is
planned as usual. So is each instance of a block whose plan depends on more than that, such as one
with conditions, triggers, a teardown or an impure function.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter, is_

from msgspec import Struct, field

from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Change
from reconciler.engine.planning.diffing import NoOpAnswer
from reconciler.engine.planning.draft import Draft, PlannedObject
from reconciler.engine.walk.argument_inputs import ArgumentInputs, same_elements
from reconciler.engine.walk.expansion import Expansion, Names
from reconciler.engine.walk.instance import Instance, Step
from reconciler.engine.walk.scopes import ModuleScope, Results
from reconciler.engine.walk.source_paths import Arguments
from reconciler.language.addresses import InstanceKey, Mode
from reconciler.language.values import Value

_UNCHANGED = "unchanged"
_CHANGE, _KEY, _ARGUMENTS = map(attrgetter, ("change", "key", "arguments"))


class _KeptInstance(Struct, frozen=True, eq=False):
    names: Names
    element_keys: Sequence[InstanceKey]
    """The key that it reads of each of its block's collections."""
    prior: DecodedObject
    answer: NoOpAnswer | None
    """None if its provider always plans alike."""
    change: Change
    arguments: Sequence[tuple[int, Arguments]]
    """Its arguments and those of its provisioners, as they are searched for paths."""
    results: Results
    """The results of its steps, for when it has to be planned again."""


class _KeptBlock(Struct, frozen=True, eq=False):
    """A block in one instance of its module."""

    declaration: tuple[object, ...]
    inputs: ArgumentInputs
    values: Sequence[object]
    """What every instance may read. They are compared by identity."""
    collections: Sequence[Value | None]
    instances: dict[InstanceKey, _KeptInstance] = field(default_factory=dict)


class UnchangedInstances:
    def __init__(self, draft: Draft, revision: str) -> None:
        self._draft, self._revision = draft, revision
        self._declarations: dict[ResourceNode, tuple[object, ...]] = {}
        options = draft.options
        # Only the stack of a source is planned again and again.
        self._is_used = draft.walk.context.stack.source_root is not None and not (
            options.is_targeted or options.replace or options.requests
        )

    def pass_over(
        self,
        node: ResourceNode,
        module: ModuleScope,
        expansion: Expansion,
        values: dict[InstanceKey, Value],
    ) -> Expansion:
        """Adds the unchanged instances to the draft and to `values`, and returns the others."""
        if not self._is_used or not (declaration := self._declaration(node)):
            return expansion
        slot = _UNCHANGED, node.subject
        old: _KeptBlock | None = module.earlier(slot)
        new = self._block(node, declaration, module, old)
        module.results[slot] = None, new
        if old is None:
            return expansion
        prior, candidates, kept = self._draft.prior, _with_same_inputs(old, new), new.instances
        decoded, records, reuse_answer = prior.decoded, prior.records, prior.refresh.reuse_answer
        others = {}
        for key, names in expansion.items():
            if (
                (found := candidates.get(key))
                and found.names is names
                and found.prior is decoded.get((change := found.change).key)
                and change.record is (records.get(change.key) if records else None)
                and (found.answer is None or reuse_answer(change.key, found.answer))
            ):
                kept[key], values[key] = found, change.after
            else:
                others[key] = names
                if found := old.instances.get(key):
                    module.offer(found.results)
        changes = list(map(_CHANGE, kept.values()))
        self._draft.changes.update(zip(map(_KEY, changes), changes, strict=True))
        self._draft.walk.source_paths.add_again(chain.from_iterable(map(_ARGUMENTS, kept.values())))
        return others

    def keep(self, instance: Instance, planned: PlannedObject) -> None:
        """To be called once the draft holds the result, and the provisioners are evaluated."""
        if not (self._is_used and planned.is_plain_no_op and planned.prior):
            return
        draft, module, key = self._draft, instance.module, instance.key
        block: _KeptBlock | None = module.results.get(
            (_UNCHANGED, instance.node.subject), (None, None)
        )[1]
        if block is None or planned.change.record is not draft.prior.records.get(key):
            return
        answer = None
        if not draft.walk.configured[planned.change.provider].pure_plans:
            answer = draft.prior.refresh.observed.no_ops.get(key)
            if answer is None:
                return
        results, arguments = {}, []
        for step in Step:
            if entry := module.results.get(slot := instance.slot(step)):
                # The inputs of an evaluation are whole collections, which must not be kept alive.
                results[slot] = entry if step is Step.DIFF else (None, entry[1])
                arguments += [] if step is Step.DIFF else [draft.walk.source_paths.added(entry[1])]
        elements = block.inputs.elements
        keys = [each.key(module.scope_with(instance.names)) for each in elements] or ()
        block.instances[key.address.key] = _KeptInstance(
            instance.names, keys, planned.prior, answer, planned.change, arguments, results
        )

    def _may_keep(self, node: ResourceNode) -> bool:
        lifecycle, plan_time = node.resource.lifecycle, self._draft.walk.plan_time
        return not (
            node.resource.mode is not Mode.MANAGED
            or node.inputs is None
            or node.provider_key
            or node.meta
            or node.ephemerals
            or node.body.at_destroy
            or lifecycle.preconditions
            or lifecycle.postconditions
            or lifecycle.replace_triggered_by
            or (plan_time.reached and plan_time.reaches(node))
        )

    def _declaration(self, node: ResourceNode) -> tuple[object, ...]:
        """What a block has in common in all of its modules. Empty if it is never passed over."""
        if node not in self._declarations and self._may_keep(node):
            provider = self._draft.walk.configured[node.provider.address]
            self._declarations[node] = (
                node.body.edition,
                node.dependencies,
                node.create_before_destroy,
                node.resource.lifecycle.prevent_destroy,
                node.provider.address,
                provider if provider.pure_plans else None,
            )
        return self._declarations.setdefault(node, ())

    def _block(
        self,
        node: ResourceNode,
        declaration: tuple[object, ...],
        module: ModuleScope,
        old: _KeptBlock | None,
    ) -> _KeptBlock:
        walk = self._draft.walk
        is_same = old is not None and old.declaration == declaration
        inputs = old.inputs if old and is_same else ArgumentInputs.of(node.body.decoder)
        values = [
            *map(module.symbols.get, inputs.whole),
            *walk.source_paths.provisioner_inputs(node, module, self._revision),
        ]
        collections = [each.collection(module.scope) for each in inputs.elements]
        return _KeptBlock(declaration, inputs, values, collections)


def _with_same_inputs(old: _KeptBlock, new: _KeptBlock) -> dict[InstanceKey, _KeptInstance]:
    if old.inputs is not new.inputs or len(old.values) != len(new.values):
        return {}
    found = old.instances if all(map(is_, old.values, new.values)) else {}
    for position, was in enumerate(old.collections):
        # Without a collection, the reference failed or went through a marked or unknown value.
        if was is None or was is not new.collections[position]:
            is_same = same_elements(was, new.collections[position])
            found = {key: one for key, one in found.items() if is_same(one.element_keys[position])}
    return found
