"""Calls to web APIs, with retries and limits, for our own code and for the vendors' SDKs.

The SDKs would take proxies and certificates from the process's environment, and each has its own
long waits. They are given a session that sends everything through here instead.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import islice

import httpx

from reconciler.system.http import DEFAULT_TLS, TlsOptions, open_client, retry_after
from reconciler.system.limits import MAX_STATE_BYTES, MIB
from reconciler.system.retry import backoff, retry

PAUSES = tuple(islice(backoff(0.25, 4.0), 4))
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_MAX_REDIRECTS = 10
_LARGEST_BODY = MAX_STATE_BYTES


class CallError(OSError):
    """No usable answer came. The message names the host, and quotes no path or query."""


class RedirectError(CallError):
    """The server redirects the request, and it is not safe or not possible to follow."""


class _TransientError(CallError):
    def __init__(self, message: str, response: httpx.Response | None = None) -> None:
        super().__init__(message)
        self.response = response


class HttpCaller:
    """A server that is silent for `timeout` fails a call, and no retry starts after that time."""

    def __init__(
        self,
        environment: Mapping[str, str],
        timeout: float,
        pauses: Iterable[float] | None = None,
        tls: TlsOptions = DEFAULT_TLS,
    ) -> None:
        self.timeout, self._pauses = timeout, tuple(PAUSES if pauses is None else pauses)
        self._client = open_client(environment, timeout, tls)

    def call(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> httpx.Response:
        """Returns the last answer, whatever its status. The request must be safe to repeat."""
        deadline = time.monotonic() + self.timeout

        def wait(failure: _TransientError, seconds: float) -> None:
            seconds = max(seconds, retry_after(failure.response.headers) if failure.response else 0)
            if time.monotonic() + seconds >= deadline:
                raise failure
            time.sleep(seconds)

        def attempt() -> httpx.Response:
            response = self._follow(method, httpx.URL(url), headers or {}, body)
            if response.status_code in _TRANSIENT:
                raise _TransientError(response.reason_phrase, response)
            return response

        try:
            return retry(attempt, _TransientError, self._pauses, wait=wait)
        except httpx.InvalidURL:
            raise CallError("The address is not a valid URL") from None
        except _TransientError as failure:
            if failure.response is None:
                raise
            return failure.response

    def _follow(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes
    ) -> httpx.Response:
        """Only a GET goes on to another server, and without headers, which may be credentials."""
        for _ in range(_MAX_REDIRECTS):
            response = self._send(method, url, headers, body)
            if not (response.has_redirect_location and response.headers["Location"]):
                return response
            target = url.join(response.headers["Location"])
            is_same = (target.host, target.port) == (url.host, url.port)
            keeps_method = is_same and response.status_code in (307, 308)
            is_downgrade = (url.scheme, target.scheme) == ("https", "http")
            if is_downgrade or not (method == "GET" or keeps_method):
                raise RedirectError(f"{url.host} redirects the request to {_public(target)}")
            url, headers = target, headers if is_same else {}
        raise RedirectError(f"{url.host} redirects without end")

    def _send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes
    ) -> httpx.Response:
        request = self._client.build_request(method, url, headers=headers, content=body)
        request.headers["Accept-Encoding"] = "identity"
        content = bytearray()
        try:
            with closing(self._client.send(request, stream=True)) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _LARGEST_BODY:
                        raise CallError(f"The answer is over {_LARGEST_BODY // MIB} MiB")
        except httpx.TimeoutException:
            raise CallError(f"{url.host} did not answer for {self.timeout:g} seconds") from None
        except httpx.LocalProtocolError:
            # Its message quotes the header.
            raise CallError("A header or a token has a character that HTTP forbids") from None
        except httpx.HTTPError as cause:
            raise _TransientError(f"Cannot reach {url.host}: {cause}") from None
        response.headers.pop("Content-Encoding", None)
        return httpx.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )

    def close(self) -> None:
        self._client.close()


def _public(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"
