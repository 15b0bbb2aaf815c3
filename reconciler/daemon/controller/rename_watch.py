"""Tells which stacks to run again because the other side of a possible rename has changed.

Each run decides by itself whether it looks like a rename, so safety does not depend on this. It
ends a hold that has lost its reason, and withdraws the offer of a trailer, without a drift check.
"""

from __future__ import annotations

from reconciler.daemon.controller.snapshot import StackView
from reconciler.daemon.status import Phase


class RenameWatch:
    def __init__(self) -> None:
        self._partners: dict[str, frozenset[str]] = {}
        """The possible other names of each stack that has any."""

    def changed(self, name: str, before: StackView | None, now: StackView | None) -> set[str]:
        """None stands for a stack that does not exist."""
        self._partners.pop(name, None)
        if now and now.status.duplicates.renames:
            self._partners[name] = now.status.duplicates.partners - {name}
        if not self._partners or _relevant(before) == _relevant(now):
            return set()
        pointing_here = {other for other, partners in self._partners.items() if name in partners}
        return pointing_here.union(self._partners.get(name, ()))


def _relevant(view: StackView | None) -> object:
    if view is None:
        return None
    status = view.status
    return (
        status.may_have_objects,
        status.folder_gone,
        status.phase is Phase.ORPHANED,
        status.changed_by,
        status.settled_at,
        status.duplicates.renames,
        status.duplicates.not_renames,
    )
