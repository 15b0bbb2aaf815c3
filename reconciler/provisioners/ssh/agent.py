"""The SSH agent that the stack's environment names. paramiko's own would take the process's."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import paramiko
from paramiko.agent import AgentKey, AgentSSH

from reconciler.language.diagnostics import error
from reconciler.provisioners.base import ProvisionerSession
from reconciler.provisioners.connection import Connection
from reconciler.provisioners.ssh.keys import public_keys
from reconciler.provisioners.transport import reason_of
from reconciler.provisioners.uploads import local_path

_TIMEOUT = 60
"""Seconds to wait for the agent. A hardware key may have to be touched first."""
_LONGEST_MESSAGE = 256 * 1024
"""OpenSSH's agent has the same limit."""


class _Identity(AgentKey):
    def asbytes(self) -> bytes:
        # paramiko would strip a certificate down to its key.
        return self.blob


class Agent:
    def __init__(self, connection: Connection, session: ProvisionerSession) -> None:
        self._required = connection.agent is True
        self._path = (
            "" if connection.agent is False else session.environment.get("SSH_AUTH_SOCK", "")
        )
        if self._required and not self._path:
            detail = "agent is true, but SSH_AUTH_SOCK is not set in the stack's environment."
            raise error("Invalid connection", detail, path=("agent",))
        self._name = connection.agent_identity
        self._preferred = _blobs_at(local_path(self._name, session)) if self._name else []

    @contextmanager
    def identities(self) -> Iterator[list[AgentKey]]:
        """`agent_identity` comes first, since a server hangs up after a few wrong keys."""
        with socket.socket(socket.AF_UNIX) as link:
            client = AgentSSH()
            try:
                if self._path:
                    link.settimeout(_TIMEOUT)
                    link.connect(self._path)
                    client._connect(link)  # type: ignore[attr-defined]
            except (OSError, paramiko.SSHException) as failure:
                if self._required:
                    detail = f"The agent at SSH_AUTH_SOCK cannot be used: {reason_of(failure)}."
                    raise error("No SSH agent", detail, path=("agent",)) from None
            keys = [_Identity(key.agent, key.blob, key.comment) for key in client.get_keys()]
            yield sorted(keys, key=lambda key: not self._is_preferred(key))

    def offer(self, channel: paramiko.Channel) -> None:
        """Forwards the agent to a command, but only if the connection says `agent = true`."""
        if self._required:
            channel.request_forward_agent(self._serve)

    def _is_preferred(self, key: AgentKey) -> bool:
        return key.blob in self._preferred or bool(self._name and key.comment.endswith(self._name))

    def _serve(self, channel: paramiko.Channel) -> None:
        Thread(target=self._relay, args=(channel,), name="ssh agent", daemon=True).start()

    def _relay(self, channel: paramiko.Channel) -> None:
        with suppress(OSError, EOFError), channel, socket.socket(socket.AF_UNIX) as link:
            link.settimeout(_TIMEOUT)
            link.connect(self._path)
            with channel.makefile("rb") as requests, link.makefile("rb") as replies:
                while 0 < (size := int.from_bytes(head := requests.read(4))) <= _LONGEST_MESSAGE:
                    link.sendall(head + requests.read(size))
                    head = replies.read(4)
                    channel.sendall(head + replies.read(int.from_bytes(head)))


def _blobs_at(path: Path) -> list[bytes]:
    blobs = []
    for suffix in ("", ".pub", "-cert.pub"):
        if (file := Path(f"{path}{suffix}")).is_file():
            with suppress(OSError):
                blobs += [key.blob for key in public_keys(file.read_text(errors="replace"))]
    return blobs
