"""A whole plan for people. Each section is also offered alone, for pages that lay them out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from reconciler.engine.plan import Action, Change, Plan, PlanMode
from reconciler.engine.secrets import MASK
from reconciler.language.values import Sensitive, Value, identical, unmark
from reconciler.reports.change_text import SIGNS, change_lines, outside_lines
from reconciler.reports.diff import DiffRenderer
from reconciler.reports.lines import BLANK, Line, LineKind, counted, printable
from reconciler.reports.summary import has_changes, summarize, visible_changes

_LEGEND = {
    Action.CREATE: "create",
    Action.UPDATE: "update in-place",
    Action.DELETE: "destroy",
    Action.DELETE_THEN_CREATE: "destroy and then create replacement",
    Action.CREATE_THEN_DELETE: "create replacement and then destroy",
    Action.READ: "read (data resources)",
    Action.FORGET: "forget",
}
_NOTHING_TO_DO = {
    PlanMode.NORMAL: "No changes. Your infrastructure matches the configuration.",
    PlanMode.DESTROY: "No changes. No objects need to be destroyed.",
    PlanMode.REFRESH_ONLY: "No changes. Your infrastructure still matches the state.",
}


def plan_lines(plan: Plan) -> Iterator[Line]:
    for section in (provider_lines(plan.served_by), _outside_section(plan)):
        if section:
            yield from (*section, BLANK)
    if not has_changes(plan):
        yield Line(LineKind.HEADING, _NOTHING_TO_DO[plan.options.mode])
        return
    if changes := visible_changes(plan):
        yield from _legend(changes)
        for change in changes:
            yield from change_lines(change, plan.secrets)
            yield BLANK
        yield Line(LineKind.HEADING, f"Plan: {summarize(changes)}.")
    else:
        yield Line(LineKind.HEADING, "Applying this plan changes the state, and no infrastructure.")
    if outputs := output_change_lines(plan):
        yield from (BLANK, Line(LineKind.HEADING, "Changes to Outputs:"), *outputs)


def provider_lines(served_by: Mapping[str, str]) -> list[Line]:
    """Which implementation serves each provider."""
    named = sorted((address.split("/", 1)[-1], how) for address, how in served_by.items())
    return [Line(LineKind.NOTE, printable(f"Provider {name}: {how}")) for name, how in named]


def output_change_lines(plan: Plan) -> list[Line]:
    changed = {o.name: o for o in plan.outputs if o.action is not Action.NO_OP}
    width = max(map(len, changed), default=0)
    diff = DiffRenderer(plan.secrets)
    for name, output in sorted(changed.items()):
        before = None if output.action is Action.CREATE else output.before
        after = None if output.action is Action.DELETE else output.after
        label = printable(f"{name:<{width}} = ")
        if before is not None and after is not None and _only_the_mark_differs(before, after):
            diff.lines.append(Line(LineKind.CHANGE, f"  ~ {label}{MASK} # sensitivity changes"))
        else:
            diff.named(label, before, after)
    return diff.lines


def _only_the_mark_differs(before: Value, after: Value) -> bool:
    one_marked = isinstance(before, Sensitive) != isinstance(after, Sensitive)
    return one_marked and identical(unmark(before), unmark(after))


def _outside_section(plan: Plan) -> list[Line]:
    """Ignored and computed attributes would drown real drift, so they are shown on request."""
    refresh_only = plan.options.mode is PlanMode.REFRESH_ONLY
    changes = plan.outside_changes if refresh_only else plan.drift
    if not changes:
        return []
    heading = f"Note: {counted(len(changes), 'object')} changed outside of this configuration:"
    lines = [Line(LineKind.HEADING, heading)]
    for change in sorted(changes, key=lambda c: (c.key.address.order, c.key.deposed)):
        lines += [BLANK, *outside_lines(change, plan.secrets)]
    return lines


def _legend(changes: Sequence[Change]) -> Iterator[Line]:
    used = {change.action for change in changes}
    if used != {Action.NO_OP}:
        yield Line(LineKind.PLAIN, "Resource actions are indicated with the following symbols:")
        for action, meaning in _LEGEND.items():
            if action in used:
                kind, sign = SIGNS[action]
                yield Line(kind, f"{sign:>3} {meaning}")
        yield BLANK
    yield from (Line(LineKind.PLAIN, "The following actions will be performed:"), BLANK)
