"""The `requests` session that Google's and Microsoft's SDKs are given, which calls through ours.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse

from reconciler.system.http_calls import HttpCaller


def sdk_session(
    caller: HttpCaller, authorize: Callable[[], Mapping[str, str]] = dict
) -> requests.Session:
    """`authorize` gives the headers to add to each request."""
    session = requests.Session()
    session.trust_env = False
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(caller, authorize))
    return session


class _Adapter(HTTPAdapter):
    def __init__(self, caller: HttpCaller, authorize: Callable[[], Mapping[str, str]]) -> None:
        super().__init__()
        self._caller, self._authorize = caller, authorize

    def send(self, request: Any, *_: Any, **__: Any) -> requests.Response:
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        answer = self._caller.call(
            request.method,
            request.url,
            {**request.headers, **self._authorize()},
            body.encode() if isinstance(body, str) else bytes(body),
        )
        raw = HTTPResponse(
            BytesIO(answer.content),
            dict(answer.headers),
            answer.status_code,
            reason=answer.reason_phrase,
            preload_content=False,
            enforce_content_length=False,
        )
        return self.build_response(request, raw)
