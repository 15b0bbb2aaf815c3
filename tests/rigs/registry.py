"""A provider registry and network mirror on loopback, whose releases are signed by real GnuPG."""

import hashlib
import io
import json
import subprocess
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from reconciler.providers.install.packages import ARCH, OS, PLATFORM
from tests.rigs.programs import require


class Signer:
    """A context manager. With a `time`, the key is made and used then, and lasts a day."""

    def __init__(self, algorithm="rsa2048", time=None):
        self._home = tempfile.TemporaryDirectory(prefix="gpg-")
        self._options = ["--faked-system-time", f"{time}!"] if time else []
        lasts = "1d" if time else "never"
        self._gpg("--passphrase", "", "--quick-generate-key", "Author", algorithm, "sign", lasts)
        self.key = self._gpg("--armor", "--comment", "A header", "--export").decode()
        require("gpgv")

    def extend(self):
        """Renews the key today, which `key` does not learn of. Gives the new public key."""
        self._options = []
        [revocation] = Path(self._home.name).glob("openpgp-revocs.d/*")
        self._gpg("--quick-set-expire", revocation.stem, "1y")
        return self._gpg("--armor", "--export").decode()

    def revoke(self):
        """Gives the revoked public key."""
        [revocation] = Path(self._home.name).glob("openpgp-revocs.d/*")
        self._gpg("--import", given=revocation.read_bytes().replace(b":-----BEGIN", b"-----BEGIN"))
        return self._gpg("--armor", "--export").decode()

    def sign(self, document):
        return self._gpg("--detach-sign", given=document)

    def _gpg(self, *arguments, given=b""):
        command = [require("gpg"), "--homedir", self._home.name, "--batch", *self._options]
        return subprocess.run(
            [*command, *arguments], input=given, capture_output=True, check=True
        ).stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run([require("gpgconf"), "--homedir", self._home.name, "--kill", "gpg-agent"])
        self._home.cleanup()


def archive_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


class ProviderRegistry:
    """A context manager. `documents` is what it serves, by path, and may be tampered with."""

    def __init__(self, signer):
        self.signer = signer
        self.documents = {}
        self.requests = []
        """Each path, with its Authorization header."""
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                registry.requests.append((self.path, self.headers["Authorization"]))
                found = registry.documents.get(self.path)
                body = found if isinstance(found, bytes) else json.dumps(found).encode()
                self.send_response(404 if found is None else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def as_registry(self):
        """CLI configuration that sends every host that the tests name here."""
        hosts = ("registry.opentofu.org", "registry.terraform.io", "example.com")
        services = f'services = {{ "providers.v1" = "{self.url}/v1/" }}'
        return "".join(f'host "{host}" {{\n  {services}\n}}\n' for host in hosts)

    def as_mirror(self):
        return (
            f'provider_installation {{\n network_mirror {{\n url = "{self.url}/mirror/"\n }}\n}}\n'
        )

    def publish(self, address, version, archive):
        """Gives the release's download document."""
        stem = f"terraform-provider-{address.type}_{version}"
        name, digest = f"{stem}_{PLATFORM}.zip", hashlib.sha256(archive).hexdigest()
        sums = f"{digest}  {name}\n{'0' * 64}  {stem}_plan9_386.zip\n".encode()
        base = f"/v1/{address.namespace}/{address.type}"
        download = {
            "protocols": ["5.0"],
            "os": OS,
            "arch": ARCH,
            "filename": name,
            "shasum": digest,
            "download_url": f"/files/{name}",
            "shasums_url": f"{self.url}/files/{stem}_SHA256SUMS",
            "shasums_signature_url": f"/files/{stem}_SHA256SUMS.sig",
            "signing_keys": {"gpg_public_keys": [{"ascii_armor": self.signer.key}]},
        }
        mirrored = {"url": f"/files/{name}", "hashes": [f"zh:{digest}"]}
        self.documents |= {
            f"/files/{name}": archive,
            f"/files/{stem}_SHA256SUMS": sums,
            f"/files/{stem}_SHA256SUMS.sig": self.signer.sign(sums),
            f"{base}/{version}/download/{OS}/{ARCH}": download,
            f"/mirror/{address}/{version}.json": {"archives": {PLATFORM: mirrored}},
        }
        listed = {"version": version, "protocols": ["5.0"], "platforms": [{"os": OS, "arch": ARCH}]}
        self.documents.setdefault(f"{base}/versions", {"versions": []})["versions"].append(listed)
        index = self.documents.setdefault(f"/mirror/{address}/index.json", {"versions": {}})
        index["versions"][version] = {}
        return download

    def downloads(self):
        return [path for path, _ in self.requests if path.endswith(".zip")]
