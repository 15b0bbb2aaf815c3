"""What SFTP and scp have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

import paramiko

from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.uploads import Tree, Upload


class FileTransfer(ABC):
    @abstractmethod
    def put(self, source: Upload, destination: str, deadline: Deadline) -> None: ...

    @abstractmethod
    def put_script(self, source: Upload, path: str, deadline: Deadline) -> None:
        """Nobody else can read it at any time."""

    @abstractmethod
    def put_tree(self, tree: Tree, destination: str, deadline: Deadline) -> None:
        """As `cp -r` does it: a destination that is missing becomes the copy."""

    @abstractmethod
    def remove(self, path: str) -> None: ...


def send(channel: paramiko.Channel, data: bytes) -> None:
    """`sendall`, without its copy of all the rest after each packet."""
    at, size = 0, channel.out_max_packet_size
    while at < len(data):
        if not (sent := channel.send(data[at : at + size])):
            raise EOFError
        at += sent
