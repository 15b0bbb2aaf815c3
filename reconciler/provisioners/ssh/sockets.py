"""The byte stream under SSH: a TCP connection, direct or through a proxy.

The two handshakes are written out, although PySocks is installed for botocore. Its CONNECT has no
TLS and reads through a buffer, which loses the server's greeting. Its SOCKS 5 encodes a length of
128 or more wrongly, and does not send a user whose password is empty.
"""

from __future__ import annotations

import select
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from threading import Lock
from typing import TypeVar

from reconciler.provisioners.connection import Connection, Endpoint
from reconciler.provisioners.transport import TransportError, reason_of

_T = TypeVar("_T")
_QUICKACK = getattr(socket, "TCP_QUICKACK", None)
_LONGEST_PROXY_ANSWER = 16 * 1024


class Stream:
    """What paramiko needs of a socket, for one thread that reads while another writes."""

    def __init__(self, link: socket.socket) -> None:
        link.setblocking(False)
        self._link = link
        self._timeout = 0.0
        self._closed = False
        """paramiko reads this, as it would a socket's."""
        self._lock = Lock()
        """TLS allows one call at a time, so waiting is done outside the calls."""

    def settimeout(self, seconds: float) -> None:
        self._timeout = seconds

    def recv(self, size: int) -> bytes:
        return self._when_ready(select.POLLIN, lambda: self._link.recv(size))

    def send(self, data: bytes) -> int:
        return self._when_ready(select.POLLOUT, lambda: self._link.send(data))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            with suppress(OSError):
                self._link.shutdown(socket.SHUT_RDWR)
            self._link.close()

    def _when_ready(self, event: int, call: Callable[[], _T]) -> _T:
        while True:
            with self._lock:
                try:
                    return call()
                except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    ready = select.poll()
                    ready.register(self._link, event)
                if _QUICKACK and event == select.POLLIN:
                    # sshd leaves Nagle's algorithm on: a delayed ACK would stall it for 40 ms.
                    self._link.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
            if not ready.poll(self._timeout * 1000):
                raise TimeoutError


def dial(
    to: Endpoint, connection: Connection, environment: Mapping[str, str], timeout: float
) -> Stream:
    proxy = connection.proxy
    first = proxy or to
    link = None
    try:
        link = socket.create_connection((first.host, first.port), timeout)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if proxy:
            if connection.proxy_scheme == "https":
                trust = ssl.create_default_context(cafile=environment.get("SSL_CERT_FILE") or None)
                link = trust.wrap_socket(link, server_hostname=proxy.host)
            (_socks if connection.proxy_scheme == "socks5" else _tunnel)(link, proxy, to)
        return Stream(link)
    except (OSError, UnicodeError) as failure:
        if link is not None:
            link.close()
        where = f"the proxy {proxy.address}: " if proxy else ""
        raise TransportError(where + reason_of(failure)) from None


def _read(link: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := link.recv(size - len(data))):
            raise OSError("it closed the connection")
        data += piece
    return data


def _tunnel(link: socket.socket, proxy: Endpoint, to: Endpoint) -> None:
    address = (
        to.address.encode() if to.host.isascii() else b"%s:%d" % (to.host.encode("idna"), to.port)
    )
    lines = [b"CONNECT %s HTTP/1.1" % address, b"Host: " + address]
    if proxy.user:
        login = b64encode(f"{proxy.user}:{proxy.password}".encode())
        lines.append(b"Proxy-Authorization: Basic " + login)
    link.sendall(b"\r\n".join([*lines, b"", b""]))
    # The server's greeting follows at once, and a buffered reader would swallow it.
    answer = b""
    while not answer.endswith((b"\r\n\r\n", b"\n\n")):
        if len(answer) > _LONGEST_PROXY_ANSWER:
            raise OSError("its answer is not HTTP")
        answer += _read(link, 1)
    status = answer.splitlines()[0].partition(b" ")[2].decode(errors="replace")
    if not status.startswith("2"):
        raise OSError(f"it answered {status[:100]}")


def _socks(link: socket.socket, proxy: Endpoint, to: Endpoint) -> None:
    """Does the SOCKS 5 handshake of RFC 1928, with the password login of RFC 1929."""
    link.sendall(b"\5\2\0\2" if proxy.user else b"\5\1\0")
    method = _read(link, 2)
    if method == b"\5\2" and proxy.user:
        link.sendall(b"\1" + _counted(proxy.user.encode()) + _counted(proxy.password.encode()))
        if _read(link, 2)[1]:
            raise OSError("it refused the user or password")
    elif method != b"\5\0":
        raise OSError("it wants another kind of login, or is not SOCKS 5")
    try:
        packed = ip_address(to.host).packed
        address = (b"\1" if len(packed) == 4 else b"\4") + packed
    except ValueError:
        address = b"\3" + _counted(to.host.encode("idna"))
    link.sendall(b"\5\1\0" + address + to.port.to_bytes(2))
    _, refusal, _, kind = _read(link, 4)
    if refusal:
        raise OSError(f"it could not reach the host (SOCKS reply {refusal})")
    _read(link, ({1: 4, 4: 16}.get(kind) or _read(link, 1)[0]) + 2)


def _counted(data: bytes) -> bytes:
    if len(data) > 255:
        raise OSError("SOCKS takes names and passwords of at most 255 bytes")
    return bytes([len(data)]) + data
