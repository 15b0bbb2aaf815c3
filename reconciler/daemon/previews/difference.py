"""Says how a merged plan differs from the preview that was approved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import islice

from reconciler.daemon.views import PlanView
from reconciler.daemon.workers.describing import without_cause
from reconciler.reports.lines import Line

_MOST_LINES = 60
_ABOUT_THE_CHANGES = ("default", "held", "rule", "mode")
"""Holds that follow from the changes and the policy, so that an approver could expect them."""


def difference(approved: PlanView, merged: PlanView) -> str:
    lines = list(islice(_lines(approved, merged), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = "and more"
    unseen = (
        "The plans look the same, so the difference is in a secret, a script, a provider's "
        "configuration, or a value that is known only after the apply."
    )
    return "".join(f"\n  {line}" for line in lines or [unseen])


def has_new_warning(approved: PlanView, merged: PlanView) -> bool:
    """Whether a guard holds the plan that the approver was not shown, as for a wrong account."""
    known = {*_ABOUT_THE_CHANGES, *(finding.cause for finding in approved.verdict.findings)}
    return any(finding.cause not in known for finding in merged.verdict.findings)


def _lines(approved: PlanView, merged: PlanView) -> Iterator[str]:
    old, new = ({(c.action, c.address): c for c in plan.changes} for plan in (approved, merged))
    for key in (key for key in new if key not in old):
        yield f"not approved: {' '.join(key)} (cause: {new[key].cause or 'unknown'})"
    yield from (f"no longer planned: {' '.join(key)}" for key in old if key not in new)
    for key in (key for key in new if key in old):
        yield from _compared(" ".join(key), without_cause(old[key]), without_cause(new[key]))
    yield from _compared("the outputs", approved.outputs, merged.outputs)


def _compared(subject: str, old: Sequence[Line], new: Sequence[Line]) -> Iterator[str]:
    if old != new:
        yield f"different: {subject}"
        before, after = ([" ".join(one.text.split()) for one in lines] for lines in (old, new))
        for line in islice(unified_diff(before, after, n=0), 2, None):
            if not line.startswith("@@"):
                yield f"  {'approved:' if line[0] == '-' else 'now:     '} {line[1:]}"
