"""The verdict on each change: the first rule that matches, or else the default."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.engine.plan import DISPOSABLE_TYPES, Action, Change, Plan, Reason
from reconciler.language.addresses import InstanceAddress
from reconciler.policy.globs import Globs, names_of
from reconciler.policy.model import Effect, PolicyContext, Rule, RuleAction

_ACTIONS = {
    Action.CREATE: RuleAction.CREATE,
    Action.UPDATE: RuleAction.UPDATE,
    Action.DELETE: RuleAction.DELETE,
    Action.DELETE_THEN_CREATE: RuleAction.REPLACE,
    Action.CREATE_THEN_DELETE: RuleAction.REPLACE,
    Action.FORGET: RuleAction.FORGET,
}


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [(rule, Globs(rule.resources or ("*",))) for rule in rules]

    def deciding(self, change: Change) -> Iterator[tuple[RuleAction, int | None]]:
        """For each thing that the change does, the index of the rule that decides it.

        Allowing a move does not allow the replacement that comes with it, and moving an object
        does not take it out from under a rule that holds or denies.
        """
        actions = [_ACTIONS[change.action]] if change.action in _ACTIONS else []
        actions += [RuleAction.IMPORT] if change.importing is not None else []
        actions += [RuleAction.MOVE] if change.moved_from else []
        names = names_of(change.address) if self._rules else ()
        for action in actions:
            yield action, self._first(action, names)
            before = self._first(action, names_of(change.moved_from)) if change.moved_from else None
            if before is not None and self._rules[before][0].then is not Effect.ALLOW:
                yield action, before

    def _first(self, action: RuleAction, names: tuple[str, ...]) -> int | None:
        for index, (rule, globs) in enumerate(self._rules):
            if (not rule.actions or action in rule.actions) and globs.match(names):
                return index
        return None


def held_by_default(
    plan: Plan, context: PolicyContext, pending: Sequence[Change], destroying: Sequence[Change]
) -> list[Change]:
    by_drift = _caused_by_drift(plan, pending)

    def is_allowed(change: Change) -> bool:
        if change.address.type in DISPOSABLE_TYPES:
            return True
        if change.record and change.record.failed_creation:
            return True
        triggered = change.action.replaces and change.reason is Reason.TRIGGERED
        return triggered and context.new_revision and change.address not in by_drift

    return [change for change in destroying if not is_allowed(change)]


def _caused_by_drift(plan: Plan, pending: Sequence[Change]) -> set[InstanceAddress]:
    """What drift alone sets off. A commit that merely arrives meanwhile is not its cause."""
    causes = {change.address: set(change.triggered_by) for change in pending}
    effects: dict[InstanceAddress, list[InstanceAddress]] = {}
    for address, triggers in causes.items():
        for trigger in triggers:
            effects.setdefault(trigger, []).append(address)
    found: set[InstanceAddress] = set()
    due = [drifted.key.address for drifted in plan.drift]
    while due:
        trigger = due.pop()
        for address in effects.pop(trigger, ()):
            causes[address].discard(trigger)
            if not causes[address]:
                found.add(address)
                due.append(address)
    return found
