"""A front for moto that counts calls, holds them to EC2's limits, and misbehaves on request.

moto never throttles, lags or refuses. Here a test says which calls do, with `Front.on`.
"""

import base64
import contextlib
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

MAX_FILTER_VALUES = 200
HANG_UP = (0, b"")


def refusal(code, status=400, message="As the test asked."):
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, f"<Response><Errors>{error}</Errors></Response>".encode()


def answer(xml=""):
    return 200, f"<Response>{xml}</Response>".encode()


class Call(dict):
    """A request's parameters."""

    def __init__(self, port, headers, body):
        super().__init__(parse_qsl(body.decode(), keep_blank_values=True))
        self.action = self.get("Action", "")
        self.headers = headers
        self._port = port

    @property
    def key(self):
        """The access key that signed it."""
        return re.search(r"Credential=([^/]+)", self.headers["Authorization"])[1]

    def forward(self, **changes):
        """moto's answer, as a status and a body."""
        if "UserData.Value" in self:
            # moto decodes it twice.
            changes["UserData.Value"] = base64.b64encode(self["UserData.Value"].encode())
        if self.action == "ReplaceIamInstanceProfileAssociation" and not changes:
            # moto goes on describing the instance with its old profile.
            _, body = self.forward(Action="DisassociateIamInstanceProfile")
            instance = re.search(r"<instanceId>(.+?)<", body.decode())[1]
            changes = {"Action": "AssociateIamInstanceProfile", "InstanceId": instance}
        headers = {k: v for k, v in self.headers.items() if k.lower() != "content-length"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("POST", "/", urlencode({**self, **changes}), headers)
            response = connection.getresponse()
            return response.status, response.read()


class Front:
    def __init__(self, moto):
        self.calls = []
        self._moto = moto
        self._rules = []
        self._lock = threading.Lock()

    def on(self, action, react, times=float("inf")):
        """`react` is a reply, or a function from the call to one. None lets the call through."""
        self._rules.append([action, react, times])

    def behave(self):
        self._rules.clear()

    def take(self):
        """The actions since it was last asked."""
        calls, self.calls = self.calls, []
        return [call.action for call in calls]

    def sent(self, action):
        return [call for call in self.calls if call.action == action]

    def reply(self, headers, body):
        call, react = Call(self._moto.port, headers, body), None
        with self._lock:
            self.calls.append(call)
            for rule in self._rules:
                if re.fullmatch(rule[0], call.action) and rule[2] > 0:
                    react, rule[2] = rule[1], rule[2] - 1
                    break
        if sum(bool(re.match(r"Filter\.\d+\.Value", name)) for name in call) > MAX_FILTER_VALUES:
            return refusal("FilterLimitExceeded")
        return (react(call) if callable(react) else react) or call.forward()


@contextlib.contextmanager
def fronting(moto):
    front = Front(moto)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, content = front.reply(self.headers, body)
            self.close_connection = not status
            with contextlib.suppress(ConnectionError):
                if status:
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        front.port = server.server_port
        front.endpoint = f"http://127.0.0.1:{front.port}"
        front.environment = {**moto.environment, "AWS_ENDPOINT_URL": front.endpoint}
        try:
            yield front
        finally:
            server.shutdown()
