"""A web server on loopback whose answers a function gives, often by forwarding to an emulator.

It speaks HTTP and HTTPS on one port. It is also a proxy that answers every request itself, so
that clients can use names under `.test` without any look-up.
"""

import contextlib
import datetime
import http.client
import ipaddress
import json
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_NAMES = ("localhost", "*.blob.azure.test", "*.cloud.test")
_FRAMING = ("connection", "content-length", "date", "expect", "server", "transfer-encoding")
_TLS_HANDSHAKE = b"\x16"


class Certificate:
    """Signed by `issuer`, or else an authority of its own. Both files are PEM."""

    def __init__(self, folder, name, issuer=None, key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        signer, loopback = issuer or self, x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        builder = x509.CertificateBuilder(
            signer.subject,
            self.subject,
            self.key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        for extension in (
            x509.BasicConstraints(ca=issuer is None, path_length=None),
            x509.SubjectAlternativeName([loopback, *map(x509.DNSName, _NAMES)]),
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()),
            x509.KeyUsage(True, False, False, False, False, issuer is None, False, False, False),
        ):
            is_critical = isinstance(extension, x509.BasicConstraints)
            builder = builder.add_extension(extension, is_critical)
        self.certificate = builder.sign(signer.key, hashes.SHA256())
        self.path, self.key_path = folder / f"{name}.crt", folder / f"{name}.key"
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.path.write_bytes(self.certificate.public_bytes(pem))
        self.key_path.touch(0o600)
        self.key_path.write_bytes(
            self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        )


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("authority"), "authority")


class Request:
    def __init__(self, method, target, headers, body, client):
        self.method, self.headers, self.body, self.client = method, headers, body, client
        parts = urlsplit(target)
        self.target = parts._replace(scheme="", netloc="").geturl()
        self.path, self.query = unquote(parts.path), dict(parse_qsl(parts.query))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    def forward(self, port):
        headers = {k: v for k, v in self.headers.items() if k.lower() != "transfer-encoding"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(self.method, self.target, self.body or None, headers)
            response = connection.getresponse()
            return response.status, response.read(), dict(response.getheaders())


class Front:
    """`answer` takes a request, and gives a status, a body (bytes or JSON data) and headers.

    A test sets `intercept` to another such function, which returns None to let a request pass.
    """

    def __init__(self, answer, authority):
        self.answer, self.intercept, self.requests = answer, lambda _: None, []
        certificate = Certificate(authority.path.parent, "server", authority)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.path)
        self.tls.load_cert_chain(certificate.path, certificate.key_path)
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.front = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url, self.tls_url = f"http://{self.host}", f"https://{self.host}"
        self.environment = {
            "HTTP_PROXY": self.url,
            "HTTPS_PROXY": self.url,
            "SSL_CERT_FILE": str(authority.path),
        }
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up, or refuse the certificate.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            self.request = self.server.front.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.setup()
        self.close_connection = False

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _serve(self):
        front = self.server.front
        client = isinstance(self.request, ssl.SSLSocket) and self.request.getpeercert()
        request = Request(self.command, self.path, self.headers, self._body(), client)
        front.requests.append(request)
        status, body, *rest = front.intercept(request) or front.answer(request)
        headers = rest[0] if rest else {}
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in headers.items():
            if name.lower() not in _FRAMING:
                self.send_header(name, value)
        stated = {name.lower(): value for name, value in headers.items()}.get("content-length", 0)
        self.send_header("Content-Length", stated if self.command == "HEAD" else len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass
