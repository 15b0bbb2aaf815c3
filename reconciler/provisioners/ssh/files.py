"""The interface for uploads over SSH, which SFTP and scp both implement."""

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
        """Uploads a script so that no other user can read it at any time."""

    @abstractmethod
    def put_tree(self, tree: Tree, destination: str, deadline: Deadline) -> None:
        """Uploads a directory. As with `cp -r`, a missing destination becomes the copy."""

    @abstractmethod
    def remove(self, path: str) -> None: ...


def send(channel: paramiko.Channel, data: bytes) -> None:
    """Sends all the data. paramiko's `sendall` would copy the remainder after each packet."""
    at, size = 0, channel.out_max_packet_size
    while at < len(data):
        if not (sent := channel.send(data[at : at + size])):
            raise EOFError
        at += sent
