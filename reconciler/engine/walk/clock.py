"""The values that the calls of `timestamp()`, `uuid()` and `bcrypt()` keep during one revision.

They are in the state's records. The daemon names the revision, but that name is lost with its
data directory, and a command may know the same files by another commit. So the records also have
a fingerprint of the stack's inputs, and either one shows that the revision is still the same.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path

from msgspec import structs

from reconciler.engine.file_digests import FileDigests, FilesOnDisk
from reconciler.engine.plan import Plan, PlanOptions
from reconciler.engine.stack import Stack
from reconciler.state.model import KeptValues
from reconciler.state.transaction import Transaction


class RevisionClock:
    """Looks its values up only when first asked, since most stacks have no such call."""

    def __init__(
        self,
        find: Callable[[], KeptValues],
        on_new: Callable[[str, str], None] = lambda position, value: None,
    ) -> None:
        self._find, self._on_new = find, on_new
        self._new: dict[str, str] = {}

    @cached_property
    def kept(self) -> KeptValues:
        return self._find()

    def get(self, position: str) -> str | None:
        return self._new.get(position) or self.kept.values.get(position)

    def put(self, position: str, value: str) -> None:
        if not self.kept.is_unrecorded:
            self._new[position] = value
            self._on_new(position, value)


def clock_for_apply(plan: Plan, transaction: Transaction) -> RevisionClock | None:
    """Each new value goes into the journal, ahead of whatever is done with it."""
    kept = plan.records.kept
    if kept is None or not (plan.options.revision and plan.needs_apply):
        return None
    return RevisionClock(lambda: kept, transaction.keep_value)


class RevisionFinder:
    """Tells whether the records' values are those of the revision that is being planned."""

    def __init__(
        self, stack: Stack, digests: FileDigests, modules: Iterable[Path], options: PlanOptions
    ) -> None:
        self._stack, self._options = stack, options
        self._files = stack.source_files or FilesOnDisk(stack.directory, digests)
        self._modules = sorted(modules)

    def values_in(self, stored: KeptValues | None, now: datetime) -> KeptValues:
        options = self._options
        if stored and stored.settings == options.settings:
            if stored.revision == options.revision:
                return stored
            if stored.fingerprint == self._fingerprint(stored.inputs):
                return structs.replace(stored, revision=options.revision)
        applied_at = None if stored else options.settled_at
        return KeptValues(
            revision=options.revision,
            settings=options.settings,
            time=applied_at or options.first_planned_at or now,
            is_unrecorded=applied_at is not None,
        )

    def with_kept_values(self, plan: Plan, kept: KeptValues) -> Plan:
        """Gives the plan the values for its apply to record and add to."""
        if not kept.fingerprint:
            root, directory = self._stack.source_root or Path("/"), self._stack.directory
            paths = (os.path.normpath(path) for path in plan.paths_read)
            names = {os.path.relpath(p, directory) for p in paths if Path(p).is_relative_to(root)}
            inputs = tuple(sorted(filter(str.isprintable, names)))
            kept = structs.replace(kept, inputs=inputs, fingerprint=self._fingerprint(inputs))
        return structs.replace(plan, records=structs.replace(plan.records, kept=kept))

    def _fingerprint(self, inputs: Iterable[str]) -> str:
        return self._files.digest([*inputs, *self._stack.watch], self._modules)
