"""A WinRS endpoint on loopback, with Basic, sealed NTLM and TLS.

PowerShell command lines run in real `pwsh`. There is no cmd.exe, so a batch file is given to `sh`,
and tests keep to what both understand. The drive `C:` is a directory of that name.
"""

import base64
import datetime
import ipaddress
import os
import re
import signal
import ssl
import subprocess
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import spnego
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rigs.programs import require

USER, PASSWORD = "Administrator", "wïn-secret-7731"
LONGEST_COMMAND, LARGEST_ENVELOPE = 8191, 150 * 1024
QUIET = 2150858793
SHELL = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell"
SEALED = "application/HTTP-SPNEGO-session-encrypted"
BOUNDARY = b"--Encrypted Boundary"
OCTETS = b"\tContent-Type: application/octet-stream\r\n"


def certificate(directory):
    """A self-signed certificate for 127.0.0.1: its path, and a server's context that uses it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, uuid.uuid4().hex)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    path, key_path = directory / "certificate.pem", directory / "key.pem"
    path.write_bytes(made.public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_path)
    return path, context


class FaultError(Exception):
    pass


class Command:
    def __init__(self, arguments, directory):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            arguments,
            cwd=directory,
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(directory.parent),
                "TEMP": "C:\\Users\\it's $env:me\\Temp",
                "ProgramFiles(x86)": "C:\\Program Files (x86)",
                "POWERSHELL_TELEMETRY_OPTOUT": "1",
                "POWERSHELL_UPDATECHECK": "Off",
                "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
            },
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        self._news = threading.Condition()
        self._chunks, self._open = [], 2
        for name in ("stdout", "stderr"):
            threading.Thread(target=self._read, args=(name,), daemon=True).start()

    def _read(self, name):
        with getattr(self.process, name) as stream:
            while True:
                data = stream.read1(1 << 15)
                with self._news:
                    self._chunks.append((name, data))
                    self._open -= not data
                    self._news.notify()
                if not data:
                    return

    def receive(self):
        with self._news:
            if not self._news.wait_for(lambda: self._chunks or not self._open, 0.2):
                raise FaultError(QUIET, "The operation timed out.")
            chunks, self._chunks, done = self._chunks, [], not self._open
        body = "".join(
            f'<r:Stream Name="{name}">{base64.b64encode(data).decode()}</r:Stream>'
            for name, data in chunks
        )
        if done:
            code = f"<r:ExitCode>{self.process.wait()}</r:ExitCode>"
            body += f'<r:CommandState State="{SHELL}/CommandState/Done">{code}</r:CommandState>'
        return body

    def send(self, data, end):
        try:
            self.process.stdin.write(data)
            self.process.stdin.close() if end else self.process.stdin.flush()
        except OSError:
            raise FaultError(232, "The pipe is being closed.") from None

    def end(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    ntlm = None

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.server.host
        if not (self._ntlm_login() if host.ntlm else self._basic_login()):
            return
        sealed = SEALED in self.headers.get("Content-Type", "")
        if not body or (host.ntlm and not host.https and not sealed):
            self._answer(500 if body else 200)
            return
        if sealed:
            data = body.partition(OCTETS)[2].removesuffix(BOUNDARY + b"--\r\n")
            body = self.ntlm.unwrap_winrm(data[4:20], data[20:])
        status, reply = host.handle(body)
        if host.drop_next_reply:
            host.drop_next_reply, self.close_connection = False, True
            return
        kind = "application/soap+xml"
        if sealed:
            kind, reply = f'multipart/encrypted;protocol="{SEALED}"', self._seal(reply)
        self._answer(status, reply, {"Content-Type": kind})

    def _seal(self, reply):
        signature, data, _ = self.ntlm.wrap_winrm(reply)
        head = f"\tContent-Type: {SEALED}\r\n\tOriginalContent: Length={len(reply)}\r\n".encode()
        payload = OCTETS + len(signature).to_bytes(4, "little") + signature + data
        return BOUNDARY.join([b"", b"\r\n" + head, b"\r\n" + payload, b"--\r\n"])

    def _basic_login(self):
        token = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers.get("Authorization") == f"Basic {token}":
            return True
        return self._answer(401, headers={"WWW-Authenticate": 'Basic realm="WSMAN"'})

    def _ntlm_login(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        challenge = "Negotiate"
        if scheme == "Negotiate":
            self.ntlm = self.ntlm or spnego.server(protocol="ntlm")
            try:
                if reply := self.ntlm.step(base64.b64decode(token)):
                    challenge += f" {base64.b64encode(reply).decode()}"
            except spnego.exceptions.SpnegoError:
                self.ntlm = None
        if self.ntlm and self.ntlm.complete:
            return True
        return self._answer(401, headers={"WWW-Authenticate": challenge})

    def _answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Clients that hang up or distrust the certificate are part of the tests."""


class WindowsHost:
    """With `ntlm`, NTLM_USER_FILE must name `accounts`: pyspnego reads its users from there."""

    def __init__(self, directory, ntlm=False, https=False):
        self.ntlm, self.https = ntlm, https
        self.drop_next_reply = False
        self._pwsh = require("pwsh")
        self.drive = directory / "root" / "C:"
        self.drive.mkdir(parents=True)
        self.accounts = directory / "accounts"
        self.accounts.write_text(f":{USER}:{PASSWORD}\n", encoding="utf-8")
        self.lines, self.shells, self.commands = [], set(), {}
        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.host = self
        self.port = self._server.server_port
        if https:
            self.certificate, context = certificate(directory)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for command in list(self.commands.values()):
            command.end()

    def connection(self, **changes):
        return {
            "type": "winrm",
            "host": "127.0.0.1",
            "port": self.port,
            "password": PASSWORD,
            "use_ntlm": self.ntlm,
            "https": self.https,
            "timeout": "30s",
            **changes,
        }

    def handle(self, message):
        request = ElementTree.fromstring(message)
        action = request.findtext(".//{*}Action").rpartition("/")[2]
        try:
            if len(message) > LARGEST_ENVELOPE:
                raise FaultError(2150858839, "The request is larger than MaxEnvelopeSizekb.")
            status, body = 200, self._act(action, request) or ""
        except FaultError as fault:
            code, reason = fault.args
            status = 500
            body = (
                f"<s:Fault><s:Reason><s:Text>{reason}</s:Text></s:Reason><s:Detail>"
                f'<WSManFault xmlns="http://schemas.microsoft.com/wbem/wsman/1/wsmanfault" '
                f'Code="{code}"/></s:Detail></s:Fault>'
            )
        relates = f"<RelatesTo>{request.findtext('.//{*}MessageID')}</RelatesTo>"
        return status, (
            f'<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:r="{SHELL}">'
            f"<s:Header>{relates}</s:Header><s:Body>{body}</s:Body></s:Envelope>"
        ).encode()

    def _act(self, action, request):
        name = str(uuid.uuid4())
        if action == "Create":
            self.shells.add(name)
            return f'<Selector Name="ShellId">{name}</Selector>'
        if (shell := request.findtext(".//{*}Selector")) not in self.shells:
            raise FaultError(2150858843, "The shell was not found.")
        if action == "Delete":
            return self.shells.remove(shell)
        if action == "Command":
            arguments = self._arguments(request.findtext(".//{*}Command"))
            self.commands[name] = Command(arguments, self.drive.parent)
            return f"<r:CommandId>{name}</r:CommandId>"
        node = request.find(".//*[@CommandId]")
        if action == "Signal":
            return self.commands.pop(node.get("CommandId")).end()
        command = self.commands[node.get("CommandId")]
        if action == "Send":
            return command.send(base64.b64decode(node.text or ""), node.get("End") == "true")
        return command.receive()

    def _arguments(self, line):
        self.lines.append(line)
        if len(line) > LONGEST_COMMAND:
            raise FaultError(206, "The command line is too long.")
        words = [word.strip('"').replace("\\", "/") for word in re.findall(r'"[^"]*"|\S+', line)]
        if words[0] == "powershell":
            return [self._pwsh, *words[1:]]
        return ["sh", "-c", 'eval "$(tr -d "\\r" < "$0")"', words[-1]]
