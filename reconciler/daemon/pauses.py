"""Pauses. Each is stored as a selection of names, so it also covers stacks that appear later."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

ALL_STACKS = "*"


class Pause(Struct, frozen=True):
    selection: str
    """A glob."""
    by: str
    exempt: frozenset[str] = frozenset()
    """The stacks that have since been resumed by name."""

    def selects(self, name: str) -> bool:
        return fnmatchcase(name, self.selection)


class Pauses(Struct, frozen=True):
    named: Mapping[str, str] = {}
    """Who paused each stack that is selected by its very name."""
    globs: tuple[Pause, ...] = ()

    def paused_by(self, name: str) -> str:
        covering = (one.by for one in self.globs if one.selects(name) and name not in one.exempt)
        return self.named.get(name) or next(covering, "")

    def for_new_stack(self, name: str) -> str:
        """What was asked of an earlier stack of that name has gone with it."""
        return next((pause.by for pause in self.globs if pause.selects(name)), "")
