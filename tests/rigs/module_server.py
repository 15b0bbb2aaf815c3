"""A web server on loopback that serves module archives and acts as a module registry."""

import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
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
        self.pages = {}
        self.requests = []

    def cli_config(self):
        return f'host "{HOST}" {{\n  services = {{ "modules.v1" = "{self.url}/v1/" }}\n}}\n'

    def publish(self, version, files, module="acme/app/null"):
        listing = self.pages.setdefault(f"/v1/{module}/versions", {"modules": [{"versions": []}]})
        listing["modules"][0]["versions"].append({"version": version})
        link = {"X-Terraform-Get": f"/files/{version}.zip//*"}
        self.pages[f"/v1/{module}/{version}/download"] = (204, link, b"")
        self.pages[f"/files/{version}.zip"] = packed({f"top/{n}": c for n, c in files.items()})


@pytest.fixture
def server():
    with ModuleServer() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
