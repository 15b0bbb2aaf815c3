"""Commands and uploads in a WinRS shell."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from reconciler.language.diagnostics import DiagnosticError
from reconciler.provisioners.base import ProvisionerSession
from reconciler.provisioners.connection import Connection
from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.output import LineWriter
from reconciler.provisioners.transport import Transport, TransportError
from reconciler.provisioners.uploads import Tree, Upload
from reconciler.provisioners.windows import execution, removal
from reconciler.provisioners.winrm import receiver
from reconciler.provisioners.winrm.client import NoOutputError, check, make_client, winrm_errors

_UTF8 = 65001
_OPERATION, _POLL, _CLEANUP_TIMEOUT = 60, 1, 10
"""Seconds that the host may take: over a request, before it says that a command is quiet, and
over a request whose failure would change nothing."""
_RESPONSE_TIMEOUT = 60
"""Seconds without any answer, after which the connection counts as lost."""
_REASON_BYTES = 2000


class WinRM(Transport):
    def __init__(self, connection: Connection, session: ProvisionerSession) -> None:
        check(connection)
        self._connection = connection
        self._environment = session.environment
        self._resources = ExitStack()
        self._shell = ""

    def connect(self, timeout: float) -> None:
        self._client = make_client(self._connection, self._environment, self._resources)
        if self._connection.use_ntlm and not self._connection.https:
            self._set_timeout(timeout)
            with winrm_errors():
                self._client.transport.setup_encryption(self._client.transport.build_session())
        self._open_shell(timeout)

    def resume(self) -> bool:
        # A new shell tests the connection, and sees any PATH that the last provisioner has set.
        if not self._shell:
            return False
        try:
            self._close_shell()
            self._open_shell(_CLEANUP_TIMEOUT)
        except TransportError:
            return False
        return True

    def upload(self, source: Upload | Tree, destination: str, deadline: Deadline) -> None:
        said = {"stdout": b"", "stderr": b""}

        def keep(data: bytes, stream: str) -> None:
            said[stream] = (said[stream] + data)[-_REASON_BYTES:]

        status = self._run(
            receiver.COMMAND, receiver.input_for(source, destination), keep, deadline
        )
        words = (said["stdout"] or said["stderr"]).decode(errors="replace").strip()
        if status or not words.endswith(receiver.RECEIVED):
            raise TransportError(words.rstrip(".") or "the host did not receive all of it")

    def run_script(self, script: bytes, path: str, output: LineWriter, deadline: Deadline) -> int:
        command = execution(path)
        try:
            self.upload(Upload.of("script", script), path, deadline)
            return self._run(command, (), output.write, deadline)
        finally:
            self._remove(path)

    def interrupt(self) -> None:
        """Does nothing: requests time out, and the connection is needed to end the command."""

    def close(self) -> None:
        with suppress(TransportError):
            self._close_shell()
        self._resources.close()

    def _set_timeout(self, seconds: float, silence: int = 0) -> None:
        self._client.operation_timeout_sec = max(int(seconds), 1)
        self._client.transport.read_timeout_sec = silence or int(seconds) + 1

    def _open_shell(self, timeout: float) -> None:
        self._set_timeout(timeout)
        with winrm_errors():
            self._shell = self._client.open_shell(codepage=_UTF8)

    def _close_shell(self) -> None:
        shell, self._shell = self._shell, ""
        if shell:
            self._set_timeout(_CLEANUP_TIMEOUT)
            with winrm_errors():
                self._client.close_shell(shell, close_session=False)

    def _run(
        self,
        line: str,
        messages: Iterable[bytes],
        write: Callable[[bytes, str], None],
        deadline: Deadline,
    ) -> int:
        deadline.check()
        self._set_timeout(_OPERATION)
        with winrm_errors():
            command = self._client.run_command(self._shell, line, console_mode_stdin=False)
        try:
            refusal = self._feed(command, messages, deadline)
            while True:
                deadline.check()
                try:
                    if (status := self._receive(command, write)) is not None:
                        return status
                except NoOutputError:
                    if refusal:
                        raise refusal from None
        finally:
            # This ends a command that still runs, and frees the host's record of any other.
            self._set_timeout(_CLEANUP_TIMEOUT)
            with suppress(TransportError), winrm_errors():
                self._client.cleanup_command(self._shell, command)

    def _feed(
        self, command: str, messages: Iterable[bytes], deadline: Deadline
    ) -> TransportError | None:
        """Sends input and returns any error, as the command's output may have the real reason."""
        last = b""
        try:
            for message in messages:
                deadline.check()
                if last:
                    with winrm_errors():
                        self._client.send_command_input(self._shell, command, last)
                last = message
            with winrm_errors():
                self._client.send_command_input(self._shell, command, last, end=True)
        except TransportError as refusal:
            return refusal if last else None
        return None

    def _receive(self, command: str, write: Callable[[bytes, str], None]) -> int | None:
        self._set_timeout(_POLL, _RESPONSE_TIMEOUT)
        with winrm_errors():
            out, err, status, done = self._client.get_command_output_raw(self._shell, command)
        write(out, "stdout")
        write(err, "stderr")
        return int(status) if done else None

    def _remove(self, path: str) -> None:
        """Removes a script, and reconnects if needed, since the connection may have dropped."""
        for again in (False, True):
            with suppress(TransportError, DiagnosticError):
                if again:
                    self.close()
                    self.connect(_CLEANUP_TIMEOUT)
                self._run(removal(path), (), lambda *_: None, Deadline(_OPERATION))
                return
