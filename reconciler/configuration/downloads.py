"""HTTP for modules and providers: service discovery, tokens, retries and bounded downloads.

Proxies and trusted certificates come from the stack's environment and not from the process's.
Every failure is a DiagnosticError that shows a URL without its credentials and query.
"""

from __future__ import annotations

import re
import ssl
import time
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar
from urllib.parse import urljoin

import certifi
import httpx
import msgspec
from msgspec import Struct

from reconciler.configuration.cli_config import CliConfig, canonical_host
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.system.limits import MAX_DOWNLOAD_SECONDS, MAX_REGISTRY_RESPONSE_BYTES
from reconciler.system.urls import proxy_for, public_url

T = TypeVar("T")
Progress: TypeAlias = Callable[[int, int | None], None]
"""Is told the bytes so far, and the total if the server gave it."""
_SILENCE_SECONDS = 30.0
_RETRY_DELAYS = (0.2, 1.0)
_PASSING_STATUSES = frozenset({429, 500, 502, 503, 504})


class HttpError(DiagnosticError):
    def __init__(self, url: str, reason: str, status: int = 0) -> None:
        super().__init__(Diagnostic("Request failed", f"GET {public_url(url)}: {reason}"))
        self.status = status
        """0 if no answer came."""


class Reply(Struct, frozen=True):
    url: str
    """After redirects: what relative links in the reply start from."""
    status: int
    headers: Mapping[str, str]
    content: bytes = b""

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.content, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as fault:
            raise HttpError(self.url, f"unexpected answer ({fault}).", self.status) from None


class Downloader:
    """A context manager. `host`, where a method takes it, says whose token to send."""

    def __init__(self, config: CliConfig, environment: Mapping[str, str]) -> None:
        self._config = config
        self._services = dict(config.services)
        self._client = httpx.Client(
            transport=_StackTransport(environment),
            trust_env=False,
            follow_redirects=True,
            timeout=_SILENCE_SECONDS,
            headers={"User-Agent": "reconciler"},
        )

    def __enter__(self) -> Downloader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def service(self, host: str, name: str) -> str:
        """The base URL, ending in a slash, of `modules.v1` or `providers.v1`."""
        host = canonical_host(host)
        discovery = f"https://{host}/.well-known/terraform.json"
        if host not in self._services:
            reply = self.get(discovery, host)
            offered = reply.decode(dict[str, Any]).items()
            self._services[host] = {k: join(reply.url, v) for k, v in offered if isinstance(v, str)}
        if name not in self._services[host]:
            raise error("Not a registry", f"The host {host} does not offer the service {name}.")
        return join(discovery, self._services[host][name]).rstrip("/") + "/"

    def get(self, url: str, host: str | None = None) -> Reply:
        """Raises HttpError for any status but 2xx."""
        content = BytesIO()
        reply = self._fetch(url, host, _Sink(content, MAX_REGISTRY_RESPONSE_BYTES))
        return msgspec.structs.replace(reply, content=content.getvalue())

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
        for delay in _RETRY_DELAYS:
            try:
                return self._attempt(url, host, sink)
            except HttpError as failure:
                if failure.status and failure.status not in _PASSING_STATUSES:
                    raise
            time.sleep(delay)
        return self._attempt(url, host, sink)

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
            with self._client.stream("GET", bare, headers=headers, auth=auth) as response:
                if not response.is_success:
                    raise HttpError(url, self._refusal(response, host), response.status_code)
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


def join(base: str, link: str) -> str:
    """Resolves a link that a server sent."""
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


class _StackTransport(httpx.BaseTransport):
    """Chooses the proxy for each request, redirects included, as Go programs do."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._transports: dict[str, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = proxy_for(request.url.scheme, request.url.netloc.decode(), self._environment)
        if proxy not in self._transports:
            self._transports[proxy] = httpx.HTTPTransport(self._trust(), proxy=proxy or None)
        return self._transports[proxy].handle_request(request)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()

    def _trust(self) -> ssl.SSLContext:
        file, folder = map(self._environment.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        try:
            context = ssl.create_default_context(cafile=file or None, capath=folder or None)
        except OSError as fault:
            raise error("Cannot read SSL_CERT_FILE", f"{file}: {fault.strerror}.") from None
        if not (file or folder):
            # Some installations of Python know of no system certificates.
            context.load_verify_locations(certifi.where())
        return context
