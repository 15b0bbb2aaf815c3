import json
import logging
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from structlog.testing import capture_logs

from reconciler.daemon.notifications.forges.catalog import forge_for
from reconciler.daemon.notifications.model import (
    CommitState,
    CommitStatus,
    Event,
    ForgeKind,
    Notice,
    Receiver,
)
from reconciler.daemon.notifications.outbox import Outbox
from reconciler.daemon.notifications.receivers import load_receiver
from reconciler.daemon.notifications.sender import Sender
from reconciler.system import limits

TOKEN = "s3cret-token"


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.requests.put((self.path, self.headers["Authorization"], body))
        if "hang" in self.path:
            self.server.over.wait(30)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(TOKEN)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(TOKEN.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as serving:
        serving.requests, serving.answers, serving.over = queue.Queue(), [], threading.Event()
        serving.host = f"127.0.0.1:{serving.server_port}"
        threading.Thread(target=serving.serve_forever, args=(0.02,), daemon=True).start()
        yield serving
        serving.over.set()
        serving.shutdown()


@pytest.fixture
def announcer():
    made = Sender({})
    yield made
    made.close(10)


def status(description="Failed"):
    return CommitStatus(
        commit="ab12", stack="db", state=CommitState.FAILURE, description=description, ref="v2"
    )


@pytest.mark.parametrize(
    ("kind", "path", "scheme", "state"),
    [
        ("github", "/api/v3/repos/acme/infra", "Bearer", "failure"),
        ("gitlab", "/api/v4/projects/acme%2Finfra", "Bearer", "failed"),
        ("gitea", "/api/v1/repos/acme/infra", "token", "failure"),
    ],
)
def test_each_forge_gets_its_own_dialect(server, announcer, kind, path, scheme, state):
    forge = forge_for(ForgeKind(kind), f"http://{server.host}/acme/infra.git", TOKEN + "\n")
    announcer.post_status(forge, status("a\n\U0001f600" + "é" * 300))
    body = {"state": state, "context": "reconciler/db", "description": "a ?" + "é" * 136 + "…"}
    body |= {"ref": "v2"} if kind == "gitlab" else {}
    assert server.requests.get(timeout=20) == (f"{path}/statuses/ab12", f"{scheme} {TOKEN}", body)


@pytest.mark.parametrize(
    ("kind", "url", "api", "repository"),
    [
        ("github", "git@github.com:a/b.git", "https://api.github.com", "a/b"),
        ("gitlab", "ssh://git@example.com:2222/a/b/c", "https://example.com/api/v4", "a/b/c"),
        ("gitea", "https://u:p@example.com/git/a/b/", "https://example.com/git/api/v1", "a/b"),
    ],
)
def test_the_api_is_found_from_the_git_url(kind, url, api, repository):
    forge = forge_for(ForgeKind(kind), url, TOKEN)
    assert (forge.api_url, forge.repository) == (api, repository)
    assert TOKEN not in repr(forge)


def test_a_rate_limit_is_waited_out_and_a_refusal_is_logged(server, announcer):
    server.answers += [(403, {"Retry-After": "1"}), (401, {})]
    forge = forge_for(ForgeKind.GITEA, f"http://{server.host}/a/b", TOKEN)
    with capture_logs() as logs:
        announcer.post_status(forge, status())
        assert server.requests.get(timeout=20) == server.requests.get(timeout=20)
        announcer.close(10)
    (entry,) = logs
    assert entry["reason"].startswith("HTTP 401; the forge does not accept the token")
    assert server.requests.empty()


def test_a_dead_receiver_holds_up_no_other(server, announcer):
    receivers = [
        Receiver(name="dead", url=f"json://{server.host}/hang"),
        Receiver(name="alive", url=f"json://{server.host}/ok"),
    ]
    for event in (Event.APPLIED, Event.HELD, Event.FAILED):
        announcer.notify(receivers, Notice(event=event, stack="db", text="Why"))
    got = [server.requests.get(timeout=20) for _ in range(3)]
    server.over.set()
    assert [body["title"] for path, _, body in got if path == "/ok"] == ["db: held", "db: failed"]


def test_text_stays_text_and_urls_stay_out_of_logs(server, announcer, caplog):
    caplog.set_level(logging.DEBUG)
    server.answers.append((500, {}))
    receiver = Receiver(name="chat", url=f"json://{server.host}/{TOKEN}")
    text = '<!channel> <@U1> @everyone [here](there) a.b["c"]'
    with capture_logs() as logs:
        announcer.notify([receiver], Notice(event=Event.FAILED, stack="db", text=text))
        message = server.requests.get(timeout=20)[2]["message"]
        announcer.close(10)
    assert message.replace("\u200b", "") == text
    assert not any(markup in message for markup in ("<!", "<@", "@everyone", "]("))
    assert logs and TOKEN not in f"{logs} {caplog.text}"


def test_a_bad_url_is_refused_without_being_shown():
    with pytest.raises(ValueError, match="'chat'") as refusal:
        load_receiver(Receiver(name="chat", url=f"slak://{TOKEN}"))
    assert TOKEN not in str(refusal.value)


def test_the_queue_is_bounded_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUED_ANNOUNCEMENTS", 2)
    outbox, sent, go_on = Outbox("test"), queue.Queue(), threading.Event()
    outbox.put("first", lambda: (sent.put("first"), go_on.wait(20)))
    assert sent.get(timeout=20) == "first"
    for message in ("a1", "b1", "c1", "b2"):
        outbox.put(message[0], lambda message=message: sent.put(message))
    go_on.set()
    assert [sent.get(timeout=20) for _ in range(2)] == ["b2", "c1"]
