"""How many objects a plan touches, in Terraform's words."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from reconciler.engine.plan import Action, Change, Plan, PlanMode
from reconciler.language.addresses import Mode


class Summary(Struct, frozen=True):
    """A replacement counts as one to add and one to destroy."""

    add: int = 0
    change: int = 0
    destroy: int = 0
    imports: int = 0
    forget: int = 0

    def __str__(self) -> str:
        return self._text("to import", "to add", "to change", "to destroy", "to forget")

    def in_retrospect(self) -> str:
        return self._text("imported", "added", "changed", "destroyed", "forgotten")

    def _text(self, imports: str, add: str, change: str, destroy: str, forget: str) -> str:
        parts = [f"{self.imports} {imports}"] if self.imports else []
        parts += [f"{self.add} {add}", f"{self.change} {change}", f"{self.destroy} {destroy}"]
        return ", ".join([*parts, f"{self.forget} {forget}"] if self.forget else parts)


def summarize(changes: Iterable[Change]) -> Summary:
    managed = [c for c in changes if c.does_something and c.address.mode is Mode.MANAGED]
    return Summary(
        add=sum(change.action.creates for change in managed),
        change=sum(change.action is Action.UPDATE for change in managed),
        destroy=sum(change.action.destroys for change in managed),
        imports=sum(change.importing is not None for change in managed),
        forget=sum(change.action is Action.FORGET for change in managed),
    )


def visible_changes(plan: Plan) -> list[Change]:
    """What is pending, less the data sources that merely drop out of the state."""
    return [c for c in plan.pending if c.address.mode is Mode.MANAGED or c.action is Action.READ]


def has_changes(plan: Plan) -> bool:
    """Whether there is anything for a person to approve."""
    if plan.options.mode is PlanMode.REFRESH_ONLY and plan.outside_changes:
        return True
    return any(o.action is not Action.NO_OP for o in plan.outputs) or bool(visible_changes(plan))
