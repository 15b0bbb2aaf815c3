"""Finds a running daemon and calls its API.

The token in a data directory goes only to the daemon that holds that directory, and redirects are
not followed, so a mistyped address never receives it.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from reconciler.daemon.data_directory import TOKEN_VARIABLE, DataDirectory
from reconciler.language.diagnostics import error

URL_VARIABLE = "RECONCILER_URL"
_View = TypeVar("_View")


class _Problem(Struct):
    detail: str


class Client(Struct, frozen=True):
    url: str
    token: str
    timeout: float = 30

    def get(self, path: str, kind: type[_View]) -> _View:
        return self.read(self.call(path), kind)

    def call(self, path: str, request: dict[str, object] | None = None) -> bytes:
        """Sends a POST if there is a request to carry, and otherwise a GET."""
        status, body = self._exchange(
            path, None if request is None else msgspec.json.encode(request)
        )
        if status == 200:
            return body
        try:
            reason = msgspec.json.decode(body, type=_Problem).detail
        except ValueError:
            summary = (
                f"{self.url} answered with status {status}, and does not seem to be a reconciler "
                "daemon"
            )
            raise error(summary, "Check the address, and any proxy on the way.") from None
        if (status, reason) == (404, "Not Found"):  # The web framework's answer to an unknown path.
            raise error(
                f"The daemon at {self.url} does not know /api/v1/{path.partition('?')[0]}",
                "It may be another release. Check the address, and that the daemon has this "
                "version.",
            )
        summary, _, advice = reason.partition("\n")
        raise error(summary, f"Check --token and {TOKEN_VARIABLE}." if status == 401 else advice)

    def read(self, body: bytes, kind: type[_View]) -> _View:
        try:
            return msgspec.json.decode(body, type=kind)
        except ValueError as problem:
            detail = f"{problem}. Check the address, and that the daemon has this version."
            raise error(f"Cannot understand the answer of {self.url}", detail) from None

    def _exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        import httpx

        from reconciler.system.http import open_client

        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        method, url = "GET" if body is None else "POST", f"{self.url}/api/v1/{path}"
        try:
            with open_client(os.environ, self.timeout) as client:
                response = client.request(method, url, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as problem:
            detail = f"{str(problem).rstrip('.') or type(problem).__name__}. Is it running?"
            raise error(f"Cannot reach the daemon at {self.url}", detail) from None
        return response.status_code, response.content


def find_daemon(
    url: str | None, token: str | None, data_dir: Path | None, config: Path | None
) -> Client:
    url = url and _checked(url)
    if not token and "" in (token, os.environ.get(TOKEN_VARIABLE)):
        detail = f"Give yours, or unset {TOKEN_VARIABLE} and --token to act as the daemon's owner."
        raise error("The token is empty", detail)
    if not (url and token):
        data = _data_directory(data_dir, config)
        presence = data.presence()
        local = presence.url if presence else ""
        if not url and not local:
            raise error(
                f"No daemon is running on the data directory {data.path}",
                'Start one with "reconciler run", and give it a few seconds. To reach another '
                "daemon, use --data-dir, --config or --url.",
            )
        if url and _endpoint(url) != _endpoint(local):
            raise error(f"No token for {url}", f"Give one with --token or {TOKEN_VARIABLE}.")
        url, token = url or local, token or data.token_file.read_text()
    if not (token.isascii() and token.strip().isprintable()):
        raise error("The token contains invalid characters", "Copy it again.")
    return Client(url, token.strip())


def _data_directory(data_dir: Path | None, config: Path | None) -> DataDirectory:
    if config and not data_dir:
        from reconciler.daemon.settings.loading import load_settings

        data_dir = load_settings(config).data_dir
    return DataDirectory(data_dir) if data_dir else DataDirectory.default(os.environ)


def _checked(url: str) -> str:
    try:
        address = urlsplit(url)
        is_good = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_good = False
    if not is_good or "@" in address.netloc or address.query or address.fragment:
        raise error(
            "The daemon's address is not a valid URL", "Write it like http://127.0.0.1:8640."
        )
    return url.rstrip("/")


def _endpoint(url: str) -> tuple[str | None, int | None]:
    address = urlsplit(url)
    return "127.0.0.1" if address.hostname == "localhost" else address.hostname, address.port
