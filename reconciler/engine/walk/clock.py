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
from reconciler.engine.named_paths import SourcePaths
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


class RevisionIdentity:
    """Tells whether the records' values are those of the revision that is being planned."""

    def __init__(
        self, stack: Stack, digests: FileDigests, modules: Iterable[Path], options: PlanOptions
    ) -> None:
        self._stack, self._options = stack, options
        self._files = stack.source_files or FilesOnDisk(stack.directory, digests)
        self._modules = modules

    def values_in(self, stored: KeptValues | None, now: datetime) -> KeptValues:
        """Returns the stored values if they are this revision's, and otherwise none."""
        options = self._options
        if stored and stored.settings == options.settings:
            if stored.revision == options.revision:
                return stored
            if self._has_same_inputs(stored):
                return structs.replace(stored, revision=options.revision)
        applied_at = None if stored else options.settled_at
        return KeptValues(
            revision=options.revision,
            settings=options.settings,
            time=applied_at or options.first_planned_at or now,
            is_unrecorded=applied_at is not None,
        )

    def with_inputs(self, kept: KeptValues, read: Iterable[Path], found: SourcePaths) -> KeptValues:
        """Adds the digests that the values lack. Some paths are only known during the apply."""
        root, directory = self._stack.source_root or Path("/"), self._stack.directory
        paths = (os.path.normpath(path) for path in read)
        names = {os.path.relpath(p, directory) for p in paths if Path(p).is_relative_to(root)}
        new = sorted(
            filter(str.isprintable, (names | found.named).difference(found.outputs, kept.inputs))
        )
        inputs = {**kept.inputs, **{name: self._files.digest([name]) for name in new}}
        fingerprint = kept.fingerprint or self._fingerprint()
        return structs.replace(kept, fingerprint=fingerprint, inputs=inputs)

    def _has_same_inputs(self, stored: KeptValues) -> bool:
        return stored.fingerprint == self._fingerprint() and all(
            self._files.digest([name]) == digest for name, digest in stored.inputs.items()
        )

    def _fingerprint(self) -> str:
        return self._files.digest(self._stack.watch, sorted(self._modules)) or "no files"
