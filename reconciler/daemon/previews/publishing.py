"""Brings a request's comment and statuses up to date, and sends only what has changed."""

from __future__ import annotations

import hashlib
from collections import deque
from functools import partial

import structlog

from reconciler.daemon.metrics import table
from reconciler.daemon.notifications.model import CommitStatus, Forge
from reconciler.daemon.notifications.outbox import Delivery, DeliveryError
from reconciler.daemon.previews.comment import Audience, comment, marker
from reconciler.daemon.previews.context import SourceContext
from reconciler.daemon.previews.model import PreviewDetail, PreviewState
from reconciler.daemon.previews.record import Record
from reconciler.daemon.previews.statuses import wanted_statuses
from reconciler.daemon.run.request import Services

_FIRST_DELAY, _LONGEST_DELAY = 1.0, 900.0
_log = structlog.get_logger()


class Publisher:
    """There is one for each request. Only the thread of the source's watcher calls it."""

    def __init__(self, services: Services, record: Record) -> None:
        self._services, self._record = services, record
        self._written: tuple[PreviewDetail, Audience] | None = None
        self._retry_at, self._delay = 0.0, _FIRST_DELAY
        self._queued: dict[tuple[str, str], CommitStatus] = {}
        self._sent: deque[tuple[Forge, CommitStatus, Delivery]] = deque()
        """The sender's thread adds each status to it."""
        self._refused: dict[tuple[str, str], tuple[Forge, CommitStatus]] = {}
        """They are sent again with another token, or once the token has written a comment."""

    def publish(self, detail: PreviewDetail, context: SourceContext, is_private: bool) -> bool:
        """Returns whether the forge has all of it."""
        audience = Audience(
            shows_values=is_private,
            public_url=context.resolved.settings.public_url,
            most_bytes=context.forge.COMMENT_BYTES,
        )
        is_new = self._written != (detail, audience)
        if is_new and self._services.clock.monotonic() >= self._retry_at:
            self._comment(detail, audience, context)
        self._set_statuses(detail, audience.public_url, context)
        return self._written == (detail, audience) and not self._queued

    def _comment(self, detail: PreviewDetail, audience: Audience, context: SourceContext) -> None:
        """The first comment sends mail, so it waits until there is something to say."""
        record, preview = self._record, detail.preview
        text = comment(detail, audience)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        is_early = preview.state in (PreviewState.PLANNING, PreviewState.CLOSED)
        is_wanted = record.progress.comment is not None or not is_early
        if is_wanted and digest != record.progress.comment_digest:
            first_line, known = marker(preview.source, audience.public_url), record.progress.comment
            try:
                posted = context.forge.put_comment(int(preview.id), first_line, text, known)
            except DeliveryError as problem:
                about = {"source": preview.source, "preview": preview.id, "reason": str(problem)}
                _log.warning("comment not delivered", **about)
                self._services.metrics.count(table.FORGE_ERRORS, preview.source)
                wait = max(problem.wait or 0.0, self._delay)
                self._retry_at = self._services.clock.monotonic() + min(wait, _LONGEST_DELAY)
                self._delay = min(self._delay * 2, _LONGEST_DELAY)
                return
            record.note(comment=posted, comment_digest=digest)
            self._refused.clear()
        self._written, self._delay = (detail, audience), _FIRST_DELAY

    def _set_statuses(self, detail: PreviewDetail, public_url: str, context: SourceContext) -> None:
        delivered = {status.key: status for status in self._record.progress.statuses}
        while self._sent:
            forge, status, delivery = self._sent.popleft()
            if self._queued.get(status.key) == status:
                del self._queued[status.key]
            if delivery is Delivery.SENT:
                delivered[status.key] = status
                self._refused.pop(status.key, None)
            elif delivery is Delivery.REFUSED:
                self._refused[status.key] = forge, status
        head, latest = detail.preview.head, delivered | self._queued
        wanted = wanted_statuses(detail, public_url, tuple(latest.values())) if head else {}
        forge = context.forge.forge
        for key, status in wanted.items():
            if latest.get(key) != status and self._refused.get(key) != (forge, status):
                self._queued[key] = status
                context.sender.post_status(forge, status, partial(self._done, forge, status))
        kept = [one for one in delivered.values() if one.commit == head or not one.state.is_final]
        self._record.note(statuses=tuple(kept))

    def _done(self, forge: Forge, status: CommitStatus, delivery: Delivery) -> None:
        self._sent.append((forge, status, delivery))
