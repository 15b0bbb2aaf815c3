"""The two protocols by which packages are served: a registry's, and a network mirror's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from msgspec import Struct, field

from reconciler.configuration.versions import Version
from reconciler.language.addresses import DEFAULT_REGISTRY, ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, warning
from reconciler.providers.install.packages import ARCH, OS, PLATFORM
from reconciler.providers.install.signatures import is_signed
from reconciler.providers.install.sources import ProviderSource, Release, parsed_versions
from reconciler.system.urls import public_url

if TYPE_CHECKING:
    from reconciler.configuration.downloads import Downloader, Reply

_MAX_WARNING = 2000


class _Listed(Struct):
    version: str


class _Versions(Struct):
    versions: list[_Listed] | None = None
    warnings: list[str] | None = None


class _Key(Struct):
    ascii_armor: str


class _Keys(Struct):
    gpg_public_keys: list[_Key] | None = None


class _Download(Struct):
    filename: str
    download_url: str
    shasum: str
    shasums_url: str
    shasums_signature_url: str = ""
    signing_keys: _Keys = field(default_factory=_Keys)
    protocols: list[str] | None = None


class _MirrorIndex(Struct):
    versions: dict[str, object] = {}


class _Archive(Struct):
    url: str
    hashes: list[str] | None = None


class _MirrorVersion(Struct):
    archives: dict[str, _Archive] = {}


class ProviderRegistry(ProviderSource):
    def __init__(
        self,
        provider: ProviderAddress,
        client: Callable[[], Downloader],
        environment: Mapping[str, str],
        override: str,
        warnings: list[Diagnostic],
    ) -> None:
        self._provider, self._client = provider, client
        self._environment, self._warnings, self.host = environment, warnings, provider.host
        enforced = environment.get("OPENTOFU_ENFORCE_GPG_VALIDATION") == "true"
        self._may_be_unsigned = provider.host == DEFAULT_REGISTRY and not enforced
        self.name = f"the registry {provider.host}" + (
            f" at {public_url(override)}" if override else ""
        )

    def _get(self, path: str) -> Reply | None:
        host, namespace, type_name = self._provider
        base = self._client().service(host, "providers.v1")
        return self._client().find(f"{base}{namespace}/{type_name}/{path}", host)

    def versions(self) -> list[Version]:
        reply = self._get("versions")
        listing = reply.decode(_Versions) if reply else _Versions()
        for text in listing.warnings or ():
            found = warning(
                f"The registry has a warning about {self._provider}", text[:_MAX_WARNING]
            )
            if found not in self._warnings:
                self._warnings.append(found)
        return parsed_versions(item.version for item in listing.versions or ())

    def offer(self, version: str) -> Release | None:
        reply = self._get(f"{version}/download/{OS}/{ARCH}")
        if reply is None:
            return None
        with suppress(DiagnosticError):  # Only the list of versions carries the warnings.
            self.versions()
        download = reply.decode(_Download)
        name = f"{self._provider} {version}"
        majors = {protocol.partition(".")[0] for protocol in download.protocols or ["5"]}
        if majors.isdisjoint({"5", "6"}):
            detail = f"{name} supports neither plugin protocol 5 nor 6. Choose another version."
            raise error("Incompatible provider version", detail)
        sums = self._client().get(reply.link(download.shasums_url)).content
        keys = [key.ascii_armor for key in download.signing_keys.gpg_public_keys or ()]
        if keys:
            signature = self._client().get(reply.link(download.shasums_signature_url)).content
            if not is_signed(sums, signature, keys, self._environment):
                detail = f"The checksums of {name} are not signed by a key that {self.name} gives."
                raise error("Invalid provider signature", f"{detail} Nothing was installed.")
        elif not self._may_be_unsigned:
            raise error("Provider is not signed", f"{self.name} gives no signing key for {name}.")
        rows = (line.split() for line in sums.decode(errors="replace").splitlines())
        listed = {row[1].removeprefix("*"): f"zh:{row[0].lower()}" for row in rows if len(row) == 2}
        wanted = f"zh:{download.shasum.lower()}"
        if listed.get(download.filename) != wanted:
            detail = f"The checksum that {self.name} gives for {name} is not in the author's list."
            raise error("Provider checksum mismatch", f"{detail} Nothing was installed.")
        signed = tuple(sorted(listed.values()))
        return Release(reply.link(download.download_url), (wanted,), signed, unsigned=not keys)


class NetworkMirror(ProviderSource):
    def __init__(
        self, url: str, provider: ProviderAddress, client: Callable[[], Downloader]
    ) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise error("Invalid network mirror", f"{public_url(url)} is not an https URL.")
        self._base = urljoin(url.rstrip("/") + "/", f"./{provider}/")
        self._host = parts.netloc.rpartition("@")[2]
        self._client = client
        self.name, self.host = public_url(self._base), provider.host

    def versions(self) -> list[Version]:
        reply = self._client().find(f"{self._base}index.json", self._host)
        return parsed_versions(reply.decode(_MirrorIndex).versions) if reply else []

    def offer(self, version: str) -> Release | None:
        reply = self._client().find(f"{self._base}{version}.json", self._host)
        if (
            reply is None
            or (archive := reply.decode(_MirrorVersion).archives.get(PLATFORM)) is None
        ):
            return None
        url = reply.link(archive.url)
        own = urlsplit(url)[:2] == urlsplit(self._base)[:2]
        return Release(url, tuple(archive.hashes or ()), token_host=self._host if own else None)
