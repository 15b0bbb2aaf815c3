"""One SSH connection, and the commands and uploads that share it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from shlex import quote
from threading import Event, Lock, Thread, Timer
from time import monotonic, sleep

import paramiko

from reconciler.provisioners.base import ProvisionerSession
from reconciler.provisioners.connection import Connection
from reconciler.provisioners.deadline import POLL_INTERVAL, Deadline
from reconciler.provisioners.output import LineWriter
from reconciler.provisioners.ssh.agent import Agent
from reconciler.provisioners.ssh.files import FileTransfer
from reconciler.provisioners.ssh.login import LINK_FAILURES, Login, ssh_errors
from reconciler.provisioners.ssh.scp import Scp
from reconciler.provisioners.ssh.sftp import Sftp
from reconciler.provisioners.ssh.sockets import Stream, dial
from reconciler.provisioners.transport import Transport, TransportError
from reconciler.provisioners.uploads import Tree, Upload
from reconciler.provisioners.windows import execution
from reconciler.system.retry import retry

KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT = 5.0, 60.0
"""Seconds between keepalives, and without a reply before the connection counts as lost."""
_RESUME_TIMEOUT = 5.0
_LINGER = 3.0
"""Seconds to go on reading after the exit status. A background child may hold the channel open."""

_RUN_AND_REMOVE = """(trap "rm -f \\"\\$0\\"" EXIT; trap "exit 129" HUP TERM; "$0"); exit $?"""
"""The remote shell removes the script, even if the connection is lost. The traps are in a
subshell because a hang-up reaches the script only once the session's leader has died of it."""
_SAME_GROUPS = (
    'set -- $(id -G "$(id -un)"); for g in $(id -G); do n=$((n + 1)); '
    'case " $* " in *" $g "*) ;; *) exit 1 ;; esac; done; [ "$n" = $# ]'
)
"""Succeeds if this login has just the groups that a new one would get."""


class Ssh(Transport):
    def __init__(self, connection: Connection, session: ProvisionerSession) -> None:
        self._connection = connection
        self._environment = session.environment
        self._agent = Agent(connection, session)
        self._target = Login(connection.target, self._agent, session)
        bastion = connection.bastion
        self._bastion = Login(bastion, self._agent, session) if bastion else None
        self._resources = ExitStack()
        self._client: paramiko.Transport | None = None
        self._stream: Stream | None = None
        self._files: FileTransfer | None = None
        self._asking = Lock()
        self._has_run_script = False

    def connect(self, timeout: float) -> None:
        def reach(login: Login) -> Stream:
            self._stream = dial(login.endpoint, self._connection, self._environment, timeout)
            return self._stream

        def forward(bastion: paramiko.Transport) -> paramiko.Channel:
            to = self._connection.target.host, self._connection.target.port
            try:
                return bastion.open_channel("direct-tcpip", to, ("127.0.0.1", 0), timeout=timeout)
            except paramiko.ChannelException as refusal:
                raise TransportError(f"the bastion could not reach it: {refusal.text}") from None

        with ssh_errors():
            if self._bastion is None:
                client = self._target.open(partial(reach, self._target), timeout, self._resources)
            else:
                bastion = self._open_bastion(self._bastion, partial(reach, self._bastion), timeout)
                client = self._target.open(partial(forward, bastion), timeout, self._resources)
        self._client = client
        closed = Event()
        self._resources.callback(closed.set)
        Thread(
            target=self._keep_alive,
            args=(client, self._stream, closed),
            name="ssh heartbeat",
            daemon=True,
        ).start()

    def resume(self) -> bool:
        # The last provisioner may have rebooted the machine, and no packet need have told us so.
        client, stream = self._client, self._stream
        if not (client and stream and self._answers(client, stream, _RESUME_TIMEOUT)):
            return False
        has_run, self._has_run_script = self._has_run_script, False
        return not has_run or self._has_current_groups(stream)

    def upload(self, source: Upload | Tree, destination: str, deadline: Deadline) -> None:
        with self._uploading() as files:
            if isinstance(source, Tree):
                files.put_tree(source, self._remote_path(destination), deadline)
            else:
                files.put(source, self._remote_path(destination), deadline)

    def run_script(self, script: bytes, path: str, output: LineWriter, deadline: Deadline) -> int:
        path = self._remote_path(path)
        windows = self._connection.windows
        command = (
            execution(path) if windows else f"/bin/sh -c {quote(_RUN_AND_REMOVE)} {quote(path)}"
        )
        status, self._has_run_script = None, True
        try:
            self._upload_script(script, path, deadline)
            with ssh_errors(), self._command_channel() as channel:
                deadline.check()
                channel.exec_command(command)
                channel.shutdown_write()
                status = _follow(channel, output, deadline)
            return status
        finally:
            # Only a success shows that the remote shell got as far as setting its trap.
            if windows or status != 0:
                with suppress(TransportError), self._uploading() as files:
                    files.remove(path)

    def interrupt(self) -> None:
        if (stream := self._stream) is not None:
            stream.close()

    def close(self) -> None:
        self.interrupt()
        self._resources.close()
        self._client = self._stream = self._files = None

    def _has_current_groups(self, stream: Stream) -> bool:
        """A group that a script has given the user is in force only from the next login on."""
        if self._connection.windows:
            return False
        with (
            _closing_after(_RESUME_TIMEOUT, stream),
            suppress(*LINK_FAILURES),
            self._open_channel() as channel,
        ):
            channel.exec_command(f"/bin/sh -c {quote(_SAME_GROUPS)}")
            channel.shutdown_write()
            return channel.recv_exit_status() == 0
        return False

    def _upload_script(self, script: bytes, path: str, deadline: Deadline) -> None:
        try:
            with self._uploading() as files:
                files.put_script(Upload.of("script", script), path, deadline)
        except TransportError as reason:
            raise TransportError(f"the script could not be put at script_path: {reason}") from None

    def _open_bastion(
        self, login: Login, reach: Callable[[], Stream], timeout: float
    ) -> paramiko.Transport:
        try:
            with ssh_errors():
                return login.open(reach, timeout, self._resources)
        except TransportError as reason:
            raise TransportError(f"the bastion {login.endpoint.address}: {reason}") from None

    def _keep_alive(self, client: paramiko.Transport, stream: Stream, closed: Event) -> None:
        while not closed.wait(KEEPALIVE_INTERVAL) and self._answers(
            client, stream, KEEPALIVE_TIMEOUT
        ):
            pass

    def _answers(self, client: paramiko.Transport, stream: Stream, timeout: float) -> bool:
        """Sends a keepalive, and closes the stream if no reply comes."""
        try:
            with _closing_after(timeout, stream), self._asking:
                client.global_request("keepalive@openssh.com")
        except LINK_FAILURES:
            return False
        return client.is_active()

    def _remote_path(self, path: str) -> str:
        """Spells a path so that it is neither taken for an option nor looked up in PATH."""
        if self._connection.windows:
            path = path.replace("\\", "/")
        if path.partition("/")[0] == "~":
            return f".{path[1:]}"
        absolute = path.startswith("/") or (self._connection.windows and path[1:2] == ":")
        return path if absolute else f"./{path}"

    @contextmanager
    def _uploading(self) -> Iterator[FileTransfer]:
        with ssh_errors():
            if self._files is None or (
                isinstance(self._files, Sftp) and self._files.channel.closed
            ):
                self._files = self._choose_files()
            try:
                yield self._files
            except BaseException:
                # Requests may be unanswered and files open.
                self._end_sftp()
                raise

    def _choose_files(self) -> FileTransfer:
        channel = self._open_channel()
        try:
            return Sftp(channel)
        except LINK_FAILURES:
            channel.close()
            return Scp(self._open_channel, self._connection.windows)

    def _end_sftp(self) -> None:
        if isinstance(files := self._files, Sftp):
            self._files = None
            files.channel.close()

    def _open_channel(self) -> paramiko.Channel:
        """Retries, since a server with `MaxSessions 1` refuses until the last one has closed."""
        if self._client is None:
            raise EOFError

        def make_room(_: Exception, seconds: float) -> None:
            self._end_sftp()
            sleep(seconds)

        open_session = partial(self._client.open_session, timeout=KEEPALIVE_TIMEOUT)
        return retry(open_session, paramiko.ChannelException, (0.01, 0.05, 0.25, 1), wait=make_room)

    def _command_channel(self) -> paramiko.Channel:
        channel = self._open_channel()
        if not self._connection.windows:
            try:
                channel.get_pty("xterm", 80, 40)
            except paramiko.SSHException:
                channel = self._open_channel()
        channel.set_combine_stderr(True)
        self._agent.offer(channel)
        return channel


@contextmanager
def _closing_after(seconds: float, stream: Stream) -> Iterator[None]:
    """Closes the stream if the block takes longer, which wakes all that wait for it."""
    timer = Timer(seconds, stream.close)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _follow(channel: paramiko.Channel, output: LineWriter, deadline: Deadline) -> int:
    channel.settimeout(POLL_INTERVAL)
    end = None
    while end is None or channel.closed or monotonic() < end:
        deadline.check()
        data = b""
        with suppress(TimeoutError):
            if not (data := channel.recv(1 << 20)):
                break
        output.write(data)
        if end is None and channel.exit_status_ready():
            end = monotonic() + _LINGER
    status = channel.recv_exit_status()
    if status < 0:
        raise TransportError(
            "the connection was lost or the script was killed, and there is no exit status. "
            "It may have run in part or in full, and was not sent again"
        )
    return status
