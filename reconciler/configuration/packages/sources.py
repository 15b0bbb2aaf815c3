"""The addresses of remote modules. `str()` of one is what OpenTofu writes in its manifest."""

from __future__ import annotations

import posixpath
import re
from enum import StrEnum
from typing import TypeAlias
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from msgspec import Struct

from reconciler.configuration.cli_config import canonical_host
from reconciler.language.addresses import DEFAULT_REGISTRY
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.system.urls import public_url

_NAME = r"([0-9A-Za-z](?:[\w-]{0,62}[0-9A-Za-z])?)"
_REGISTRY = re.compile(rf"(?:([\w-]+(?:\.[\w-]+)+(?::\d+)?)/)?{_NAME}/{_NAME}/([0-9a-z]{{1,64}})")
_FORGE = re.compile(r"((?:github\.com|bitbucket\.org)/[^/]+/[^/]+?)(?:\.git)?(?:/(.*))?")
_SCP = re.compile(r"(git@[^:/]+):/?(.+)")
_S3 = re.compile(r"[\w.-]+\.amazonaws\.com/.+")
_FORCED = re.compile(r"([A-Za-z0-9]+)::(.+)")


class SourceKind(StrEnum):
    GIT = "git"
    HTTP = "http"
    S3 = "s3"
    FILE = "file"


_KINDS = {"https": SourceKind.HTTP, **{kind.value: kind for kind in SourceKind}}
_SCHEMES = {
    SourceKind.GIT: ("https", "http", "ssh", "git", "file"),
    SourceKind.HTTP: ("https", "http"),
    SourceKind.S3: ("https", "http"),
    SourceKind.FILE: ("file",),
}


class RegistrySource(Struct, frozen=True):
    host: str
    module: str
    """`NAMESPACE/NAME/SYSTEM`."""
    subdirectory: str = ""

    def __str__(self) -> str:
        return f"{self.host}/{self.module}" + (self.subdirectory and f"//{self.subdirectory}")


class PackageSource(Struct, frozen=True):
    kind: SourceKind
    url: str
    """The URL without its query."""
    query: str = ""
    subdirectory: str = ""
    forced: str = ""
    """The word before `::`."""

    @property
    def parameters(self) -> dict[str, str]:
        return dict(parse_qsl(self.query, keep_blank_values=True))

    def __str__(self) -> str:
        address = self.url + (self.subdirectory and f"//{self.subdirectory}")
        return (self.forced and f"{self.forced}::") + address + (self.query and f"?{self.query}")


Source: TypeAlias = RegistrySource | PackageSource


def parse_source(text: str) -> Source:
    address, subdirectory, query = _split(text)
    match = _REGISTRY.fullmatch(address)
    if match and not query and match[1] not in ("github.com", "bitbucket.org"):
        host = canonical_host(match[1] or DEFAULT_REGISTRY)
        return RegistrySource(host, "/".join(match.groups()[1:]), inside(subdirectory))
    return parse_package(text)


def parse_package(text: str) -> PackageSource:
    """Parses any remote source other than a registry address."""
    if not text.isprintable():
        raise _invalid(text.encode("unicode_escape").decode(), "It holds a control character.")
    forced, rest = match.groups() if (match := _FORCED.fullmatch(text)) else ("", text)
    url, subdirectory, query = _split(rest)
    implied = ""
    if match := _FORGE.fullmatch(url):
        implied, url = "git", f"https://{match[1]}.git"
        subdirectory = posixpath.join(match[2] or "", subdirectory)
    elif match := _SCP.fullmatch(url):
        implied, url = "git", f"ssh://{match[1]}/{match[2]}"
        query = urlencode(sorted(parse_qsl(query)))
    elif _S3.fullmatch(url):
        implied, url = "s3", f"https://{url}"
    elif url.startswith("/"):
        url = f"file://{quote(url)}"
    forced = forced or implied
    return PackageSource(_kind(text, url, forced), url, query, inside(subdirectory), forced)


def inside(*parts: str) -> str:
    """Joins a path that must stay within its package. The package's top is the empty path."""
    path = posixpath.normpath("/".join(filter(None, parts)).lstrip("/"))
    if path.split("/")[0] == ".." or not path.isprintable():
        raise error("Invalid module source address", f"{path!r} is not a folder in the package.")
    return "" if path == "." else path


def _kind(text: str, url: str, forced: str) -> SourceKind:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise _invalid(text, "It is not a valid URL.") from None
    if not parts.scheme or "://" not in url:
        hint = "" if forced else f' For a folder, write "./{public_url(text)}".'
        raise _invalid(text, f"It is not a path, a registry address or a URL.{hint}")
    kind = _KINDS.get(forced or parts.scheme)
    if kind is None or parts.scheme not in _SCHEMES[kind]:
        raise error(
            "Unsupported module source",
            f'"{public_url(text)}" cannot be fetched. Modules come from a local path, a registry, '
            "git::URL, an HTTP URL or s3::https://HOST/BUCKET/KEY.",
        )
    if kind is not SourceKind.FILE and parts.scheme != "file" and not parts.hostname:
        raise _invalid(text, "It names no host.")
    return kind


def _split(text: str) -> tuple[str, str, str]:
    """Gives the address, what follows `//` in it, and the query."""
    address, _, query = text.partition("?")
    scheme, separator, rest = address.partition("://")
    if not separator:
        scheme, rest = "", address
    rest, _, subdirectory = rest.partition("//")
    return scheme + separator + rest, subdirectory, query


def _invalid(text: str, reason: str) -> DiagnosticError:
    return error("Invalid module source address", f'"{public_url(text)}": {reason}')
