"""Reads a data source while planning where that is safe, and otherwise leaves it to the apply."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.engine.comparing import unknown_as_null
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import DecodedObject, encode, mark_schema, with_marks
from reconciler.engine.plan import Action, Change, PlanMode, Reason
from reconciler.engine.planning.diffing import checked
from reconciler.engine.planning.draft import Draft
from reconciler.engine.planning.proposal import with_computed_unknown
from reconciler.engine.walk.expansion import Names
from reconciler.engine.walk.scopes import ModuleScope
from reconciler.engine.walk.walk import Walk, as_warnings, located
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.convert import ConversionError
from reconciler.language.diagnostics import Diagnostic, DiagnosticError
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
from reconciler.state.model import ObjectKey, StoredObject
from reconciler.state.paths import decode_paths


async def plan_read(
    draft: Draft, node: ResourceNode, module: ModuleScope, key: ObjectKey, names: Names
) -> Value:
    walk, address, schema = draft.walk, key.address, node.body.schema
    walk.check_conditions(node, module, address, names)
    config = walk.arguments(node, module, address.key, names)
    provider = walk.configured.chosen(node, module, names)
    reason = _reason_to_defer(draft, node, module, config)
    old = draft.prior.objects.get(key)
    value: Value | None = None
    if reason is None and key in draft.given_data:
        return draft.given_data[key]
    if reason is None:
        draft.data_arguments[key] = config
        decoded = await read(walk, node, provider, module, key, config)
        value = decoded.value
        if old is None or old.attributes != decoded.stored.attributes:
            draft.changed_data.add(node.id)
        if decoded.stored != old:
            draft.prior.objects[key] = decoded.stored
        if node.resource.check and draft.options.settled_at is None:
            reason = Reason.CHECK_NESTED
    elif old and (draft.is_settled(node) or draft.options.mode is not PlanMode.NORMAL):
        value, reason = stored_value(old, schema), None

    if value is None:
        serving, arguments = walk.configured[provider], (Mode.DATA, address.type, plain(config))
        found = await walk.scheduler.call(serving.blocking, serving.validate, *arguments)
        walk.diagnostics.extend(located(checked(found), key, node.body.decoder))
        draft.prior.drop(key)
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
    if deferred:
        draft.add(node.id, change)
    elif not has_unknown(value):
        draft.data.append(change)
    walk.check_conditions(node, module, address, names, value)
    return value


async def read(
    walk: Walk,
    node: ResourceNode,
    served_by: ProviderConfigAddress,
    module: ModuleScope,
    key: ObjectKey,
    config: Object,
) -> DecodedObject:
    provider, schema, meta = walk.configured[served_by], node.body.schema, walk.meta(node)
    arguments, type_name = plain(config), key.address.type
    like = StoredObject(provider=served_by, attributes={})

    def validate_and_read() -> Object:
        warnings.extend(checked(provider.validate(Mode.DATA, type_name, arguments)))
        return provider.read_data(type_name, arguments, meta)

    warnings: list[Diagnostic] = []
    walk.scheduler.check_may_start()
    try:
        result = await walk.scheduler.call(provider.blocking, validate_and_read)
    except DiagnosticError as failure:
        if not node.resource.check:
            raise
        # What a check cannot read is a warning, and leaves its assertions undecided.
        walk.diagnostics.extend(located(as_warnings(failure), key, node.body.decoder))
        empty = unknown_as_null(arguments)
        assert isinstance(empty, Object)
        decoded = encode(like, schema, ProviderObject(empty), config)
        return DecodedObject(decoded.stored, schema, decoded.raw, Unknown(schema.block.type))
    walk.diagnostics.extend(located(warnings, key, node.body.decoder))
    decoded = encode(
        like, schema, ProviderObject(plain(result)), with_marks(schema.block, result, config)
    )
    walk.secrets.learn(decoded.value)
    return module.keep(
        key,
        None,
        decoded,
        lambda old, new: identical(old.value, new.value) and old.stored == new.stored,
    )


def stored_value(stored: StoredObject, schema: ResourceSchema) -> Value | None:
    """What a data source last read, unless its schema has changed since."""
    try:
        value = unmark_deep(decode_typed(stored.attributes, schema.block.type))
    except ConversionError:
        return None
    return mark_schema(schema.block, mark_paths(value, decode_paths(stored.sensitive_attributes)))


def _reason_to_defer(
    draft: Draft, node: ResourceNode, module: ModuleScope, config: Object
) -> Reason | None:
    if has_unknown(config):
        return Reason.CONFIG_UNKNOWN
    if not draft.pending:
        return None
    lifecycle, resources = node.resource.lifecycle, draft.walk.graph.resources
    blocks: Iterable[str] = node.upstream
    if not lifecycle.preconditions and not lifecycle.postconditions:
        blocks = [
            block
            for need in node.waits_for
            for block in ([need.id] if isinstance(need, ResourceNode) else need.upstream)
        ]
    for block in blocks:
        other = resources[block]
        changing = draft.pending.get(block, {}) if other.resource.mode is Mode.MANAGED else {}
        # Another instance of the same module has nothing to do with this one, nor has a deposed
        # object.
        near = [changing.get(module.address, ())] if other.tree is node.tree else changing.values()
        if any(not change.key.deposed for changes in near for change in changes):
            return Reason.DEPENDENCY_PENDING
    return None
