"""Keeps a run's ephemeral resources alive, and sees that each is closed exactly once.

Renewals have their own threads, since they are due whatever the run is busy with, and a lease that
expires in the middle of an operation would fail it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import TIMEOUT_MAX, Event, Lock, Thread

from msgspec import structs

from reconciler.language.addresses import InstanceAddress, ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range
from reconciler.providers.base import EphemeralObject

_LEAST_SECONDS_TO_RENEWAL = 0.1
"""A provider that keeps naming a time in the past is not called in a tight loop."""


class Lease:
    """One open instance of an ephemeral resource."""

    def __init__(self, address: InstanceAddress, where: Range, opened: EphemeralObject) -> None:
        self.address = address
        self.failures: list[Diagnostic] = []
        self._where, self._opened = where, opened
        self._closing = Event()
        self._calling = Lock()

    def start_renewing(self) -> None:
        if self._opened.renew_at is not None:
            Thread(target=self._renew_until_closed, name="renewal", daemon=True).start()

    def close(self) -> None:
        """If another thread is closing it already, this waits for that."""
        with self._calling:
            if not self._closing.is_set():
                self._closing.set()
                self._attempt("close", self._opened.close)

    def _renew_until_closed(self) -> None:
        while not self.failures and (due := self._opened.renew_at) is not None:
            self._closing.wait(min(max(due - time.time(), _LEAST_SECONDS_TO_RENEWAL), TIMEOUT_MAX))
            with self._calling:
                if self._closing.is_set():
                    return
                self._attempt("renew", self._opened.renew)

    def _attempt(self, verb: str, call: Callable[[], None]) -> None:
        try:
            call()
        except DiagnosticError as failure:
            self.failures += [
                structs.replace(
                    each.at(self._where),
                    summary=f"Cannot {verb} the ephemeral resource: {each.summary}",
                    address=str(self.address),
                )
                for each in failure.diagnostics
            ]


class Leases:
    """All that one run has opened. Any thread may add to it or close it."""

    def __init__(self) -> None:
        self.dependents: set[ProviderAddress] = set()
        """The providers that were configured from these, and are of no use to another run."""
        self._leases: list[Lease] = []

    def __bool__(self) -> bool:
        return bool(self._leases)

    @property
    def failures(self) -> list[Diagnostic]:
        """Why any could not be renewed or closed."""
        return [each for lease in self._leases for each in lease.failures]

    def add(self, lease: Lease) -> None:
        self._leases.append(lease)
        lease.start_renewing()

    def of_block(self, block: str) -> list[Lease]:
        return [lease for lease in self._leases if lease.address.block == block]

    def close(self) -> None:
        """Closes the newest first, since it may rely on an older one."""
        for lease in self._leases[::-1]:
            lease.close()
