"""The writing half of SFTP version 3, with many requests in flight.

paramiko's client waits out several round trips for each file and sends each request as a packet
of its own. Here requests are sent in bulk, and a whole batch of files costs one round trip.
"""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Sequence
from enum import IntEnum
from itertools import count, groupby

import paramiko

from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.ssh.files import FileTransfer, send
from reconciler.provisioners.transport import TransportError
from reconciler.provisioners.uploads import DIRECTORY_MODE, FILE_MODE, SCRIPT_MODE, Tree, Upload

_WRITE_BYTES = 32 * 1024
"""The largest write that every SFTP server must accept."""
_BUFFER_BYTES = 256 * 1024
_IN_FLIGHT = 256
_OPEN_FILES = 32
_LONGEST_REPLY = 256 * 1024

_WRITE_ONLY, _CREATE, _TRUNCATE, _EXCLUSIVE = 0x02, 0x08, 0x10, 0x20
_HAS_SIZE, _HAS_OWNER, _HAS_MODE = 1, 2, 4
_REASONS = {2: "No such file or directory", 3: "Permission denied"}


class _Packet(IntEnum):
    INIT = 1
    VERSION = 2
    OPEN = 3
    CLOSE = 4
    WRITE = 6
    REMOVE = 13
    MKDIR = 14
    STAT = 17
    STATUS = 101
    HANDLE = 102
    ATTRS = 105
    EXTENDED = 200
    EXTENDED_REPLY = 201


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _path(path: str) -> bytes:
    return _string(os.fsencode(path))


_LIMITS = _string(b"limits@openssh.com")
"""An extension that gives the largest packet, read and write, in that order."""


class Sftp(FileTransfer):
    def __init__(self, channel: paramiko.Channel) -> None:
        """Raises one of paramiko's errors, or EOFError, if the server has no SFTP."""
        self.channel = channel
        self._numbers = count()
        self._outgoing = bytearray()
        self._incoming = bytearray()
        self._replies: dict[int, tuple[int, bytes]] = {}
        self._unchecked: list[tuple[int, str]] = []
        channel.invoke_subsystem("sftp")
        send(channel, struct.pack(">IBI", 5, _Packet.INIT, 3))
        greeting = self._packet()
        if greeting[0] != _Packet.VERSION:
            raise EOFError
        self._tells_limits = _LIMITS in greeting
        self._write_bytes = _WRITE_BYTES

    def put(self, source: Upload, destination: str, deadline: Deadline) -> None:
        if self._is_directory(self._send(_Packet.STAT, _path(destination))):
            destination = f"{destination.rstrip('/')}/{source.name}"
        elif destination.endswith("/"):
            raise TransportError(f"{destination}: No such directory")
        self._write([(source, destination)], _TRUNCATE, FILE_MODE, deadline)

    def put_script(self, source: Upload, path: str, deadline: Deadline) -> None:
        # A file left there would keep its mode and its owner, and a link would be followed.
        self.remove(path)
        self._write([(source, path)], _EXCLUSIVE, SCRIPT_MODE, deadline)

    def put_tree(self, tree: Tree, destination: str, deadline: Deadline) -> None:
        if not self._is_directory(self._send(_Packet.STAT, _path(destination))):
            self._make_directories([destination])
        elif tree.name:
            destination = f"{destination.rstrip('/')}/{tree.name}"
            self._make_directories([destination])
        root = destination.rstrip("/")
        # A server may reorder requests about different paths, so each depth waits for the last.
        directories = sorted((len(e.steps), e.path) for e in tree.entries if e.file is None)
        for _, level in groupby(directories, key=lambda item: item[0]):
            self._make_directories([f"{root}/{path}" for _, path in level])
        files = [(entry.file, f"{root}/{entry.path}") for entry in tree.entries if entry.file]
        self._write(files, _TRUNCATE, FILE_MODE, deadline)

    def remove(self, path: str) -> None:
        self._reply(self._send(_Packet.REMOVE, _path(path)))

    def _make_directories(self, paths: Sequence[str]) -> None:
        mode = struct.pack(">II", _HAS_MODE, DIRECTORY_MODE)
        for at in range(0, len(paths), _IN_FLIGHT):
            asked = [
                (p, self._send(_Packet.MKDIR, _path(p) + mode)) for p in paths[at : at + _IN_FLIGHT]
            ]
            # Version 3 has no status for "it exists".
            refused = [(p, why) for p, number in asked if (why := _error(*self._reply(number)))]
            stats = [self._send(_Packet.STAT, _path(path)) for path, _ in refused]
            for (path, why), number in zip(refused, stats, strict=True):
                if not self._is_directory(number):
                    raise TransportError(f"the directory {path} cannot be made: {why}")

    def _write(
        self, files: Sequence[tuple[Upload, str]], flag: int, mode: int, deadline: Deadline
    ) -> None:
        how = struct.pack(">III", _WRITE_ONLY | _CREATE | flag, _HAS_MODE, mode)
        for at in range(0, len(files), _OPEN_FILES):
            batch = files[at : at + _OPEN_FILES]
            opens = [self._send(_Packet.OPEN, _path(path) + how) for _, path in batch]
            replies = [self._reply(number) for number in opens]
            # Opening has emptied these files, so each is written even if another was refused.
            for (source, path), (kind, handle) in zip(batch, replies, strict=True):
                if kind == _Packet.HANDLE:
                    self._fill(handle, source, path, deadline)
            for (_, path), (kind, body) in zip(batch, replies, strict=True):
                if kind != _Packet.HANDLE:
                    self._check(0)
                    raise TransportError(f"{path}: {_error(kind, body)}")
        self._check(0)

    def _fill(self, handle: bytes, source: Upload, path: str, deadline: Deadline) -> None:
        if self._tells_limits and source.size > _BUFFER_BYTES:
            self._learn_limits()
        offset = 0
        for piece in source.pieces(self._write_bytes):
            deadline.check()
            place = handle + struct.pack(">QI", offset, len(piece))
            self._unchecked.append((self._send(_Packet.WRITE, place, piece), path))
            offset += len(piece)
            if len(self._unchecked) >= _IN_FLIGHT:
                self._check(_IN_FLIGHT // 2)
        self._unchecked.append((self._send(_Packet.CLOSE, handle), path))
        if len(self._unchecked) >= _IN_FLIGHT:
            self._check(_IN_FLIGHT // 2)

    def _learn_limits(self) -> None:
        self._tells_limits = False
        kind, limits = self._reply(self._send(_Packet.EXTENDED, _LIMITS))
        if kind == _Packet.EXTENDED_REPLY:
            self._write_bytes = min(int.from_bytes(limits[16:24]) or _WRITE_BYTES, _BUFFER_BYTES)

    def _check(self, leaving: int) -> None:
        """Checks the replies to writes and closes, except for the newest `leaving` of them."""
        due = len(self._unchecked) - leaving
        for number, path in self._unchecked[:due]:
            if why := _error(*self._reply(number)):
                raise TransportError(f"{path}: {why}")
        del self._unchecked[:due]

    def _is_directory(self, reply: int) -> bool:
        kind, body = self._reply(reply)
        flags = int.from_bytes(body[:4])
        at = 4 + 8 * bool(flags & _HAS_SIZE) + 8 * bool(flags & _HAS_OWNER)
        known = kind == _Packet.ATTRS and bool(flags & _HAS_MODE)
        return known and stat.S_ISDIR(int.from_bytes(body[at : at + 4]) & 0xFFFF)

    def _send(self, kind: _Packet, body: bytes, data: bytes = b"") -> int:
        number = next(self._numbers)
        self._outgoing += struct.pack(">IBI", 5 + len(body) + len(data), kind, number) + body
        self._outgoing += data
        if len(self._outgoing) >= _BUFFER_BYTES:
            self._flush()
        return number

    def _flush(self) -> None:
        send(self.channel, bytes(self._outgoing))
        self._outgoing.clear()

    def _reply(self, number: int) -> tuple[int, bytes]:
        while number not in self._replies:
            self._flush()
            packet = self._packet()
            self._replies[int.from_bytes(packet[1:5])] = packet[0], packet[5:]
        return self._replies.pop(number)

    def _packet(self) -> bytes:
        size = int.from_bytes(self._read(4))
        if not 5 <= size <= _LONGEST_REPLY:
            raise EOFError("the answer is not SFTP")
        return self._read(size)

    def _read(self, size: int) -> bytes:
        while len(self._incoming) < size:
            if not (data := self.channel.recv(_LONGEST_REPLY)):
                raise EOFError
            self._incoming += data
        data = bytes(self._incoming[:size])
        del self._incoming[:size]
        return data


def _error(kind: int, body: bytes) -> str:
    """Describes the failure that a reply reports, or returns "" for a success."""
    if kind != _Packet.STATUS:
        return "the answer is not SFTP"
    code = int.from_bytes(body[:4])
    said = body[8 : 8 + int.from_bytes(body[4:8])].decode(errors="replace")
    if said == "Failure":
        said = "Failure (the disk may be full, or the name be taken by another kind of file)"
    return (_REASONS.get(code) or said or f"SFTP status {code}") if code else ""
