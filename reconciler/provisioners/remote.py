"""Connects to a machine for the remote provisioners, and enforces their time limit.

The clients have waits that nothing ends, from name lookup to a write that is never acknowledged.
So the work runs on a thread of its own, and the caller keeps the time.
"""

from __future__ import annotations

from collections.abc import Callable
from threading import Event, Thread
from time import monotonic

from reconciler.language.diagnostics import error
from reconciler.provisioners.base import Invocation, ProvisionerSession
from reconciler.provisioners.connection import Connection, read_connection
from reconciler.provisioners.deadline import POLL_INTERVAL, Deadline
from reconciler.provisioners.transport import Transport, TransportError
from reconciler.system.retry import backoff

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 5.0
_MIN_ATTEMPT_TIMEOUT, _MAX_ATTEMPT_TIMEOUT = 3.0, 30.0
"""Bounds on the seconds that one attempt to connect waits, however little time is left."""
_CLEANUP_TIMEOUT = 5.0
"""Seconds that work gets to see the deadline, end its command and remove its script."""


class RemoteRunner:
    """Runs one provisioner's work on a remote machine."""

    def __init__(self, name: str, invocation: Invocation, session: ProvisionerSession) -> None:
        self.connection, self.options = read_connection(invocation.connection)
        self.deadline = Deadline(session.time_limit, session.aborted)
        self._failed = f"{name} provisioner error"
        self._progress = invocation.progress
        self._session = session

    def run(self, what: str, work: Callable[[Transport], None]) -> None:
        """Connects with retries, and then does the work once. `what` names it in errors."""
        transport = self._transport()
        connected, finished = Event(), Event()
        failures: list[BaseException] = []

        def connect_and_work() -> None:
            try:
                self._connect(transport)
                connected.set()
                self.deadline.check()
                work(transport)
            except BaseException as failure:
                failures.append(failure)
            finally:
                if self.deadline.passed:
                    transport.close()
                finished.set()

        Thread(target=connect_and_work, name="remote provisioner", daemon=True).start()
        while not finished.wait(POLL_INTERVAL):
            if self.deadline.passed:
                # The thread may be inside a call for a while yet, so it keeps this transport.
                del self._session.links[self.connection]
                finished.wait(_CLEANUP_TIMEOUT if connected.is_set() else 0)
                transport.interrupt()
                raise self.deadline.failure()
        for failure in failures:
            if isinstance(failure, TransportError):
                self.deadline.check()
                address = self.connection.target.address
                raise error(self._failed, f"{what} on {address} failed: {failure}.")
            raise failure

    def _transport(self) -> Transport:
        found = self._session.links.get(self.connection)
        if not isinstance(found, Transport):
            found = self._session.links[self.connection] = _make(self.connection, self._session)
            self._session.cleanup.callback(self._release)
        return found

    def _release(self) -> None:
        if isinstance(found := self._session.links.pop(self.connection, None), Transport):
            found.close()

    def _connect(self, transport: Transport) -> None:
        if transport.resume():
            return
        target = self.connection.target
        route = f"{target.address} as {target.user} over {self.connection.type}"
        if self.connection.bastion:
            route += f", through {self.connection.bastion.address}"
        self._progress(f"Connecting to {route}")
        end = monotonic() + self.options.timeout
        for delay in backoff(_FIRST_DELAY, _LONGEST_DELAY):
            transport.close()
            self.deadline.check()
            try:
                transport.connect(
                    min(max(end - monotonic(), _MIN_ATTEMPT_TIMEOUT), _MAX_ATTEMPT_TIMEOUT)
                )
                return
            except TransportError as reason:
                self.deadline.check()
                if (left := end - monotonic()) <= 0:
                    raise error(
                        self._failed,
                        f"Could not connect to {route} within the connection's timeout of "
                        f"{self.options.timeout:g}s: {reason}.",
                    ) from None
                self._progress(f"Not connected: {reason}. Retrying for up to {left:.0f}s more.")
            self.deadline.sleep(min(delay, left))


def _make(connection: Connection, session: ProvisionerSession) -> Transport:
    if connection.type == "winrm":
        from reconciler.provisioners.winrm.transport import WinRM

        return WinRM(connection, session)
    from reconciler.provisioners.ssh.transport import Ssh

    return Ssh(connection, session)
