"""URLs: how one may be shown, since people put secrets into them, and which proxy serves it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

_USERINFO = re.compile(r"(?<=://)(?!git@)[^\s'\"]*@")
_PARAMETER = re.compile(r"(?<=[?&])(?!(?:ref|depth|archive|region|version)=)([\w.-]+=)[^&\s'\"]+")
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def public_url(text: str) -> str:
    """The text with the credentials of each URL in it hidden."""
    return _USERINFO.sub("***@", _PARAMETER.sub(r"\1***", text))


def proxy_for(url: str, environment: Mapping[str, str]) -> str:
    """Chooses the proxy as Go programs do, so that OpenTofu and we go the same way.

    Empty for none. Raises ValueError for a proxy that cannot be used.
    """
    target = urlsplit(url)
    variable = f"{target.scheme.upper()}_PROXY"
    proxy, exempt = (
        environment.get(name) or environment.get(name.lower(), "")
        for name in (variable, "NO_PROXY")
    )
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
    entries = [*exempt.lower().split(","), *_LOOPBACK]
    if not proxy or any(_exempts(entry.strip(), host, port) for entry in entries):
        return ""
    with suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in _PROXY_SCHEMES and parts.hostname and parts.port != 0:
            return parts.geturl()
    raise ValueError(f"{variable} is not an http, https or socks5 URL")


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the host. `.domain` and `*.domain` cover only below."""
    if entry == "*":
        return True
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        return int(with_port[2]) == port and _exempts(with_port[1], host, port)
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*") if entry.startswith("*.") else entry
        return host == domain or (domain != "" and host.endswith("." + domain.removeprefix(".")))
    with suppress(ValueError):
        return address in ip_network(entry.strip("[]"), strict=False)
    return False
