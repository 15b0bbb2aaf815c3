"""A web server on loopback that serves module archives and acts as a module registry."""

import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rigs.programs import require

HOST = "modules.example.com"


def packed(files, kind="zip"):
    """For a tar, a content may be a TarInfo's type and link target."""
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode=f"w:{kind.partition('.')[2]}") as archive:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), b""
            if isinstance(content, tuple):
                member.type, member.linkname = content
            else:
                data = content.encode()
                member.size, member.mode = len(data), 0o4755 if data[:2] == b"#!" else 0o600
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        answer = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        if isinstance(answer, list):
            answer = answer.pop(0)
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        if not isinstance(body, bytes):
            headers, body = {"Content-Type": "application/json"}, json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ModuleServer(ThreadingHTTPServer):
    """`pages` maps a path to a body, to (status, headers, body), or to a list of those in turn."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._tls = None
        self.pages = {}
        self.requests = []

    def use_tls(self, certificate):
        """Writes a certificate that only those who are told to will trust."""
        key = certificate.with_suffix(".key")
        options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=modules"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([require("openssl"), "req", *options.split(), *names], check=True)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)
        self.url = self.url.replace("http", "https")

    def get_request(self):
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, True) if self._tls else connection, address

    def cli_config(self):
        return f'host "{HOST}" {{\n  services = {{ "modules.v1" = "{self.url}/v1/" }}\n}}\n'

    def publish(self, version, files, module="acme/app/null"):
        listing = self.pages.setdefault(f"/v1/{module}/versions", {"modules": [{"versions": []}]})
        listing["modules"][0]["versions"].append({"version": version})
        link = {"X-Terraform-Get": f"/files/{version}.zip//top"}
        self.pages[f"/v1/{module}/{version}/download"] = (204, link, b"")
        self.pages[f"/files/{version}.zip"] = packed({f"top/{n}": c for n, c in files.items()})


@pytest.fixture
def server():
    with ModuleServer() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
