"""Plans one instance of a `resource` block."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from reconciler.configuration.model import ReplaceTrigger, When
from reconciler.engine.comparing import at_path, differs, undoes
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject
from reconciler.engine.plan import Action, Change, OutsideChange, PlannedProvisioner, Reason
from reconciler.engine.planning.diffing import Diff, DiffRequest, NoOpAnswer, no_change, plan_change
from reconciler.engine.planning.draft import Draft, PlannedObject
from reconciler.engine.planning.imports import import_object
from reconciler.engine.planning.proposal import unknown_paths
from reconciler.engine.planning.removals import check_may_destroy, destroy_provisioners
from reconciler.engine.planning.retries import may_resume, open_request, resuming, with_request
from reconciler.engine.teardown.recording import listed
from reconciler.engine.walk.expansion import instance_key
from reconciler.engine.walk.instance import Instance
from reconciler.language.addresses import InstanceAddress, Mode, ProviderConfigAddress
from reconciler.language.diagnostics import error
from reconciler.language.values import Null, Object, Value, has_unknown, unmark_deep
from reconciler.state.model import NO_RECORD, ObjectKey, Record


async def plan_instance(draft: Draft, instance: Instance) -> PlannedObject:
    walk, node, key = draft.walk, instance.node, instance.key
    walk.check_conditions(instance)
    config, provider = walk.arguments(instance), walk.configured.chosen(instance)
    prior, record = draft.prior.decoded.get(key), draft.prior.records.get(key)
    if (import_id := _import_id(draft, key)) is not None:
        prior = await import_object(walk, node, provider, import_id)

    fired, triggered = _triggers(draft, instance, record)
    # An object whose teardown has run is no use any more, even if its block has come back.
    forced = triggered or key.address in draft.options.replace or bool(record and record.torn_down)
    asked = open_request(draft, key) if draft.options.requests else None
    is_replaced = asked is not None and not asked.is_rerun
    resumes = record is not None and may_resume(draft, node, record)
    request = DiffRequest(
        node,
        walk.configured[provider],
        prior,
        config,
        walk.meta(node),
        forced or is_replaced,
        resumes,
    )
    diff = await _diff(draft, instance, request)
    is_plain_no_op = diff.action is Action.NO_OP and not (diff.warnings or has_unknown(config))

    drift, new_record = _drift(draft, key, request, diff), record
    may_stay = diff.action is not Action.NO_OP and not is_replaced
    if may_stay and await _is_left_alone(draft, instance, request, drift):
        # The state keeps the object as it was, so that the drift is found again until it is gone.
        prior, new_record = draft.prior.unrefreshed[key], draft.state_index.records.get(key, record)
        diff = no_change(prior, diff.config)
    if diff.action.replaces:
        check_may_destroy(node, key)
    if prior is not None:
        prior = _with_destroy_order(prior, node, provider, diff.action)
        new_record = draft.updated_record(node, instance.module, key, prior, new_record)
        if record or triggered:
            new_record = _with_pending_replacement(new_record or NO_RECORD, diff.action, triggered)

    change = _change(draft, instance, provider, prior, diff, new_record)
    if triggered:
        reason = diff.reason if diff.action is Action.NO_OP else Reason.TRIGGERED
        change = structs.replace(change, reason=reason, triggered_by=fired)
    if import_id is not None:
        importing = import_id if isinstance(import_id, str) else "by identity"
        change = structs.replace(change, importing=importing)
    if resumes and record:
        change = resuming(draft, instance, change, record)
    if asked:
        change = with_request(draft, node, change, asked)
    walk.check_conditions(instance, diff.after)
    is_plain_no_op = is_plain_no_op and not (change.does_something or resumes)
    return PlannedObject(change, prior, new_record, drift, is_plain_no_op)


def _import_id(draft: Draft, key: ObjectKey) -> str | Object | None:
    """An `import` block does nothing once the state has the object."""
    is_wanted = draft.imports and key not in draft.prior.unrefreshed
    return draft.imports.get(key.address) if is_wanted else None


async def _diff(draft: Draft, instance: Instance, request: DiffRequest) -> Diff:
    if request.prior and has_unknown(request.config) and draft.has_unrecorded_values(request.node):
        unknown = list(unknown_paths(unmark_deep(request.config)))
        diff = await _ask(draft, instance, structs.replace(request, ignored=unknown))
        if diff.action is Action.NO_OP:
            return diff
    return await _ask(draft, instance, request)


async def _ask(draft: Draft, instance: Instance, request: DiffRequest) -> Diff:
    """A minimal refresh reuses the last answer that the object needs no change."""
    if request.provider.pure_plans:
        return await plan_change(draft.walk, instance, request)
    refresh, key = draft.prior.refresh, instance.key
    provider = draft.walk.configured.chosen(instance)
    answer = refresh.no_op_for(key, request, provider)
    if answer is None:
        diff = await plan_change(draft.walk, instance, request)
        if diff.action is Action.NO_OP:
            refresh.observed.no_ops[key] = NoOpAnswer.of(provider, request, diff)
        return diff
    draft.walk.report(answer.diff.warnings, key, instance.node.body.decoder)
    return answer.diff


def _drift(draft: Draft, key: ObjectKey, request: DiffRequest, diff: Diff) -> OutsideChange | None:
    """Returns what changed outside, marked as drift if the configuration would undo it."""
    outside = draft.prior.outside.get(key)
    if outside is None or diff.action is Action.NO_OP:
        return outside
    sides = [unmark_deep(side) for side in (outside.stored, outside.found, diff.in_place)]
    attributes = _drifted_attributes(request, *sides)
    was_protected = draft.state_index.records.get(key, NO_RECORD).prevent_destroy
    return structs.replace(
        outside,
        is_drift=bool(attributes) or isinstance(outside.found, Null),
        attributes=attributes,
        protected=was_protected or request.node.resource.lifecycle.prevent_destroy,
    )


async def _is_left_alone(
    draft: Draft, instance: Instance, request: DiffRequest, drift: OutsideChange | None
) -> bool:
    """Whether the object is suspended, or would change only to undo drift that is not healed."""
    stored = draft.prior.unrefreshed.get(instance.key)
    if stored is None:
        return False
    if instance.key.address in draft.options.suspended:
        return True
    if drift is None or not drift.is_drift:
        return False
    address = instance.key.address
    if draft.options.heals(draft.state_index.moved_from.get(address, address)):
        return False
    diff = await _diff(draft, instance, structs.replace(request, prior=stored))
    return diff.action is Action.NO_OP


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


def _with_destroy_order(
    prior: DecodedObject, node: ResourceNode, provider: ProviderConfigAddress, action: Action
) -> DecodedObject:
    """Adds what will order the object's destruction once its block no longer says."""
    stored, dependencies = prior.stored, node.dependencies
    if action is not Action.NO_OP and stored.dependencies != dependencies:
        dependencies = tuple(sorted({*stored.dependencies, *dependencies}))
    wanted = dependencies, node.create_before_destroy, provider
    if (stored.dependencies, stored.create_before_destroy, stored.provider) == wanted:
        return prior
    stored = structs.replace(
        stored, dependencies=wanted[0], create_before_destroy=wanted[1], provider=wanted[2]
    )
    return structs.replace(prior, stored=stored)


def _with_pending_replacement(record: Record, action: Action, triggered: bool) -> Record:
    """Keeps, until the object is replaced, the two reasons for it that no later plan would see."""
    pending, torn_down = action.replaces and triggered, action.replaces and record.torn_down
    return structs.replace(record, replace_pending=pending, torn_down=torn_down)


def _change(
    draft: Draft,
    instance: Instance,
    provider: ProviderConfigAddress,
    prior: DecodedObject | None,
    diff: Diff,
    new_record: Record | None,
) -> Change:
    node, key, action = instance.node, instance.key, diff.action
    if prior is None:
        teardown = draft.recorder.teardown(node.body.at_destroy, node.tree.directory)
    else:
        teardown = new_record.teardown if new_record else None
    steps: Sequence[PlannedProvisioner] = ()
    if action.creates:
        steps = listed([step.recorded for step in node.body.at_create], When.CREATE)
    if prior and action.replaces:
        deposed = action is Action.CREATE_THEN_DELETE
        at_destroy = destroy_provisioners(draft, key, prior, teardown, deposed)
        steps = [*steps, *at_destroy] if deposed else [*at_destroy, *steps]
    return Change(
        key=key,
        action=action,
        provider=provider,
        schema=node.body.schema,
        before=prior.value if prior else Null(node.body.schema.block.type),
        after=diff.after,
        reason=diff.reason,
        replace_paths=diff.replace_paths,
        moved_from=draft.state_index.moved_from.get(key.address) if prior else None,
        provisioners=steps,
        record=draft.prior.records.get(key),
        teardown=teardown,
    )


def _triggers(
    draft: Draft, instance: Instance, record: Record | None
) -> tuple[tuple[InstanceAddress, ...], bool]:
    """Returns the changes that fire `replace_triggered_by`, and whether a replacement is due."""
    triggers = instance.node.resource.lifecycle.replace_triggered_by
    if not triggers:
        return (), False
    fired: dict[InstanceAddress, None] = {}
    for trigger in triggers:
        for change in _watched_changes(draft, instance, trigger):
            if _fires(change, trigger):
                fired[change.address] = None
                break  # One of each block is enough, and keeps this linear.
    return tuple(fired), bool(fired or (record and record.replace_pending))


def _fires(change: Change, trigger: ReplaceTrigger) -> bool:
    is_update = change.action is Action.UPDATE and not change.only_provisions
    sides = (unmark_deep(at_path(side, trigger.path)) for side in (change.before, change.after))
    return (is_update or change.action.replaces) and (not trigger.path or differs(*sides))


def _watched_changes(draft: Draft, instance: Instance, trigger: ReplaceTrigger) -> Sequence[Change]:
    module = instance.module
    address = InstanceAddress(module.address, Mode.MANAGED, trigger.type, trigger.name)
    if trigger.key is None:
        return draft.pending.get(address.block, {}).get(module.address, ())
    address = address._replace(key=instance_key(trigger.key, module.scope_with(instance.names)))
    if change := draft.changes.get(ObjectKey(address)):
        return [change]
    if draft.options.is_targeted:
        return ()
    raise error("Invalid replace_triggered_by", f"There is no instance {address}.", trigger.range)
