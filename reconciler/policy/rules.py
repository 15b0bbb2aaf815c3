"""The verdict on each change: the first rule that matches, or else the default."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.engine.plan import Action, Change, Plan, Reason
from reconciler.language.addresses import module_prefix
from reconciler.policy.globs import Globs, names_of
from reconciler.policy.model import DISPOSABLE_TYPES, Effect, Occasion, Rule, RuleAction
from reconciler.policy.plan_id import declaration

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


class Defaults:
    def __init__(self, plan: Plan, occasion: Occasion, pending: Sequence[Change]) -> None:
        self._new_revision = occasion.new_revision
        self._modules = {tree.path: tree for tree in plan.configuration.root.walk()}
        self._drifted = {found.key.address.block for found in plan.drift}
        self._edited = {change.address.block for change in pending} - self._drifted

    def allow_destroying(self, change: Change) -> bool:
        if change.address.type in DISPOSABLE_TYPES:
            return True
        if change.record and change.record.failed_creation:
            return True
        triggered = change.action.replaces and change.reason is Reason.TRIGGERED
        return triggered and self._new_revision and not self._triggered_by_drift(change)

    def _triggered_by_drift(self, change: Change) -> bool:
        """A commit that merely arrives while a trigger has drifted is not the cause."""
        block = declaration(self._modules, change.address)
        prefix = module_prefix(change.address.module_path)
        triggers = block.lifecycle.replace_triggered_by if block else ()
        blocks = {f"{prefix}{trigger.type}.{trigger.name}" for trigger in triggers}
        return not blocks.isdisjoint(self._drifted) and blocks.isdisjoint(self._edited)
