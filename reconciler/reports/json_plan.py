"""Terraform's JSON plan, which policy and cost tools read. It holds secrets in the clear."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC
from typing import Any

from msgspec import structs

from reconciler.engine.plan import (
    Action,
    Change,
    CheckResult,
    CheckStatus,
    OutputChange,
    OutsideChange,
    Plan,
    PlanMode,
)
from reconciler.language.address_parsing import parse_instance
from reconciler.language.addresses import Mode, ProviderConfigAddress, module_text
from reconciler.language.plain import to_plain
from reconciler.language.values import Null, Sensitive, Unknown, Value, has_unknown
from reconciler.reports.json_configuration import configuration_json
from reconciler.reports.json_state import state_json
from reconciler.reports.json_values import (
    TERRAFORM_VERSION,
    Json,
    address_json,
    filled,
    known_part,
    object_json,
    output_json,
    values_json,
    where_is,
)
from reconciler.reports.relevant_attributes import relevant_attributes
from reconciler.reports.summary import has_changes
from reconciler.state.model import ObjectKey

FORMAT_VERSION = "1.2"


def plan_json(plan: Plan) -> Json:
    """Returns the plan as data for `language.plain.dumps`, which keeps numbers exact."""
    changes = sorted(
        (c for c in plan.changes if c.address.mode is Mode.MANAGED or c.action is Action.READ),
        key=lambda change: (change.address.order, change.key.deposed),
    )
    drift = {change.key: _drift(change) for change in plan.outside_changes}
    for change in changes:
        if change.moved_from and change.key in drift:
            drift[change.key]["previous_address"] = str(change.moved_from)
    if plan.options.mode is PlanMode.REFRESH_ONLY:
        # Its only changes are moves, which Terraform counts as drift.
        drift, changes = {change.key: _resource_change(change) for change in changes} | drift, []
    deferred = {change.key for change in changes if change.action is Action.READ}
    known = {key: stored for key, stored in plan.prior.objects.items() if key not in deferred}
    prior = state_json(structs.replace(plan.prior, objects=known), [*plan.data, *plan.changes])
    return {
        "format_version": FORMAT_VERSION,
        "terraform_version": TERRAFORM_VERSION,
        **filled(
            variables={name: {"value": to_plain(v)} for name, v in sorted(plan.variables.items())},
            planned_values=_planned_values(changes, plan.outputs),
            resource_drift=[
                drift[key] for key in sorted(drift, key=lambda k: (k.address.order, k.deposed))
            ],
            resource_changes=[_resource_change(change) for change in changes],
            output_changes={output.name: _output_change(output) for output in plan.outputs},
            prior_state=prior if "values" in prior else None,
            configuration=configuration_json(plan),
            relevant_attributes=relevant_attributes(plan),
            checks=_checks(plan.checks),
        ),
        "timestamp": plan.time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "applyable": has_changes(plan),
        "complete": not plan.options.is_targeted,
        "errored": False,
    }


def _planned_values(changes: Sequence[Change], outputs: Sequence[OutputChange]) -> Json:
    objects = [
        (c.address.module, object_json(c.address, c.provider, c.schema.version, c.after))
        for c in changes
        if c.action not in (Action.DELETE, Action.FORGET) and not c.key.deposed
    ]
    kept = {
        output.name: output_json(output.after, isinstance(output.after, Sensitive))
        for output in outputs
        if output.action is not Action.DELETE
    }
    return values_json(objects, kept)


def _change(action: Action, before: Value, after: Value) -> Json:
    return {
        "actions": action.split("-then-"),
        "before": to_plain(before),
        "after": known_part(after),
        "after_unknown": where_is(Unknown, after) if has_unknown(after) else {},
        "before_sensitive": where_is(Sensitive, before),
        "after_sensitive": where_is(Sensitive, after),
    }


def _subject(key: ObjectKey, provider: ProviderConfigAddress) -> Json:
    extra = filled(module_address=module_text(key.address.module), deposed=key.deposed)
    return address_json(key.address, provider) | extra


def _resource_change(change: Change) -> Json:
    detail = _change(change.action, change.before, change.after)
    detail |= filled(replace_paths=[list(path) for path in change.replace_paths])
    if change.importing is not None:
        detail["importing"] = {"id": change.importing}
    return _subject(change.key, change.provider) | filled(
        previous_address=change.moved_from and str(change.moved_from),
        change=detail,
        action_reason=change.reason and change.reason.value,
    )


def _drift(change: OutsideChange) -> Json:
    action = Action.DELETE if isinstance(change.found, Null) else Action.UPDATE
    detail = _change(action, change.stored, change.found)
    return _subject(change.key, change.provider) | {"change": detail}


def _output_change(output: OutputChange) -> Json:
    detail = _change(output.action, output.before, output.after)
    sensitive = isinstance(output.before, Sensitive) or isinstance(output.after, Sensitive)
    if detail["after_unknown"] is True:
        del detail["after"]
    return detail | {
        "after_unknown": detail["after_unknown"] or False,
        "before_sensitive": sensitive,
        "after_sensitive": sensitive,
    }


def _checks(results: Sequence[CheckResult]) -> list[Json]:
    blocks: dict[tuple[str, str], list[CheckResult]] = {}
    for result in sorted(results, key=lambda result: (result.block, result.instance)):
        blocks.setdefault((result.kind, result.block), []).append(result)
    checks = []
    for (kind, block), instances in blocks.items():
        found = {result.status for result in instances}
        worst = next((s for s in (CheckStatus.FAIL, CheckStatus.UNKNOWN) if s in found), "pass")
        listed = [_check_instance(result) for result in instances if result.instance]
        checks.append(
            {"address": _check_address(kind, block), "status": str(worst)}
            | filled(instances=listed)
        )
    return checks


def _check_address(kind: str, block: str) -> Json:
    # `var.x`, `output.x` and `check.x` have the form of a resource's address.
    address = parse_instance(block)
    resource = {"mode": str(address.mode), "type": address.type} if kind == "resource" else {}
    module = filled(module=module_text(address.module))
    return {"kind": kind, "name": address.name, "to_display": block, **resource, **module}


def _check_instance(result: CheckResult) -> Json:
    address = parse_instance(result.instance)
    place: dict[str, Any] = {} if address.key is None else {"instance_key": address.key}
    place |= filled(module=module_text(address.module), to_display=result.instance)
    problems = filled(problems=[{"message": message} for message in result.messages])
    return {"address": place, "status": str(result.status), **problems}
