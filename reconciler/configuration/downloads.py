"""HTTP for modules and providers: service discovery, tokens, retries and bounded downloads.

Proxies and trusted certificates come from the stack's environment and not from the process's.
Every failure is a DiagnosticError that shows a URL without its credentials and query.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar
from urllib.parse import urljoin

import httpx
import msgspec
from msgspec import Struct

from reconciler.configuration.cli_config import CliConfig, canonical_host
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.system.http import open_client, retry_after
from reconciler.system.limits import MAX_DOWNLOAD_SECONDS, MAX_REGISTRY_RESPONSE_BYTES
from reconciler.system.retry import retry
from reconciler.system.urls import public_url

T = TypeVar("T")
Progress: TypeAlias = Callable[[int, int | None], None]
"""Receives the number of bytes so far, and the total if the server gave it."""
_SILENCE_SECONDS = 30.0
_RETRY_DELAYS = (0.2, 1.0)
_LONGEST_WAIT_SECONDS = 120.0
_TRANSIENT_STATUSES = frozenset({429, 500, 502, 503, 504})


class HttpError(DiagnosticError):
    def __init__(self, url: str, reason: str, status: int = 0, wait: float = 0.0) -> None:
        super().__init__(Diagnostic("Request failed", f"GET {public_url(url)}: {reason}"))
        self.status = status
        """0 if no answer came."""
        self.wait = wait
        """The seconds that the server wants to pass before the next request."""


class Reply(Struct, frozen=True):
    url: str
    """The address after redirects."""
    status: int
    headers: Mapping[str, str]
    content: bytes = b""

    def link(self, target: str) -> str:
        """Resolves a link that the server sent."""
        return _join(self.url, target)

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.content, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as fault:
            raise HttpError(self.url, f"unexpected answer ({fault}).", self.status) from None


class Downloader:
    """An HTTP client whose methods send the token of the `host` that they are given."""

    def __init__(self, config: CliConfig, environment: Mapping[str, str]) -> None:
        self._config = config
        self._services = dict(config.services)
        self._client = open_client(environment, _SILENCE_SECONDS)

    def close(self) -> None:
        self._client.close()

    def service(self, host: str, name: str) -> str:
        """The base URL, ending in a slash, of `modules.v1` or `providers.v1`."""
        host = canonical_host(host)
        discovery = f"https://{host}/.well-known/terraform.json"
        if host not in self._services:
            reply = self.get(discovery, host)
            offered = reply.decode(dict[str, Any]).items()
            self._services[host] = {k: reply.link(v) for k, v in offered if isinstance(v, str)}
        if name not in self._services[host]:
            raise error("Not a registry", f"The host {host} does not offer the service {name}.")
        return _join(discovery, self._services[host][name]).rstrip("/") + "/"

    def get(self, url: str, host: str | None = None) -> Reply:
        """Raises HttpError for any status but 2xx."""
        content = BytesIO()
        reply = self._fetch(url, host, _Sink(content, MAX_REGISTRY_RESPONSE_BYTES))
        return msgspec.structs.replace(reply, content=content.getvalue())

    def find(self, url: str, host: str) -> Reply | None:
        """Like `get`, but gives None if there is no such document."""
        try:
            return self.get(url, host)
        except HttpError as failure:
            if failure.status != 404:
                raise
            return None

    def download(
        self,
        url: str,
        target: Path,
        limit: int,
        host: str | None = None,
        progress: Progress | None = None,
    ) -> Reply:
        with target.open("wb") as file:
            return self._fetch(url, host, _Sink(file, limit, progress))

    def _fetch(self, url: str, host: str | None, sink: _Sink) -> Reply:
        return retry(lambda: self._attempt(url, host, sink), HttpError, _RETRY_DELAYS, wait=_wait)

    def _attempt(self, url: str, host: str | None, sink: _Sink) -> Reply:
        token = (self._config.token(host) or "").strip() if host else ""
        if not re.fullmatch(r"[ -~]*", token):
            raise error("Invalid token", f"The token for {host} has characters that HTTP forbids.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # httpx logs the URLs that it is given, so a password travels apart.
            whole = httpx.URL(url)
            auth = (whole.username, whole.password) if whole.userinfo else None
            bare = whole.copy_with(userinfo=b"")
            with self._client.stream(
                "GET", bare, headers=headers, auth=auth, follow_redirects=True
            ) as response:
                if not response.is_success:
                    reason, wait = self._refusal(response, host), retry_after(response.headers)
                    if wait:
                        reason += f" It asks to wait for {wait:.0f} s."
                    raise HttpError(url, reason, response.status_code, wait)
                sink.fill(response)
                return Reply(str(response.url), response.status_code, response.headers)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
            raise error("Invalid URL", f"{public_url(url)} is not an HTTP URL.") from None
        except httpx.HTTPError as failure:
            raise HttpError(url, f"{str(failure).rstrip('.') or type(failure).__name__}.") from None

    def _refusal(self, response: httpx.Response, host: str | None) -> str:
        reason = f"{response.status_code} {response.reason_phrase}."
        if host and response.status_code in (401, 403):
            variable = "TF_TOKEN_" + host.replace("-", "__").replace(".", "_")
            reason += f" Give a valid token in {variable} or in a credentials block."
            if self._config.credentials_helper:
                reason += " Credentials helpers are not run."
        return reason


def _wait(failure: HttpError, seconds: float) -> None:
    is_transient = not failure.status or failure.status in _TRANSIENT_STATUSES
    if not is_transient or failure.wait > _LONGEST_WAIT_SECONDS:
        raise failure
    time.sleep(max(seconds, failure.wait))


def _join(base: str, link: str) -> str:
    try:
        return urljoin(base, link)
    except ValueError:
        raise error("Invalid URL", f"{public_url(base)} answered with a malformed link.") from None


class _Sink(Struct, frozen=True):
    file: BinaryIO
    limit: int
    progress: Progress | None = None

    def fill(self, response: httpx.Response) -> None:
        self.file.seek(0)
        self.file.truncate()
        deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        length = response.headers.get("content-length", "")
        size = 0
        for chunk in response.iter_bytes():
            size += len(chunk)
            if size > self.limit or time.monotonic() > deadline:
                bound = (
                    f"{self.limit:,} bytes" if size > self.limit else f"{MAX_DOWNLOAD_SECONDS} s"
                )
                reason = f"the download passed the limit of {bound}."
                raise HttpError(str(response.url), reason, response.status_code)
            self.file.write(chunk)
            if self.progress is not None:
                self.progress(size, int(length) if length.isdecimal() else None)
