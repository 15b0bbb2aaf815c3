"""Calls to a key management service that speaks JSON over HTTP."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import httpx
from msgspec import json

from reconciler.state.encryption.request import EncryptionRequest
from reconciler.system.http import DEFAULT_TLS, TlsOptions
from reconciler.system.http_calls import HttpCaller

_Answer = TypeVar("_Answer")


@contextmanager
def calling(
    request: EncryptionRequest,
    failures: tuple[type[Exception], ...] = (OSError, ValueError),
    tls: TlsOptions = DEFAULT_TLS,
) -> Iterator[HttpCaller]:
    """Calls are rare, so nothing is kept between them, and renewed credentials are found."""
    try:
        with closing(HttpCaller(request.environment, request.timeout, tls=tls)) as caller:
            yield caller
    except failures as cause:
        raise request.failed(cause) from None


def post(
    caller: HttpCaller, url: str, headers: Mapping[str, str], body: Any, shape: type[_Answer]
) -> _Answer:
    """Raises OSError or ValueError, which never quote an answer that may hold a key."""
    sent = {**headers, "Content-Type": "application/json"}
    response = caller.call("POST", url, sent, json.encode(body))
    host = response.url.host
    if not response.is_success:
        raise ValueError(f"{host} answered {response.status_code}: {_reason(response)}")
    try:
        return json.decode(response.content, type=shape)
    except (ValueError, RecursionError):
        raise ValueError(f"The answer of {host} holds no key") from None


def _reason(response: httpx.Response) -> str:
    with suppress(ValueError, RecursionError):
        match json.decode(response.content):
            case {"error": {"message": str(message)}} | {"errors": [str(message), *_]}:
                return " ".join(message.split())
    return response.reason_phrase
