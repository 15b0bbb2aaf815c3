"""The sending half of scp, for servers without SFTP.

A file's bytes are sent only once its header has been accepted: the far end would read the bytes of
a refused file as orders. All else is sent ahead, so a file costs one round trip.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from shlex import quote

import paramiko

from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.ssh.files import FileTransfer, send
from reconciler.provisioners.transport import TransportError
from reconciler.provisioners.uploads import DIRECTORY_MODE, FILE_MODE, SCRIPT_MODE, Tree, Upload
from reconciler.provisioners.windows import removal

_PIECE_BYTES = 256 * 1024
_LONGEST_REASON = 2000
_LINE_TIMEOUT = 2.0
_NOT_FOUND = 127


class _NoDirectoryError(TransportError):
    """scp refused its target, before anything was sent."""


class _Sink:
    def __init__(self, channel: paramiko.Channel, deadline: Deadline) -> None:
        self._channel = channel
        self._deadline = deadline
        self._outgoing = b""
        self._pending_acks = 0
        self._expect_ack(_NoDirectoryError)

    def file(self, source: Upload, name: str, mode: int) -> None:
        self._command(b"C%04o %d " % (mode, source.size), name)
        self.flush()
        for piece in source.pieces(_PIECE_BYTES):
            self._deadline.check()
            send(self._channel, self._outgoing)
            self._outgoing = piece
        self._outgoing += b"\0"
        self._pending_acks += 1

    def tree(self, tree: Tree, name: str) -> None:
        if name:
            self._enter(name)
        depth = 0
        for entry in tree.entries:
            for _ in range(depth + 1 - len(entry.steps)):
                self._command(b"E", "")
            depth = len(entry.steps) - bool(entry.file)
            if entry.file:
                self.file(entry.file, entry.steps[-1], FILE_MODE)
            else:
                self._enter(entry.steps[-1])
        for _ in range(depth + bool(name)):
            self._command(b"E", "")

    def flush(self) -> None:
        send(self._channel, self._outgoing)
        self._outgoing = b""
        for _ in range(self._pending_acks):
            self._expect_ack(TransportError)
        self._pending_acks = 0

    def _enter(self, name: str) -> None:
        self._command(b"D%04o 0 " % DIRECTORY_MODE, name)
        # If it is refused, the files that follow would land in the directory above.
        self.flush()

    def _command(self, head: bytes, name: str) -> None:
        if "\n" in name:
            raise TransportError(f"the server has only scp, which cannot send the name {name!r}")
        self._outgoing += head + os.fsencode(name) + b"\n"
        self._pending_acks += 1

    def _rest_of_line(self) -> bytes:
        """Reads on with a timeout, since a login script's output need not end in a newline."""
        line = b""
        self._channel.settimeout(_LINE_TIMEOUT)
        with suppress(TimeoutError):
            while b"\n" not in line and len(line) < _LONGEST_REASON:
                if not (data := self._channel.recv(_LONGEST_REASON)):
                    break
                line += data
        return line.partition(b"\n")[0]

    def _expect_ack(self, refusal: type[TransportError]) -> None:
        answer = self._channel.recv(1)
        if answer == b"\0":
            return
        if answer:
            line = answer + self._rest_of_line()
            said = line.lstrip(b"\1\2").decode(errors="replace").strip()
            if answer in b"\1\2":
                raise refusal(said.removeprefix("scp: "))
            raise TransportError(f"the login prints {said!r}, which breaks SFTP and scp")
        if self._channel.recv_exit_status() == _NOT_FOUND:
            raise TransportError("the server has neither SFTP nor an scp program")
        reason = self._channel.recv_stderr(_LONGEST_REASON)
        raise refusal(reason.decode(errors="replace").strip() or "the connection was closed")


class Scp(FileTransfer):
    def __init__(self, open_channel: Callable[[], paramiko.Channel], windows: bool) -> None:
        self._open_channel = open_channel
        self._windows = windows

    def put(self, source: Upload, destination: str, deadline: Deadline) -> None:
        flags = "-d -t" if destination.endswith("/") else "-t"
        with self._sink(flags, destination, deadline) as sink:
            sink.file(source, source.name, FILE_MODE)

    def put_script(self, source: Upload, path: str, deadline: Deadline) -> None:
        directory, name = posixpath.split(path)
        # -p gives the mode to a file that is already there, too.
        with self._sink("-p -d -t", directory or ".", deadline) as sink:
            sink.file(source, name, SCRIPT_MODE)

    def put_tree(self, tree: Tree, destination: str, deadline: Deadline) -> None:
        try:
            with self._sink("-r -d -t", destination, deadline) as sink:
                sink.tree(tree, tree.name)
        except _NoDirectoryError:
            parent, name = posixpath.split(destination.rstrip("/"))
            with self._sink("-r -d -t", parent or ".", deadline) as sink:
                sink.tree(tree, name)

    def remove(self, path: str) -> None:
        with self._open_channel() as channel:
            channel.exec_command(removal(path) if self._windows else f"rm -f {quote(path)}")
            channel.shutdown_write()
            channel.recv_exit_status()

    @contextmanager
    def _sink(self, flags: str, target: str, deadline: Deadline) -> Iterator[_Sink]:
        if self._windows and any(character in target for character in '"%$`'):
            raise TransportError('the server has only scp, which takes no " % $ or ` on Windows')
        quoted = f'"{target}"' if self._windows else quote(target)
        with self._open_channel() as channel:
            channel.exec_command(f"scp {flags} {quoted}")
            sink = _Sink(channel, deadline)
            yield sink
            sink.flush()
            channel.shutdown_write()
            if channel.recv_exit_status():
                raise TransportError("scp did not confirm the upload")
