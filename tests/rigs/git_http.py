"""Git's own HTTP backend on loopback, behind a token, with the downloads of Git LFS."""

import base64
import hashlib
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rigs.git import ISOLATED


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        server.logins.append(login.decode())
        server.answering.wait(30)
        if server.redirect:
            return self.answer(302, {"Location": server.redirect + self.path})
        if server.token and login.decode().partition(":")[2] != server.token:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        path, _, query = self.path.partition("?")
        if path.endswith("/info/lfs/objects/batch"):
            objects = [self.offer(**one) for one in json.loads(body)["objects"]]
            kind = {"Content-Type": "application/vnd.git-lfs+json"}
            return self.answer(200, kind, json.dumps({"objects": objects}).encode())
        if path.startswith("/large/"):
            return self.answer(200, {}, server.large_files[path.removeprefix("/large/")])
        environment = {
            **ISOLATED,
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=environment, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def offer(self, oid, size):
        if oid not in self.server.large_files:
            return {"oid": oid, "size": size, "error": {"code": 404, "message": "No such object"}}
        download = {"href": f"{self.server.url}/large/{oid}"}
        return {"oid": oid, "size": size, "actions": {"download": download}}

    def do_POST(self):
        self.do_GET()

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def lfs_pointer(content, files=None):
    """Returns what is committed in place of the content, which it adds to `files` by its id."""
    oid = hashlib.sha256(content).hexdigest()
    if files is not None:
        files[oid] = content
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


@contextmanager
def serve_http(root, token="", tls=None):
    """Serves each repository under `root` at `server.url/NAME`. Clear `answering` to hang it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        server.root, server.token, server.logins, server.redirect = root, token, [], ""
        server.large_files = {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        server.answering = threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
