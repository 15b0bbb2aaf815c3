"""Asks a provider what it takes to bring one object in line with its block."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from typing import Self

from msgspec import Struct, structs

from reconciler.engine.comparing import at_path, differs
from reconciler.engine.graph.nodes import ResourceNode
from reconciler.engine.graph.provisioners import plain
from reconciler.engine.objects import DecodedObject, is_write_only, with_marks
from reconciler.engine.plan import Action, Reason
from reconciler.engine.planning.contract import check_plan
from reconciler.engine.planning.proposal import ignore, ignore_all, propose
from reconciler.engine.walk.instance import Instance, Step
from reconciler.engine.walk.walk import Walk
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.diagnostics import (
    AttributePath,
    Diagnostic,
    checked,
    error,
)
from reconciler.language.schema import BlockSchema
from reconciler.language.values import (
    NULL,
    Object,
    Value,
    has_sensitive,
    identical,
    sensitive_paths,
)
from reconciler.providers.base import PlanRequest, PlanResult, Provider, ProviderObject


class DiffRequest(Struct, frozen=True, eq=False):
    node: ResourceNode
    provider: Provider
    prior: DecodedObject | None
    config: Object
    meta: Value
    forced: bool = False
    """Replace the object even if nothing about it changed."""
    ignore_taint: bool = False
    """Plan a tainted object as if it were whole, because its provisioning is resumed."""
    ignored: Sequence[AttributePath] = ()
    """Paths to treat as if they were in `ignore_changes`."""


class Diff(Struct, frozen=True, eq=False):
    action: Action
    reason: Reason | None
    planned: ProviderObject
    after: Value
    """`planned`, with its marks."""
    config: Object
    """The configuration as the provider was given it."""
    in_place: Value
    """What the provider planned for the existing object, even if that is then replaced."""
    replace_paths: Sequence[AttributePath]
    warnings: Sequence[Diagnostic]


def no_change(prior: DecodedObject, config: Object, warnings: Sequence[Diagnostic] = ()) -> Diff:
    return Diff(Action.NO_OP, None, prior.raw, prior.value, config, prior.raw.value, (), warnings)


class NoOpAnswer(Struct, frozen=True, eq=False):
    """A provider's answer that an object needs no change, with all that it was asked."""

    provider: ProviderConfigAddress
    prior: DecodedObject
    config: Object
    others: tuple[object, ...]
    diff: Diff

    @classmethod
    def of(cls, provider: ProviderConfigAddress, request: DiffRequest, diff: Diff) -> Self:
        assert request.prior is not None
        return cls(provider, request.prior, request.config, _other_inputs(request), diff)

    def answers(self, request: DiffRequest) -> bool:
        """The caller knows that the provider and its configuration are the same."""
        old, new = self.prior, request.prior
        return (
            new is not None
            and (old is new or (old.raw is new.raw and old.stored.tainted == new.stored.tainted))
            and old.schema is request.node.body.schema
            and identical(self.config, request.config)
            and self.others == _other_inputs(request)
        )


def _other_inputs(request: DiffRequest) -> tuple[object, ...]:
    ignore_all = request.node.resource.lifecycle.ignore_all
    return request.meta, request.forced, request.ignore_taint, ignore_all, *_ignored_paths(request)


async def plan_change(walk: Walk, instance: Instance, request: DiffRequest) -> Diff:
    """Asks the provider, unless it always plans alike and has had this request before."""
    node = request.node
    # Each edit makes new nodes, so the node stands among the inputs by what is used of it.
    lifecycle = node.resource.lifecycle
    ignored = sys.intern(repr(_ignored_paths(request))) if lifecycle.ignore_changes else None
    used = node.body.schema, node.create_before_destroy, lifecycle.ignore_all, ignored
    inputs = *used, *structs.astuple(request)[1:]
    diff = await instance.module.cached_async(
        instance.slot(Step.DIFF),
        inputs if request.provider.pure_plans else None,
        partial(_ask, walk, request),
    )
    if diff.warnings:
        walk.report(diff.warnings, instance.key, node.body.decoder)
    return diff


async def _ask(walk: Walk, request: DiffRequest) -> Diff:
    walk.scheduler.check_may_start()
    diff = await walk.call(request.provider, _compute_diff, request)
    walk.secrets.learn(diff.after)
    return diff


def _compute_diff(request: DiffRequest) -> Diff:
    node, decoded, config = request.node, request.prior, plain(request.config)
    block = node.body.schema.block
    warnings = checked(request.provider.validate(Mode.MANAGED, node.resource.type, config))
    paths: list[AttributePath] = []
    in_place: Value = config
    if decoded is not None and (request.ignore_taint or not decoded.stored.tainted):
        kept, result = _plan_update(request, decoded.raw, config)
        warnings += checked(result.diagnostics)
        planned = _planned(result)
        before, in_place = decoded.raw.value, planned.value
        paths = [p for p in result.requires_replace if _forces(block, p, before, in_place)]
        if not paths and not request.forced:
            after = with_marks(
                block, in_place, _as_configuration(request, decoded.value, request.config)
            )
            if differs(before, in_place) or _marks_differ(block, decoded.value, after):
                return Diff(Action.UPDATE, None, planned, after, kept, in_place, (), warnings)
            return no_change(decoded, kept, warnings)

    # A new object takes the configuration as written: `ignore_changes` is about existing ones.
    result = _plan(request, None, config, config)
    warnings += checked(result.diagnostics)
    planned = _planned(result)
    after = with_marks(block, planned.value, request.config)
    if decoded is None:
        return Diff(Action.CREATE, None, planned, after, config, in_place, (), warnings)
    action = Action.CREATE_THEN_DELETE if node.create_before_destroy else Action.DELETE_THEN_CREATE
    reason = Reason.REQUESTED if request.forced else Reason.CANNOT_UPDATE
    if decoded.stored.tainted and not request.ignore_taint:
        reason, in_place = Reason.TAINTED, decoded.raw.value
    return Diff(action, reason, planned, after, config, in_place, paths, warnings)


def _plan(
    request: DiffRequest, prior: ProviderObject | None, proposed: Object, config: Object
) -> PlanResult:
    node, provider = request.node, request.provider
    result = provider.plan(PlanRequest(node.resource.type, prior, proposed, config, request.meta))
    checked(result.diagnostics)
    # The older SDK cannot keep to the contract, and our own providers need no check.
    if result.planned and not result.legacy_types and not provider.pure_plans:
        before = prior.value if prior else NULL
        check_plan(node.body.schema.block, before, config, result.planned.value)
    return result


def _plan_update(
    request: DiffRequest, prior: ProviderObject, config: Object
) -> tuple[Object, PlanResult]:
    resource = request.node.resource
    kept = _as_configuration(request, prior.value, config)
    proposed = propose(request.node.body.schema.block, prior.value, kept)
    assert isinstance(proposed, Object)
    result = _plan(request, prior, proposed, kept)
    if result.legacy_types and result.planned:
        # The older SDK may plan a change even to what it was told is unchanged.
        value = _ignoring(prior.value, result.planned.value, _ignored_paths(request))
        value = prior.value if resource.lifecycle.ignore_all else value
        result = structs.replace(result, planned=structs.replace(result.planned, value=value))
    return kept, result


def _ignored_paths(request: DiffRequest) -> list[AttributePath]:
    paths = [path for path, _ in request.node.resource.lifecycle.ignore_changes]
    return [*paths, *request.ignored]


def _as_configuration(request: DiffRequest, prior: Value, config: Object) -> Object:
    """The configuration, with the prior object's values wherever changes are ignored."""
    paths: Sequence[AttributePath] = _ignored_paths(request)
    if request.node.resource.lifecycle.ignore_all:
        paths = [()]
    if not paths:
        return config
    return _ignoring(ignore_all(request.node.body.schema.block, prior), config, paths)


def _forces(block: BlockSchema, path: AttributePath, before: Value, after: Value) -> bool:
    """Providers list attributes that would force a replacement, changed or not."""
    return is_write_only(block, path) or differs(at_path(before, path), at_path(after, path))


def _ignoring(prior: Value, value: Value, paths: Sequence[AttributePath]) -> Object:
    for path in paths:
        value = ignore(prior, value, path)
    assert isinstance(value, Object)
    return value


def _planned(result: PlanResult) -> ProviderObject:
    if result.planned is None:
        detail = (
            "The provider planned no object, although the configuration asks for one. This is a "
            "bug in the provider."
        )
        raise error("Provider produced an invalid plan", detail)
    return result.planned


def _marks_differ(block: BlockSchema, before: Value, after: Value) -> bool:
    """A write-only attribute is stored as null, so its mark hides nothing."""
    if not has_sensitive(before) and not has_sensitive(after):
        return False
    changed = set(sensitive_paths(before)).symmetric_difference(sensitive_paths(after))
    return not all(is_write_only(block, path) for path in changed)
