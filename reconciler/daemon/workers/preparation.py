"""Prepares a stack's storage for the engine, alike for the daemon's workers and for commands.

A run that may write gets the stack's own storage: on disk, or in the database under a lease. A
command that only reads sees the same state, but whatever its engine notes goes to a scratch folder.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from reconciler.daemon.lease import Lease
from reconciler.daemon.stack_status import StateSummary
from reconciler.daemon.workers.spec import StackSpec
from reconciler.daemon.workers.stack_paths import engine_stack, make_home, needs_seed, seed
from reconciler.daemon.workers.variables import Variables
from reconciler.engine.engine import Engine
from reconciler.engine.events import Observer
from reconciler.engine.stack import Stack
from reconciler.language.diagnostics import DiagnosticError
from reconciler.sources.checkout.checkout import Checkout
from reconciler.state import files
from reconciler.state.journal import FileJournal
from reconciler.state.overrides import StorageOverrides
from reconciler.system.private_files import STATE_FOLDER

if TYPE_CHECKING:
    from reconciler.daemon.workers.leased.storage import LeasedStorage

_ONLY_FOR_WRITING = shutil.ignore_patterns("*.journal", "*.claim", "*.backup", "snapshots")


class StackPreparer:
    """Belongs to one stack, and lasts from run to run."""

    def __init__(self, on_lease_lost: Callable[[], None]) -> None:
        self._on_lease_lost = on_lease_lost
        self._variables = Variables()
        self._leased: LeasedStorage | None = None
        self._may_have_dead_lock = False

    def is_new_lease(self, lease: Lease | None) -> bool:
        """If so, others may have changed the stack, and nothing cached of it is of use."""
        return lease is not None and (self._leased is None or self._leased.fence.lease != lease)

    def for_writing(
        self, spec: StackSpec, tree: Checkout, seen: StateSummary, lease: Lease | None
    ) -> Stack:
        """`seen` is the state as the daemon last saw it. A stack that had one is never seeded."""
        if lease:
            leased = self._storage_under(lease, spec, tree)
            if not seen.backend:
                leased.seed(spec, tree)
            return leased.host(engine_stack(spec, tree, self._variables), spec, tree)
        if not seen.lineage:
            make_home(spec, tree, may_seed=not seen.backend)
        return engine_stack(spec, tree, self._variables)

    def for_reading(
        self,
        spec: StackSpec,
        tree: Checkout,
        seen: StateSummary,
        lease: Lease | None,
        scratch: Path,
    ) -> Stack:
        copy = replace(spec, home=scratch)
        if lease:
            leased = self._storage_under(lease, copy, tree)
            return leased.host(engine_stack(copy, tree, self._variables), copy, tree)
        stack = engine_stack(spec, tree, self._variables)
        private = stack.private_directory
        with files.reporting(f"copy {private}"):
            scratch.mkdir(mode=0o700)
            if private.is_dir():
                shutil.copytree(private, scratch / "private", ignore=_ONLY_FOR_WRITING)
            if not seen.backend and needs_seed(spec, tree):
                seed(copy, tree)
                stack = replace(stack, state_directory=scratch)
        # Only the journal itself can tell whether the run that writes it is alive.
        journal = StorageOverrides(
            journal=lambda name: FileJournal(private / STATE_FOLDER / f"{name}.journal")
        )
        return replace(stack, private_directory=scratch / "private", overrides=journal)

    def reclaim_lock(self, engine: Engine) -> None:
        """Once for each lease, frees the backend's lock if the last owner died while it applied."""
        is_due, self._may_have_dead_lock = self._may_have_dead_lock, False
        if is_due and self._leased and self._leased.fence.was_interrupted():
            with suppress(DiagnosticError):  # The plan reports it, or the next apply sees to it.
                engine.store().reclaim_lock()

    def keep(self) -> None:
        """Stores the private files that the stack's next owner needs."""
        if self._leased:
            self._leased.keep()

    def guarding(self, observer: Observer) -> Observer:
        """An observer that also keeps an apply from starting anything once its lease is lost."""
        return self._leased.guarding(observer) if self._leased else observer

    def _storage_under(self, lease: Lease, spec: StackSpec, tree: Checkout) -> LeasedStorage:
        from reconciler.daemon.workers.leased.storage import LeasedStorage

        if self._leased is None or self.is_new_lease(lease):
            self._leased = LeasedStorage(lease, spec, tree, self._on_lease_lost)
            self._may_have_dead_lock = True
        return self._leased
