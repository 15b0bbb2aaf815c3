"""Messages to people, through Apprise."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any

from reconciler.daemon.notifications.model import Event, Notice, Receiver
from reconciler.daemon.notifications.outbox import DeliveryError

_LENGTH = 1800
"""The most text that is sent, even to a service that takes more."""
_MARGIN = 16
"""Room for the ellipsis, and for what Apprise puts between the title and the text."""
_TIMEOUT_SECONDS = 15.0
"""Apprise waits only 4 seconds, after which a slow receiver would get the message again."""
_TALKATIVE_LOGGERS = ("apprise", "httpx", "urllib3.connectionpool")
"""These log URLs and responses, which contain tokens."""
_TYPES = {Event.APPLIED: "success", Event.HELD: "warning", Event.DRIFTED: "warning"}
_MARKUP = re.compile(r"(?<=<)(?=[!@#]|\w+:|at>|users/)|(?<=@)(?=\w)|(?<=\])(?=\()")
"""Matches the start of a mention or a disguised link. Chat services act on those in any text."""


class ReceiverClient:
    """It is kept between messages, since a plugin holds its login and its rate limit in memory.

    Only the thread of the receiver's outbox uses it.
    """

    def __init__(self, receiver: Receiver, environment: Mapping[str, str]) -> None:
        from reconciler.daemon.notifications.receiver_http import ReceiverCaller

        self._apprise = load_receiver(receiver)
        self._services = services = list(self._apprise)
        timeout = max(service.socket_read_timeout for service in services)
        verify = any(service.verify_certificate for service in services)
        self._caller = ReceiverCaller(environment, timeout, verify)

    def close(self) -> None:
        self._caller.close()

    def send(self, notice: Notice) -> None:
        """Raises DeliveryError."""
        title = _inert(f"{notice.stack}: {notice.event}")
        text, room = _inert(notice.text) or notice.event, self._room(title + notice.link)
        text = text if len(text) <= room else text[:room] + "…"
        with self._caller.in_use():
            is_delivered = self._apprise.notify(
                title=title,
                body=f"{text}\n{notice.link}".strip(),
                notify_type=_TYPES.get(notice.event, "failure"),
                body_format="text",
            )
        if not is_delivered:
            failure = self._caller.failure or DeliveryError(
                "the receiver did not accept the message", 0.0
            )
            has_retried = all(service.retry for service in self._services)
            raise DeliveryError(str(failure)) if has_retried else failure

    def _room(self, rest: str) -> int:
        """How much text fits, so that it is the text that is cut and not the link after it."""
        limits = [one.body_maxlen for one in self._services if one.overflow_mode == "truncate"]
        rooms = [max(limit - len(rest) - _MARGIN, limit // 4) for limit in limits if limit > 0]
        return min([_LENGTH, *rooms])


def load_receiver(receiver: Receiver) -> Any:
    """Raises ValueError if the URL is unfit. Nothing is sent."""
    import apprise

    for name in _TALKATIVE_LOGGERS:
        logging.getLogger(name).disabled = True
    # With a time limit, Apprise sends from a pool that all receivers share and that delays exit.
    # Without a `storage_path`, it writes no files.
    asset = apprise.AppriseAsset(app_id="reconciler", async_mode=False, service_timeout=0)
    client = apprise.Apprise(asset=asset)
    if not client.add(receiver.url.strip()):
        raise ValueError(f"the URL of {receiver.name!r} is not one that Apprise knows")
    given = re.findall(r"[?&](\w+)=", receiver.url.lower())
    for service in client:
        if "overflow" not in given:  # By default, Apprise sends more than the service takes.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        if "rto" not in given:
            service.socket_read_timeout = max(service.socket_read_timeout, _TIMEOUT_SECONDS)
    return client


def _inert(text: str) -> str:
    return _MARKUP.sub("\u200b", text.encode(errors="replace").decode())
