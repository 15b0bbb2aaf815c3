"""Finds the provider configurations that a stack will not use again.

A run need not use every configuration of its stack, so an unused one counts as replaced only if a
new one has appeared beside it. If that happens in two runs in a row, as it does with a token from
a data source, the new ones are not expected to last either.
"""

from __future__ import annotations

from msgspec import Struct


class ConfigTurnover(Struct):
    """Follows one provider of one stack. It keeps hashes, since configurations hold secrets."""

    used: set[int] = set()
    """The configurations of the run that is under way."""
    _known: frozenset[int] = frozenset()
    _was_replaced: bool = False

    def end_run(self) -> set[int]:
        """Returns the configurations whose processes are not worth keeping."""
        used, self.used = self.used, set()
        if not used:
            return set()
        new, gone = used - self._known, set(self._known - used)
        is_replaced = bool(new and gone)
        is_repeated, self._was_replaced = self._was_replaced, is_replaced
        if not is_replaced:
            self._known |= used
            return set()
        self._known = frozenset(used)
        return gone | new if is_repeated else gone
