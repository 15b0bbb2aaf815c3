"""Plans what becomes of objects that the configuration no longer asks for."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from reconciler.configuration.model import When
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.objects import DecodedObject, encode
from reconciler.engine.plan import Action, Change, PlanMode, PlannedProvisioner, Reason
from reconciler.engine.planning.draft import Draft, PlannedObject
from reconciler.engine.teardown.recording import listed
from reconciler.engine.walk.walk import locating_errors
from reconciler.language.addresses import InstanceAddress, ProviderConfigAddress
from reconciler.language.diagnostics import error, warning
from reconciler.language.values import Null
from reconciler.providers.base import PlanRequest
from reconciler.state.model import ObjectKey, Teardown
from reconciler.state.private_records import is_record_lost


async def plan_removal(
    draft: Draft, node: ResourceNode | None, key: ObjectKey
) -> PlannedObject | None:
    """`node` is the object's block, if it still has one. An object that is gone needs no change."""
    prior, address = draft.prior, key.address
    decoded, record = prior.decoded.get(key), prior.records.get(key)
    if decoded is None:
        if (old := draft.state_index.records.get(key)) and old.teardown:
            detail = f"{key} is gone already, so its destroy-time provisioners do not run."
            draft.walk.diagnostics.append(warning("Nothing left to tear down", detail))
        return None
    serving = draft.walk.graph.serving(key, decoded.stored.provider)
    provider = draft.walk.configured.of_stored(serving, key, decoded.stored.provider)
    removal = None if node else draft.state_index.removal(address)
    # OpenTofu marks an object in the state if its block had `destroy = false`.
    is_kept = node is None and decoded.stored.unknown_fields.get("skip_destroy") is True
    action = Action.FORGET if (not removal[1].destroy if removal else is_kept) else Action.DELETE
    new_record = record
    if node is not None:
        new_record = draft.updated_record(node, draft.walk.root, key, decoded, record)
        teardown = new_record.teardown if new_record else None
        if not key.deposed:
            check_may_destroy(node, key)
    elif removal is not None:
        teardown = draft.recorder.of_removed_block(*removal)
    else:
        teardown = record.teardown if record else None
        if record and teardown and not record.revision:
            revision = draft.state_index.snapshot.records.revision
            new_record = structs.replace(record, revision=revision)

    provisioners: Sequence[PlannedProvisioner] = ()
    block_gone = node is None and removal is None
    if action is Action.DELETE:
        if block_gone:
            _check_record_is_not_lost(draft, key)
        await _plan_delete(draft, node, provider, key)
        provisioners = destroy_provisioners(
            draft, key, decoded, teardown, bool(key.deposed), block_gone
        )
    change = Change(
        key=key,
        action=action,
        provider=provider,
        schema=decoded.schema,
        before=decoded.value,
        after=Null(decoded.schema.block.type),
        reason=None if key.deposed else _reason(draft, node, address),
        moved_from=draft.state_index.moved_from.get(address),
        provisioners=provisioners,
        record=record,
        teardown=teardown,
        block_gone=block_gone,
    )
    if key in prior.outside and not draft.options.heals(change.moved_from or address):
        # If the delete fails and the block comes back, the drift has to be found again.
        was = prior.unrefreshed[key]
        raw = structs.replace(decoded.raw, value=was.raw.value)
        decoded = encode(was.stored, was.schema, raw, was.value)
    return PlannedObject(change, decoded, new_record)


def check_may_destroy(node: ResourceNode, key: ObjectKey) -> None:
    if node.resource.lifecycle.prevent_destroy:
        detail = (
            f"{key} has lifecycle.prevent_destroy set, but the plan would destroy it. "
            "Undo the change that calls for that, or set prevent_destroy to false."
        )
        raise error("Instance cannot be destroyed", detail, node.resource.range)


def _check_record_is_not_lost(draft: Draft, key: ObjectKey) -> None:
    index = draft.state_index
    stored_as = ObjectKey(index.moved_from.get(key.address, key.address), key.deposed)
    if is_record_lost(index.snapshot.state, index.snapshot.records, stored_as):
        detail = (
            f"{key} has a teardown or prevent_destroy, which was recorded in another private "
            "directory or in one that is lost. Restore that directory, or put the block back and "
            "apply once. To destroy the object without its record, name it in a `removed` block "
            "with `lifecycle { destroy = true }`."
        )
        raise error("The record of a deleted block is missing", detail)


def destroy_provisioners(
    draft: Draft,
    key: ObjectKey,
    prior: DecodedObject,
    teardown: Teardown | None,
    deposed: bool,
    recorded: bool = False,
) -> Sequence[PlannedProvisioner]:
    if teardown is None:
        return ()
    skipped, record = "", draft.prior.records.get(key)
    if record and record.torn_down:
        skipped = "it has run already, in an apply that was interrupted"
    elif draft.walk.context.stack.always_run_destroy_provisioners:
        pass
    elif prior.stored.tainted:
        skipped = "the object is tainted"
    elif deposed:
        skipped = "the object is replaced with create_before_destroy"
    return listed(teardown.provisioners, When.DESTROY, recorded, skipped)


async def _plan_delete(
    draft: Draft, node: ResourceNode | None, address: ProviderConfigAddress, key: ObjectKey
) -> None:
    """Tells the provider of the delete, since it may refuse or warn."""
    walk, decoded = draft.walk, draft.prior.decoded[key]
    provider, nothing = walk.configured[address], Null(decoded.schema.block.type)
    request = PlanRequest(key.address.type, decoded.raw, nothing, nothing, walk.meta(node))
    where = node.resource.range if node else None
    with locating_errors(key, where):
        result = await walk.call(provider, provider.plan, request)
        walk.report(result.diagnostics, key, where)


def _reason(draft: Draft, node: ResourceNode | None, address: InstanceAddress) -> Reason | None:
    if draft.options.mode is PlanMode.DESTROY:
        return None
    if node is None:
        return Reason.NO_MOVE_TARGET if address in draft.state_index.moved_from else Reason.NO_BLOCK
    if draft.walk.module_at(address.module) is None:
        return Reason.NO_MODULE
    resource = node.resource
    if isinstance(address.key, int):
        return Reason.WRONG_REPETITION if resource.count is None else Reason.COUNT_INDEX
    if isinstance(address.key, str):
        return Reason.WRONG_REPETITION if resource.for_each is None else Reason.EACH_KEY
    return Reason.WRONG_REPETITION if resource.enabled is None else Reason.DISABLED
