"""Plans one instance of a `resource` block."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from reconciler.configuration.model import Trigger, When
from reconciler.engine.comparing import at_path, differs, undoes
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Action, Change, PlannedProvisioner, Reason
from reconciler.engine.planning.diffing import Diff, DiffRequest, compute_diff
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.removals import check_may_destroy, destroy_provisioners
from reconciler.engine.planning.retries import Retry, resuming, retry_of
from reconciler.engine.teardown.recording import listed
from reconciler.engine.walk.expansion import Names, instance_key
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk, located
from reconciler.language.addresses import InstanceAddress, Mode, ProviderConfigAddress
from reconciler.language.diagnostics import error
from reconciler.language.values import Null, Object, Value, has_unknown, unmark_deep
from reconciler.state.model import NO_RECORD, ObjectKey, Teardown


async def plan_instance(
    draft: Draft, node: ResourceNode, module: ModuleScope, key: ObjectKey, names: Names
) -> Value:
    walk, prior, address = draft.walk, draft.prior, key.address
    walk.check_conditions(node, module, address, names)
    config = walk.arguments(node, module, address.key, names)
    provider = walk.configured.chosen(node, module, names)
    importing = (
        draft.imports.get(address) if draft.imports and key not in prior.unrefreshed else None
    )
    if importing is not None:
        await prior.import_object(node, provider, key, importing)

    record = prior.records.get(key)
    triggers = node.resource.lifecycle.replace_triggered_by
    fired = _fired_triggers(draft, node, module, names) if triggers else ()
    triggered = bool(fired) or bool(triggers and record and record.replace_pending)
    # An object whose teardown has run is no use any more, even if its block has come back.
    forced = triggered or address in draft.options.replace or bool(record and record.torn_down)
    request = DiffRequest(
        node, walk.configured[provider], prior.decoded.get(key), config, walk.meta(node), forced
    )
    if retry := record and retry_of(draft, node, key):
        request = structs.replace(request, ignore_taint=True)
    diff = await _diff_ignoring_clock(draft, module, key, request, retry is Retry.SAME_REVISION)
    if key in prior.outside or address in draft.options.suspended:
        diff = await _after_drift(draft, module, key, request, diff)

    decoded, action = prior.decoded.get(key), diff.action
    if decoded is None:
        teardown = draft.recorder.teardown(node.body.at_destroy, node.tree.directory)
    else:
        _note_block(draft, node, provider, key, decoded, action)
        teardown = draft.record(node, key, decoded.value, module)
        if record or triggered:
            _note_replacement(draft, key, action.replaces, triggered)
    if action.replaces:
        check_may_destroy(node, key)
    change = Change(
        key=key,
        action=action,
        provider=provider,
        schema=node.body.schema,
        before=decoded.value if decoded else Null(node.body.schema.block.type),
        after=diff.after,
        reason=Reason.TRIGGERED if triggered and action is not Action.NO_OP else diff.reason,
        replace_paths=diff.replace_paths,
        moved_from=draft.state_index.moved_from.get(address) if decoded else None,
        importing=importing if importing is None or isinstance(importing, str) else "by identity",
        provisioners=_provisioners(draft, node, key, action, teardown) if action.creates else (),
        record=record,
        teardown=teardown,
        triggered_by=fired,
    )
    draft.add(node.id, resuming(draft, node, module, names, change) if retry else change)
    walk.check_conditions(node, module, address, names, diff.after)
    return diff.after


async def plan_change(
    walk: Walk, module: ModuleScope, key: ObjectKey, request: DiffRequest
) -> Diff:
    node, provider = request.node, request.provider
    causes = None
    if provider.pure_plans:
        causes = (
            node.body,
            node.create_before_destroy,
            provider,
            request.prior,
            request.config,
            request.meta,
            request.forced,
            request.keep_unknown,
            request.ignore_taint,
        )
    diff: Diff | None = module.recall(key, causes)
    if diff is None:
        walk.scheduler.check_may_start()
        diff = module.keep(
            key, causes, await walk.scheduler.call(provider.blocking, compute_diff, request)
        )
        walk.secrets.learn(diff.after)
    if diff.warnings:
        walk.diagnostics.extend(located(diff.warnings, key, node.body.decoder))
    return diff


async def _diff_ignoring_clock(
    draft: Draft, module: ModuleScope, key: ObjectKey, request: DiffRequest, is_retry: bool = False
) -> Diff:
    if request.prior and has_unknown(request.config) and draft.is_settled(request.node, is_retry):
        without_clock = await plan_change(
            draft.walk, module, key, structs.replace(request, keep_unknown=True)
        )
        if without_clock.action is Action.NO_OP:
            return without_clock
    return await plan_change(draft.walk, module, key, request)


async def _after_drift(
    draft: Draft, module: ModuleScope, key: ObjectKey, request: DiffRequest, diff: Diff
) -> Diff:
    """Tells drift from other changes outside, and plans around what is not to be healed."""
    prior, options = draft.prior, draft.options
    outside, stored = prior.outside.get(key), prior.unrefreshed.get(key)
    drifted = False
    if outside is not None and diff.action is not Action.NO_OP:
        sides = [unmark_deep(side) for side in (outside.stored, outside.found, diff.in_place)]
        attributes = _drifted_attributes(request, *sides)
        drifted = bool(attributes) or isinstance(outside.found, Null)
        was_protected = draft.state_index.records.get(key, NO_RECORD).prevent_destroy
        protected = was_protected or request.node.resource.lifecycle.prevent_destroy
        prior.outside[key] = structs.replace(
            outside, is_drift=drifted, attributes=attributes, protected=protected
        )
    if stored is None or diff.action is Action.NO_OP:
        return diff
    if key.address not in options.suspended:
        if options.heal_drift or not drifted:
            return diff
        without_drift = await _diff_ignoring_clock(
            draft, module, key, structs.replace(request, prior=stored)
        )
        if without_drift.action is not Action.NO_OP:
            return diff
    # The state keeps the object as it was, so that the drift is found again until it is gone.
    prior.put(key, stored)
    if record := draft.state_index.records.get(key):
        prior.records[key] = record
    value = stored.value
    return Diff(Action.NO_OP, None, stored.raw, value, diff.config, value, (), ())


def _drifted_attributes(
    request: DiffRequest, stored: Value, found: Value, planned: Value
) -> tuple[str, ...]:
    if not (
        isinstance(stored, Object) and isinstance(found, Object) and isinstance(planned, Object)
    ):
        return ()
    attributes = request.node.body.schema.block.attributes
    return tuple(
        name
        for name in sorted(found)
        if not (
            name in attributes
            and attributes[name].computed
            and isinstance(request.config[name], Null)
            and has_unknown(planned[name])
        )
        if undoes(stored[name], found[name], planned[name])
    )


def _note_block(
    draft: Draft,
    node: ResourceNode,
    provider: ProviderConfigAddress,
    key: ObjectKey,
    decoded: DecodedObject,
    action: Action,
) -> None:
    """Stores what will order the object's destruction once its block no longer says."""
    stored, dependencies = decoded.stored, node.dependencies
    if action is not Action.NO_OP and stored.dependencies != dependencies:
        dependencies = tuple(sorted({*stored.dependencies, *dependencies}))
    wanted = dependencies, node.create_before_destroy, provider
    if (stored.dependencies, stored.create_before_destroy, stored.provider) != wanted:
        stored = structs.replace(
            stored, dependencies=wanted[0], create_before_destroy=wanted[1], provider=wanted[2]
        )
        draft.prior.put(key, structs.replace(decoded, stored=stored))


def _note_replacement(draft: Draft, key: ObjectKey, replaces: bool, triggered: bool) -> None:
    """Keeps, until the object is replaced, the two reasons for it that no later plan would see."""
    record = draft.prior.records.get(key, NO_RECORD)
    pending, torn_down = replaces and triggered, replaces and record.torn_down
    if (record.replace_pending, record.torn_down) != (pending, torn_down):
        draft.set_record(key, structs.replace(record, replace_pending=pending, torn_down=torn_down))


def _provisioners(
    draft: Draft, node: ResourceNode, key: ObjectKey, action: Action, teardown: Teardown | None
) -> Sequence[PlannedProvisioner]:
    at_create = listed([step.recorded for step in node.body.at_create], When.CREATE)
    if action is Action.CREATE:
        return at_create
    deposed = action is Action.CREATE_THEN_DELETE
    at_destroy = destroy_provisioners(draft, key, teardown, deposed)
    return [*at_create, *at_destroy] if deposed else [*at_destroy, *at_create]


def _fired_triggers(
    draft: Draft, node: ResourceNode, module: ModuleScope, names: Names
) -> tuple[InstanceAddress, ...]:
    fired: dict[InstanceAddress, None] = {}
    for trigger in node.resource.lifecycle.replace_triggered_by:
        for change in _watched_changes(draft, node, module, names, trigger):
            if (
                change.action is Action.UPDATE and not change.only_provisions
            ) or change.action.replaces:
                sides = [
                    unmark_deep(at_path(side, trigger.path))
                    for side in (change.before, change.after)
                ]
                if not trigger.path or differs(*sides):
                    fired[change.address] = None
                    break  # One of each block is enough, and keeps this linear.
    return tuple(fired)


def _watched_changes(
    draft: Draft, node: ResourceNode, module: ModuleScope, names: Names, trigger: Trigger
) -> Sequence[Change]:
    address = InstanceAddress(module.address, Mode.MANAGED, trigger.type, trigger.name)
    if trigger.key is None:
        return draft.pending.get(address.block, {}).get(module.address, ())
    address = address._replace(key=instance_key(trigger.key, module.scope_with(names)))
    if change := draft.changes.get(ObjectKey(address)):
        return [change]
    if draft.options.targets:
        return ()
    raise error("Invalid replace_triggered_by", f"There is no instance {address}.", trigger.range)
