"""Makes the HTTP calls of Apprise's plugins go through our client.

The plugins call `requests.post` and its like, and take no session. Those functions open a session
for each call, so the name by which they find its class is replaced. Outside `ReceiverCaller.in_use`
they behave as before.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace

import httpx
import requests

from reconciler.daemon.notifications.failures import refusal, unreachable
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.system.http import TlsOptions
from reconciler.system.http_calls import CallError, HttpCaller
from reconciler.system.sdk_session import sdk_session

_current: ContextVar[HttpCaller | None] = ContextVar("receiver_caller", default=None)


def _open_session() -> requests.Session:
    caller = _current.get()
    return sdk_session(caller) if caller else requests.Session()


vars(requests.api)["sessions"] = SimpleNamespace(Session=_open_session)


class ReceiverCaller(HttpCaller):
    def __init__(self, environment: Mapping[str, str], timeout: float, verify: bool) -> None:
        super().__init__(environment, timeout, pauses=(), tls=TlsOptions(insecure=not verify))
        self.failure: DeliveryError | None = None
        """Why the last call that failed did so. Apprise itself tells only that a message failed."""

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.failure, token = None, _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def call(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> httpx.Response:
        try:
            answer = super().call(method, url, headers, body)
        except CallError as failure:
            self.failure = unreachable(failure, url)
            raise requests.ConnectionError(str(self.failure)) from None
        if not answer.is_success:
            self.failure = refusal(answer)
        return answer
