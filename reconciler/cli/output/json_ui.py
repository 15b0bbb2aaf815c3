"""Terraform's machine-readable interface: one JSON object a line, for `plan` and `apply --json`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from reconciler import __version__
from reconciler.cli.output.progress import completion_text, event_text, reminder_text
from reconciler.cli.output.terminal import Terminal
from reconciler.engine.events import (
    Event,
    OperationFinished,
    OperationStarted,
    Outcome,
    ProvisionerFinished,
    ProvisionerOutput,
)
from reconciler.engine.plan import Action, Change, Plan, PlanMode, Reason
from reconciler.engine.secrets import MASK, Secrets
from reconciler.language.addresses import InstanceAddress, key_text, module_text
from reconciler.language.diagnostics import Diagnostic, Range
from reconciler.language.values import Null, Sensitive, has_sensitive
from reconciler.reports.json_values import TERRAFORM_VERSION, Json, filled, output_json
from reconciler.reports.state_text import shown_output
from reconciler.reports.summary import summarize, visible_changes
from reconciler.state.model import StoredOutput

UI_VERSION = "1.2"
_ACTIONS = {
    Action.NO_OP: "noop",
    Action.DELETE_THEN_CREATE: "replace",
    Action.CREATE_THEN_DELETE: "replace",
    Action.FORGET: "remove",
}
_REASONS = {
    Reason.TAINTED: "tainted",
    Reason.CANNOT_UPDATE: "cannot_update",
    Reason.REQUESTED: "requested",
    Reason.TRIGGERED: "replace_triggered_by",
}


class MachineView:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        versions = {"terraform": TERRAFORM_VERSION, "reconciler": __version__, "ui": UI_VERSION}
        self._emit("version", f"reconciler {__version__}", **versions)

    def plan(self, plan: Plan) -> None:
        for outside in plan.outside_changes:
            action = "delete" if isinstance(outside.found, Null) else "update"
            change = {"resource": self._resource(outside.key.address), "action": action}
            message = f"{outside.key.address}: Drift detected ({action})"
            self._emit("resource_drift", message, change=change)
        for planned in visible_changes(plan):
            change = self._planned(planned)
            message = f"{planned.address}: Plan to {change['action']}"
            self._emit("planned_change", message, change=change)
        self._summary(plan, "plan", f"Plan: {summarize(plan.changes)}.")
        outputs = {
            o.name: {"sensitive": isinstance(o.after, Sensitive), "action": _action(o.action)}
            for o in plan.outputs
        }
        if outputs:
            self._emit("outputs", f"Outputs: {len(outputs)}", outputs=outputs)

    def note(self, text: str) -> None:
        self._terminal.say(text, err=True)

    def event(self, event: Event) -> None:
        hook: Json = {"resource": self._resource(event.key.address)}
        message = event_text(event)
        if isinstance(event, OperationStarted):
            kind, hook["action"] = "apply_start", _action(event.action)
        elif isinstance(event, OperationFinished):
            kind = "apply_complete" if event.outcome is Outcome.SUCCESS else "apply_errored"
            hook |= {"action": _action(event.action), "elapsed_seconds": round(event.seconds)}
            hook |= {"id_key": "id", "id_value": event.id} if event.id else {}
        else:
            kind, hook["provisioner"] = "provision_start", event.provisioner
            if isinstance(event, ProvisionerOutput):
                kind, hook["output"] = "provision_progress", event.line
            elif isinstance(event, ProvisionerFinished):
                kinds = {
                    Outcome.SUCCESS: "provision_complete",
                    Outcome.FAILURE: "provision_errored",
                }
                kind = kinds.get(event.outcome, "log")
                message = message or f"{event.key}: ({event.provisioner}) Provisioning complete"
        self._emit(kind, message, hook=hook)

    def still_running(self, operation: OperationStarted, seconds: float) -> None:
        hook = {
            "resource": self._resource(operation.key.address),
            "action": _action(operation.action),
            "elapsed_seconds": int(seconds),
        }
        self._emit("apply_progress", reminder_text(operation, seconds), hook=hook)

    def applied(self, plan: Plan, outputs: Mapping[str, StoredOutput], secrets: Secrets) -> None:
        operation = "destroy" if plan.options.mode is PlanMode.DESTROY else "apply"
        self._summary(plan, operation, completion_text(plan))
        shown = {}
        for name, output in sorted(outputs.items()):
            hidden = has_sensitive(shown_output(output, secrets))
            shown[name] = output_json(output.value, hidden)
            if hidden:
                del shown[name]["value"]
        self._emit("outputs", f"Outputs: {len(shown)}", outputs=shown)

    def diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        for item in diagnostics:
            message = f"{item.severity.title()}: {item.summary}"
            level = "error" if item.is_error else "warn"
            self._emit("diagnostic", message, level, diagnostic=diagnostic_json(item))

    def _summary(self, plan: Plan, operation: str, message: str) -> None:
        summary = summarize(plan.changes)
        changes = {
            "add": summary.add,
            "change": summary.change,
            "import": summary.imports,
            "remove": summary.destroy,
            "forget": summary.forget,
            "operation": operation,
        }
        self._emit("change_summary", message, changes=changes)

    def _emit(self, kind: str, message: str, level: str = "info", **fields: Any) -> None:
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        message = self._terminal.hide_keys(message)
        head = {"@level": level, "@message": message, "@module": "terraform.ui", "@timestamp": time}
        self._terminal.json({**head, **fields, "type": kind})

    def _planned(self, change: Change) -> Json:
        action = _action(change.action)
        if change.action is Action.NO_OP:
            action = "move" if change.moved_from else "import"
        return filled(
            resource=self._resource(change.address),
            previous_resource=change.moved_from and self._resource(change.moved_from),
            action=action,
            reason=change.reason and _REASONS.get(change.reason, change.reason.value),
        )

    def _resource(self, address: InstanceAddress) -> Json:
        hide, key = self._terminal.hide_keys, key_text(address.key)
        return {
            "addr": hide(str(address)),
            "module": hide(module_text(address.module)),
            "resource": hide(str(address._replace(module=()))),
            "implied_provider": address.type.partition("_")[0],
            "resource_type": address.type,
            "resource_name": address.name,
            "resource_key": address.key if hide(key) == key else MASK,
        }


def diagnostic_json(diagnostic: Diagnostic) -> Json:
    found: Json = {
        "severity": str(diagnostic.severity),
        "summary": diagnostic.summary,
        "detail": diagnostic.detail,
        **filled(address=diagnostic.address),
    }
    if (where := diagnostic.range) is None:
        return found
    end = Range(where.file, where.end, where.end)
    found["range"] = {"filename": where.file.name, "start": _position(where), "end": _position(end)}
    if (code := where.source_line) is not None:
        start = where.column - 1
        found["snippet"] = {
            "context": None,
            "code": code,
            "start_line": where.line,
            "highlight_start_offset": len(code[:start].encode()),
            "highlight_end_offset": len(code[: start + where.end - where.start].encode()),
            "values": [],
        }
    return found


def _position(where: Range) -> Json:
    offset = len(where.file.text[: where.start].encode(errors="replace"))
    return {"line": where.line, "column": where.column, "byte": offset}


def _action(action: Action) -> str:
    return _ACTIONS.get(action, action.value)
