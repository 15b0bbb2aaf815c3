"""A loopback relay in front of one port. It can play a proxy, and cut or freeze its links."""

import base64
import select
import socket
import threading
from contextlib import suppress

LOGIN = ("proxy user", "proxy-secret")


class Relay:
    def __init__(self, to, proxy=None, tls=None):
        self.to = to
        self.asked_for = []
        self._greet = {"http": self._http, "socks5": self._socks, None: lambda _: True}[proxy]
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._links = []
        self._frozen = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._links.append(self._listener)
        self.cut()
        self._listener.close()

    def cut(self):
        for link in list(self._links):
            with suppress(OSError):
                socket.socket.shutdown(link, socket.SHUT_RDWR)

    def freeze(self):
        """The open links lose all that is sent from now on, and nobody is told."""
        self._frozen.update(self._links)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with suppress(OSError, ValueError):
            if self._tls:
                near = self._tls.wrap_socket(near, server_side=True)
            with near, socket.create_connection(("127.0.0.1", self.to)) as far:
                if not self._greet(near):
                    return
                self._links += [near, far]
                for link in (near, far):
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for link in select.select([near, far], [], [])[0]:
                        if not (data := link.recv(1 << 16)):
                            return
                        if link not in self._frozen:
                            (far if link is near else near).sendall(data)

    def _http(self, near):
        request = near.recv(4096).decode()
        self.asked_for.append(request.split()[1])
        token = base64.b64encode(":".join(LOGIN).encode()).decode()
        known = f"Proxy-Authorization: Basic {token}\r\n" in request
        near.sendall(b"HTTP/1.1 %s\r\n\r\n" % (b"200 OK" if known else b"407 Who are you"))
        return known

    def _socks(self, near):
        near.recv(16)
        near.sendall(b"\5\2")
        known = near.recv(600) == b"\1" + b"".join(bytes([len(x)]) + x.encode() for x in LOGIN)
        near.sendall(b"\1\0" if known else b"\1\1")
        if known:
            request = near.recv(300)
            host = request[5:-2].decode() if request[3] == 3 else socket.inet_ntoa(request[4:8])
            self.asked_for.append(f"{host}:{int.from_bytes(request[-2:])}")
            near.sendall(b"\5\0\0\1" + bytes(6))
        return known
