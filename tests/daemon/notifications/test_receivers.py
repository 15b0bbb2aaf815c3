import json
from contextlib import closing

import pytest
from apprise.plugins.custom_json import NotifyJSON

from reconciler.daemon.notifications.model import Event, Notice, Receiver
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.daemon.notifications.receivers import ReceiverClient
from tests.rigs.front import Front, authority  # noqa: F401

LINK = "https://example.com/stacks/db"


@pytest.fixture
def front(authority):  # noqa: F811
    with closing(Front(lambda _: (200, {}), authority)) as server:
        yield server


def send(url, environment=None, text="Why"):
    with closing(ReceiverClient(Receiver(name="chat", url=url), environment or {})) as client:
        client.send(Notice(event=Event.HELD, stack="db", text=text, link=LINK))


def test_the_given_proxy_and_authority_are_used(front):
    send("jsons://chat.cloud.test/hook", front.environment)
    assert [one.headers["Host"] for one in front.requests] == ["chat.cloud.test"]


def test_an_unknown_authority_is_refused_unless_the_url_says_otherwise(front):
    with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED") as failure:
        send(f"jsons://{front.host}/hook")
    assert "127.0.0.1" not in str(failure.value)
    send(f"jsons://{front.host}/hook?verify=no")
    assert len(front.requests) == 1


@pytest.mark.parametrize(
    ("code", "headers", "query", "wait", "calls"),
    [
        (429, {"Retry-After": "42"}, "", 42, 1),
        (502, {}, "", 0, 1),
        (404, {}, "", None, 1),
        (302, {"Location": "/login"}, "", None, 1),
        (307, {"Location": "http://other.cloud.test/"}, "?+X-Key=k", None, 1),
        (502, {}, "?retry=1&wait=0", None, 2),
    ],
)
def test_a_failure_says_when_to_try_again(front, code, headers, query, wait, calls):
    front.answer = lambda _: (code, b"", headers)
    with pytest.raises(DeliveryError) as failure:
        send(f"json://chat.cloud.test/hook{query}", front.environment)
    assert (failure.value.wait, len(front.requests)) == (wait, calls)


def test_a_message_fits_the_service_and_keeps_its_link(front, monkeypatch):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", 300)
    send(f"json://{front.host}/", text="@all " * 200)
    message = json.loads(front.requests[0].body)["message"]
    assert 200 < len(message) <= 300
    assert message.splitlines()[-1] == LINK


def test_markup_is_escaped_for_a_service_that_reads_it(front):
    send(f"json://{front.host}/?format=html", text="<b>x</b>")
    send(f"json://{front.host}/?format=markdown", text="*x* `y`")
    html, markdown = (json.loads(one.body)["message"] for one in front.requests)
    assert html.startswith("&lt;b&gt;x")
    assert markdown.startswith(r"\*x\* \`y\`")
