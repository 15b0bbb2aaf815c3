"""Messages to people, through Apprise."""

from __future__ import annotations

import logging
import re
from typing import Any

from reconciler.daemon.notifications.model import Event, Notice, Receiver
from reconciler.daemon.notifications.outbox import DeliveryError

_LENGTH = 1800
"""Fits Discord, the shortest of the chat services, with room for a title and a link."""
_TYPES = {Event.APPLIED: "success", Event.HELD: "warning", Event.DRIFTED: "warning"}
_MARKUP = re.compile(r"(?<=<)(?=[!@#]|\w+:|at>|users/)|(?<=@)(?=\w)|(?<=\])(?=\()")
"""Matches the start of a mention or a disguised link. Chat services act on those in any text."""


def _client(receiver: Receiver) -> Any:
    import apprise

    # These libraries log URLs and responses, which contain tokens.
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).disabled = True
    client = apprise.Apprise(asset=apprise.AppriseAsset(app_id="reconciler", async_mode=False))
    if not client.add(receiver.url.strip()):
        raise ValueError(f"the URL of {receiver.name!r} is not one that Apprise knows")
    return client


def validate_receiver(receiver: Receiver) -> None:
    _client(receiver)


def send_notice(receiver: Receiver, notice: Notice) -> None:
    text = notice.text if len(notice.text) <= _LENGTH else notice.text[:_LENGTH] + "…"
    delivered = _client(receiver).notify(
        title=_inert(f"{notice.stack}: {notice.event}"),
        body=f"{_inert(text) or notice.event}\n{notice.link}".strip(),
        notify_type=_TYPES.get(notice.event, "failure"),
        body_format="text",
    )
    if not delivered:
        raise DeliveryError("the receiver refused it, or did not answer", wait=0.0)


def _inert(text: str) -> str:
    return _MARKUP.sub("\u200b", text.encode(errors="replace").decode())
