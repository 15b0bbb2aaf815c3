"""Reads a data source while planning where that is safe, and otherwise leaves it to the apply."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.engine.comparing import unknown_as_null
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import DecodedObject, encode, mark_schema, with_marks
from reconciler.engine.plan import Action, Change, PlanMode, Reason
from reconciler.engine.planning.draft import Draft, PlannedRead
from reconciler.engine.planning.proposal import with_computed_unknown
from reconciler.engine.walk.instance import Instance
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk, as_warnings
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, checked
from reconciler.language.plain import decode_typed
from reconciler.language.values import (
    Null,
    Object,
    Unknown,
    Value,
    has_unknown,
    identical,
    mark_paths,
    unmark_deep,
)
from reconciler.providers.base import ProviderObject, ResourceSchema
from reconciler.state.model import StoredObject
from reconciler.state.paths import decode_paths


async def plan_read(draft: Draft, instance: Instance) -> PlannedRead:
    walk, node, key = draft.walk, instance.node, instance.key
    address, schema = key.address, node.body.schema
    walk.check_conditions(instance)
    config, provider = walk.arguments(instance), walk.configured.chosen(instance)
    reason = reason_to_defer(draft, node, instance.module, config)
    stored = draft.prior.objects.get(key)
    value = arguments = None
    if reason is None and key in draft.given_data:
        return PlannedRead(draft.given_data[key], None, stored)
    if reason is None:
        decoded = await read(walk, instance, provider, config)
        value, stored, arguments = decoded.value, decoded.stored, config
        if node.resource.check and draft.options.settled_at is None:
            reason = Reason.CHECK_NESTED
    elif stored and (
        draft.options.mode is not PlanMode.NORMAL or draft.has_unrecorded_values(node)
    ):
        value, reason = stored_value(stored, schema), None

    if value is None:
        serving, stored = walk.configured[provider], None
        found = await walk.call(serving, serving.validate, Mode.DATA, address.type, plain(config))
        walk.report(found, key, node.body.decoder)
        value = with_marks(schema.block, with_computed_unknown(schema.block, plain(config)), config)
    deferred = reason is not None and draft.options.mode is PlanMode.NORMAL
    change = Change(
        key=key,
        action=Action.READ if deferred else Action.NO_OP,
        provider=provider,
        schema=schema,
        before=Null(schema.block.type) if deferred else value,
        after=value,
        reason=reason if deferred else None,
        moved_from=draft.state_index.moved_from.get(address) if deferred else None,
    )
    walk.check_conditions(instance, value)
    return PlannedRead(value, change, stored, arguments)


async def read(
    walk: Walk, instance: Instance, served_by: ProviderConfigAddress, config: Object
) -> DecodedObject:
    node, key = instance.node, instance.key
    provider, schema, meta = walk.configured[served_by], node.body.schema, walk.meta(node)
    arguments, type_name = plain(config), key.address.type
    like = StoredObject(provider=served_by, attributes={})

    def validate_and_read() -> Object:
        warnings.extend(checked(provider.validate(Mode.DATA, type_name, arguments)))
        return provider.read_data(type_name, arguments, meta, str(key.address))

    warnings: list[Diagnostic] = []
    walk.scheduler.check_may_start()
    try:
        result = await walk.call_remote(provider, (type_name, "data"), validate_and_read)
    except DiagnosticError as failure:
        if not node.resource.check:
            raise
        # What a check cannot read is a warning, and leaves its assertions undecided.
        walk.report(as_warnings(failure), key, node.body.decoder)
        empty = unknown_as_null(arguments)
        assert isinstance(empty, Object)
        decoded = encode(like, schema, ProviderObject(empty), config)
        return DecodedObject(decoded.stored, schema, decoded.raw, Unknown(schema.block.type))
    walk.report(warnings, key, node.body.decoder)
    decoded = encode(
        like, schema, ProviderObject(plain(result)), with_marks(schema.block, result, config)
    )
    walk.secrets.learn(decoded.value)
    # A read is never skipped, but an unchanged result stays one object, so its users stay cached.
    return instance.module.cached(key, None, lambda _: decoded, _same_result)


def _same_result(old: DecodedObject, new: DecodedObject) -> bool:
    return identical(old.value, new.value) and old.stored == new.stored


def stored_value(stored: StoredObject, schema: ResourceSchema) -> Value | None:
    """Returns what a data source last read, or None if its schema has changed since."""
    try:
        value = unmark_deep(decode_typed(stored.attributes, schema.block.type))
    except ConversionError:
        return None
    return mark_schema(schema.block, mark_paths(value, decode_paths(stored.sensitive_attributes)))


def reason_to_defer(
    draft: Draft, node: ResourceNode, module: ModuleScope, config: Object
) -> Reason | None:
    if has_unknown(config):
        return Reason.CONFIG_UNKNOWN
    if not draft.pending:
        return None
    blocks: Iterable[str] = node.upstream
    if not node.has_conditions:
        blocks = [
            block
            for need in node.waits_for
            for block in ([need.id] if isinstance(need, ResourceNode) else need.upstream)
        ]
    for block in blocks:
        other = draft.walk.graph.resources[block]
        changing = draft.pending.get(block, {}) if other.resource.mode is Mode.MANAGED else {}
        # Changes in other instances of this module, and of deposed objects, do not defer a read.
        near = [changing.get(module.address, ())] if other.tree is node.tree else changing.values()
        if any(not change.key.deposed for changes in near for change in changes):
            return Reason.DEPENDENCY_PENDING
    return None
