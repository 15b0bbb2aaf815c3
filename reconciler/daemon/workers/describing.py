"""Plans, boiled down to the views that leave the worker. All text is redacted here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import chain

import msgspec

from reconciler.configuration.model import Configuration
from reconciler.daemon.change_events.ids import EventsById, events_by_object
from reconciler.daemon.stack_status import Usage
from reconciler.daemon.views import (
    ChangeView,
    DriftView,
    PlanView,
)
from reconciler.daemon.workers.messages import ChangeSummary
from reconciler.engine.comparing import at_path, digest, json_text
from reconciler.engine.plan import Action, Cause, Change, Plan
from reconciler.engine.secrets import Secrets
from reconciler.language.addresses import Mode, ProviderAddress
from reconciler.language.diagnostics import Diagnostic
from reconciler.language.values import Null
from reconciler.policy.model import Verdict
from reconciler.providers.traffic import Traffic
from reconciler.reports.change_text import change_lines, drift_lines, headline, object_name
from reconciler.reports.lines import Line
from reconciler.reports.plan_text import output_change_lines, provider_lines
from reconciler.state.model import Snapshot

_CAUSE_NOTES = frozenset(f"  # (cause: {cause})" for cause in Cause)


def action_name(change: Change) -> str:
    if change.action is Action.NO_OP:
        return "move" if change.importing is None else "import"
    return "replace" if change.action.replaces else change.action.value


def steps_of(changes: Sequence[Change], secrets: Secrets) -> tuple[ChangeSummary, ...]:
    redact = secrets.redact_keys
    return tuple(
        ChangeSummary(
            redact(str(c.key)),
            action_name(c),
            redact(headline(c)),
            str(c.cause or ""),
            c.request,
            c.only_provisions,
        )
        for c in changes
    )


def plan_view(
    plan: Plan,
    changes: Sequence[Change],
    steps: Sequence[ChangeSummary],
    summary: str,
    verdict: Verdict,
    fingerprint: str = "",
) -> bytes:
    secrets = plan.secrets
    view = PlanView(
        id=verdict.plan_id,
        summary=summary,
        verdict=verdict,
        changes=tuple(
            ChangeView(
                s.address, s.action, s.headline, _clean(change_lines(c, secrets), secrets), s.cause
            )
            for c, s in zip(changes, steps, strict=True)
        ),
        outputs=tuple(output_change_lines(plan)),
        providers=tuple(provider_lines(plan.served_by)),
        fingerprint=fingerprint,
    )
    return msgspec.json.encode(view)


def without_cause(change: ChangeView) -> list[Line]:
    return [line for line in change.lines if line.text not in _CAUSE_NOTES]


def changes_digest(view: PlanView) -> str:
    """Is the same for two plans only if they show the same changes, and have one fingerprint.

    That covers what is not shown, such as secrets and scripts. Causes and the verdict are left
    out, since they also depend on the stack's history.
    """
    changes = [(c.address, c.action, c.headline, without_cause(c)) for c in view.changes]
    covered = view.fingerprint, view.summary, changes, view.outputs
    return sha256(msgspec.json.encode(covered)).hexdigest()


def drift_views(plan: Plan, events: EventsById, key: bytes) -> tuple[DriftView, ...]:
    secrets, by_object = plan.secrets, events_by_object(plan.snapshot.state, events)
    return tuple(
        DriftView(
            secrets.redact_keys(str(found.key)),
            found.key.address.type,
            found.kind.value,
            found.attributes,
            _clean(drift_lines(found, secrets), secrets),
            by_object.get(found.key),
            digest=digest(
                [json_text(at_path(found.found, (name,))) for name in found.attributes], key=key
            ),
        )
        for found in sorted(plan.drift, key=lambda found: found.key.address.order)
    )


def dropped_notes(plan: Plan) -> list[str]:
    """Names each object that has vanished and that nothing will create again."""
    gone = [found.key for found in plan.outside_changes if isinstance(found.found, Null)]
    planned = {change.key for change in plan.changes} if gone else set()
    return [
        plan.secrets.redact_keys(f"{object_name(key)} is gone already, and leaves the state.")
        for key in gone
        if key not in planned
    ]


def usage_of(configuration: Configuration, snapshot: Snapshot) -> Usage:
    blocks = [
        resource
        for tree in configuration.root.walk()
        for resource in tree.module.resources.values()
        if resource.mode is Mode.MANAGED
    ]
    used = {(p.type, p.when.value) for block in blocks for p in block.provisioners}
    for record in snapshot.records.objects.values():
        if record.teardown:
            used.update((p.type, "destroy") for p in record.teardown.provisioners)
    return Usage(tuple(sorted(used)))


def reads_of(plan: Plan, traffic: Mapping[ProviderAddress, Traffic]) -> dict[str, int]:
    """What the plan cost at each remote provider: its requests, or else one for each object."""
    uncounted = any(used.calls is None for used in traffic.values())
    read: Iterable[Change] = chain(plan.changes, plan.data)
    if plan.unread:
        read = (change for change in read if change.key not in plan.unread)
    objects = Counter(c.provider.provider for c in read) if uncounted else {}
    reads = {
        str(address): used.calls or objects.get(address, 0) for address, used in traffic.items()
    }
    return {provider: count for provider, count in reads.items() if count}


def throttled_in(traffic: Mapping[ProviderAddress, Traffic]) -> tuple[str, ...]:
    return tuple(str(address) for address, used in traffic.items() if used.throttled)


def diagnostic_texts(diagnostics: Iterable[Diagnostic], secrets: Secrets) -> tuple[str, ...]:
    return tuple(secrets.redact(str(secrets.clean(found))) for found in diagnostics)


def _clean(lines: Iterable[Line], secrets: Secrets) -> tuple[Line, ...]:
    """Values are hidden already, but a heading holds an address, whose key may be a secret."""
    return tuple(
        Line(line.kind, secrets.redact_keys(line.text)) if line.text.startswith("  # ") else line
        for line in lines
    )
