"""Makes every HTTP client, with proxies and trusted certificates from a given environment.

This module is slow to import. Import it where it is used.
"""

from __future__ import annotations

import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

import certifi
import httpx
from msgspec import Struct
from socksio import SOCKSError

from reconciler.system.urls import proxy_for


class TlsOptions(Struct, frozen=True, kw_only=True):
    """Certificates and the key are PEM text."""

    authorities: str = ""
    """These are trusted in place of the environment's."""
    extra_authorities_file: str = ""
    """The path of authorities that are trusted as well."""
    certificate: str = ""
    key: str = ""
    insecure: bool = False
    server_name: str = ""
    """The name that the server's certificate must have, if it is not the URL's host."""


DEFAULT_TLS = TlsOptions()


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that `Retry-After` asks for, as a number or as a date. 0 if it asks for none."""
    text = headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            return float(text)
        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0


def _new_context() -> ssl.SSLContext:
    """Unlike Python's default, this accepts older private authorities, as Go programs do."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def open_client(
    environment: Mapping[str, str], timeout: float, tls: TlsOptions = DEFAULT_TLS
) -> httpx.Client:
    """A bad proxy or certificate file makes its requests fail with `httpx.TransportError`."""
    headers = {"User-Agent": "reconciler"}
    transport = _Transport(environment, timeout, tls)
    return httpx.Client(transport=transport, trust_env=False, timeout=timeout, headers=headers)


class _Transport(httpx.BaseTransport):
    """Chooses the proxy for each request, so that a redirect gets the one for its own host."""

    def __init__(self, environment: Mapping[str, str], timeout: float, tls: TlsOptions) -> None:
        self._environment, self._timeout, self._tls = environment, timeout, tls
        self._routes: dict[tuple[str, str], httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            route = request.url.scheme, proxy_for(str(request.url), self._environment)
        except ValueError as problem:
            raise httpx.ProxyError(str(problem)) from None
        transport = self._routes.get(route) or self._routes.setdefault(route, self._open(*route))
        request.extensions["trace"] = self._limit_socks_handshake
        if self._tls.server_name:
            request.extensions["sni_hostname"] = self._tls.server_name
        try:
            return transport.handle_request(request)
        except SOCKSError:
            raise httpx.ProxyError("The proxy does not speak SOCKS5") from None

    def close(self) -> None:
        for transport in self._routes.values():
            transport.close()

    def _open(self, scheme: str, proxy: str) -> httpx.HTTPTransport:
        # Loading the certificates takes longer than a call to the local daemon, which needs none.
        trust = self._context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy_trust = self._trust() if proxy.startswith("https:") else None
        through = httpx.Proxy(proxy, ssl_context=proxy_trust) if proxy else None
        return httpx.HTTPTransport(trust, proxy=through)

    def _context(self) -> ssl.SSLContext:
        tls = self._tls
        try:
            context = _new_context() if tls.insecure or tls.authorities else self._trust()
            if tls.insecure:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif tls.authorities:
                context.load_verify_locations(cadata=tls.authorities)
            if tls.extra_authorities_file:
                context.load_verify_locations(tls.extra_authorities_file)
            if tls.certificate:
                with NamedTemporaryFile("w") as file:  # OpenSSL reads a key only from a file.
                    print(tls.certificate, tls.key, sep="\n", file=file, flush=True)
                    context.load_cert_chain(file.name, password="")
        except (OSError, TypeError, ValueError) as fault:
            raise httpx.ConnectError(f"A certificate or its key is not valid: {fault}") from None
        return context

    def _trust(self) -> ssl.SSLContext:
        file, folder = map(self._environment.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        context = _new_context()
        try:
            if file or folder:
                context.load_verify_locations(file or None, folder or None)
            else:
                context.load_default_certs()
        except OSError as fault:
            reason = f"Cannot read SSL_CERT_FILE {file}: {fault.strerror}"
            raise httpx.ConnectError(reason) from None
        if not (file and folder):
            # Go programs trust the public authorities unless both are set. Some installations of
            # Python know of no system certificates.
            context.load_verify_locations(certifi.where())
        return context

    def _limit_socks_handshake(self, event: str, details: Mapping[str, Any]) -> None:
        """httpcore reads a SOCKS proxy's answers without a timeout, and so could wait for ever."""
        if event == "socks.setup_socks5_connection.started":
            stream = details["stream"]
            stream.read = partial(stream.read, timeout=self._timeout)
