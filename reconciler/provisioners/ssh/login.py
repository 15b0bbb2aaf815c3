"""Logs in over a byte stream, to the target and to the bastion alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import paramiko

from reconciler.provisioners.base import ProvisionerSession
from reconciler.provisioners.connection import Endpoint
from reconciler.provisioners.ssh.agent import Agent
from reconciler.provisioners.ssh.algorithms import Client
from reconciler.provisioners.ssh.host_keys import CERTIFICATE_ALGORITHMS, HostKeys
from reconciler.provisioners.ssh.keys import private_key
from reconciler.provisioners.transport import TransportError, reason_of

LINK_FAILURES = (OSError, EOFError, paramiko.SSHException)

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


@contextmanager
def ssh_errors() -> Iterator[None]:
    try:
        yield
    except LINK_FAILURES as failure:
        raise TransportError(reason_of(failure)) from None


class Login:
    def __init__(self, endpoint: Endpoint, agent: Agent, session: ProvisionerSession) -> None:
        self.endpoint = endpoint
        self._agent = agent
        self._key = private_key(endpoint)
        self._host_keys = HostKeys(endpoint, session.host_keys)

    def open(self, dial: Callable[[], Any], timeout: float, stack: ExitStack) -> paramiko.Transport:
        """Logs in over a new stream from `dial`, and adds what has to be closed to `stack`."""
        host_keys = self._host_keys
        client = _greet(dial(), host_keys.algorithms, timeout, stack)
        shown = client.get_remote_server_key()
        if not host_keys.accepts(shown):
            client.close()
            if not host_keys.configured:
                raise host_keys.mismatch(shown)
            # The configured key may be an authority's, and a certificate is shown only on request.
            try:
                client = _greet(dial(), CERTIFICATE_ALGORITHMS, timeout, stack)
            except (TransportError, *LINK_FAILURES):
                raise host_keys.mismatch(shown) from None
            if not host_keys.accepts(client.get_remote_server_key()):
                raise host_keys.mismatch(shown)
        self._authenticate(client)
        host_keys.pin(shown)
        return client

    def _authenticate(self, client: paramiko.Transport) -> None:
        user = self.endpoint.user
        ways: list[tuple[str, Callable[[], list[str]]]] = []
        if self._key:
            ways.append(("the private key", partial(client.auth_publickey, user, self._key)))
        if password := self.endpoint.password:
            ways.append(("the password", partial(client.auth_password, user, password)))
        with self._agent.identities() as keys:
            ways += [("the agent's keys", partial(client.auth_publickey, user, k)) for k in keys]
            _try_each([way for _, way in ways] or [partial(client.auth_none, user)], client)
        if not client.is_authenticated():
            tried = " and ".join(dict.fromkeys(name for name, _ in ways))
            lacking = "the connection has no password, private_key or agent"
            raise TransportError(
                f"the login of {user} was refused"
                + (f" with {tried}" if tried else f", and {lacking}")
            )


def _try_each(ways: list[Callable[[], list[str]]], client: paramiko.Transport) -> None:
    for way in ways:
        if client.is_authenticated() or not client.is_active():
            return
        with suppress(*LINK_FAILURES):
            if way():
                # It was accepted, and the server wants a second factor too.
                _try_each([other for other in ways if other is not way], client)
                return


def _greet(
    stream: Any, algorithms: tuple[str, ...], timeout: float, stack: ExitStack
) -> paramiko.Transport:
    stack.callback(_close, stream)
    client = Client(stream, algorithms)
    stack.callback(_close, client)
    client.banner_timeout = client.handshake_timeout = timeout
    client.auth_timeout = max(timeout, client.auth_timeout or 0)
    try:
        client.start_client(timeout=timeout)
    except (ValueError, KeyError, IndexError):
        raise TransportError("the answer was not valid SSH") from None
    if not client.initial_kex_done:
        raise TimeoutError
    return client


def _close(link: Any) -> None:
    with suppress(*LINK_FAILURES):
        link.close()
