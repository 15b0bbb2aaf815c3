"""The two protocols by which packages are served: a registry's, and a network mirror's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urljoin, urlsplit

from msgspec import Struct, field

from reconciler.configuration.versions import Version
from reconciler.language.addresses import DEFAULT_REGISTRY, ProviderAddress
from reconciler.language.diagnostics import error
from reconciler.providers.install.packages import ARCH, OS, PLATFORM
from reconciler.providers.install.signatures import is_signed
from reconciler.providers.install.sources import Offer, Source, parsed_versions
from reconciler.system.urls import public_url

if TYPE_CHECKING:
    from reconciler.configuration.downloads import Downloader

T = TypeVar("T")


class _Listed(Struct):
    version: str


class _Versions(Struct):
    versions: list[_Listed] | None = None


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


def _document(client: Downloader, url: str, host: str, shape: type[T]) -> tuple[str, T] | None:
    """With the URL that its links start from. None if there is no such document."""
    from reconciler.configuration.downloads import HttpError

    try:
        reply = client.get(url, host)
    except HttpError as failure:
        if failure.status == 404:
            return None
        raise
    return reply.url, reply.decode(shape)


class RegistrySource(Source):
    def __init__(
        self,
        provider: ProviderAddress,
        client: Callable[[], Downloader],
        environment: Mapping[str, str],
        override: str,
    ) -> None:
        self._provider, self._client = provider, client
        self._environment = environment
        enforced = environment.get("OPENTOFU_ENFORCE_GPG_VALIDATION") == "true"
        self._may_be_unsigned = provider.host == DEFAULT_REGISTRY and not enforced
        self.name = f"the registry {provider.host}" + (
            f" at {public_url(override)}" if override else ""
        )

    def _get(self, path: str, shape: type[T]) -> tuple[str, T] | None:
        host, namespace, type_name = self._provider
        base = self._client().service(host, "providers.v1")
        return _document(self._client(), f"{base}{namespace}/{type_name}/{path}", host, shape)

    def versions(self) -> list[Version]:
        found = self._get("versions", _Versions)
        return parsed_versions(item.version for item in found[1].versions or ()) if found else []

    def offer(self, version: str) -> Offer | None:
        from reconciler.configuration.downloads import join

        found = self._get(f"{version}/download/{OS}/{ARCH}", _Download)
        if found is None:
            return None
        base, download = found
        name = f"{self._provider} {version}"
        majors = {protocol.partition(".")[0] for protocol in download.protocols or ["5"]}
        if majors.isdisjoint({"5", "6"}):
            detail = f"{name} speaks neither plugin protocol 5 nor 6. Choose another version."
            raise error("Incompatible provider version", detail)
        sums = self._client().get(join(base, download.shasums_url)).content
        keys = [key.ascii_armor for key in download.signing_keys.gpg_public_keys or ()]
        if keys:
            signature = self._client().get(join(base, download.shasums_signature_url)).content
            if not is_signed(sums, signature, keys, self._environment):
                detail = f"The checksums of {name} are not signed by a key that {self.name} gives."
                raise error("Invalid provider signature", f"{detail} Nothing was installed.")
        elif not self._may_be_unsigned:
            raise error("Provider is not signed", f"{self.name} gives no key for {name}.")
        rows = (line.split() for line in sums.decode(errors="replace").splitlines())
        listed = {row[1].removeprefix("*"): f"zh:{row[0].lower()}" for row in rows if len(row) == 2}
        wanted = f"zh:{download.shasum.lower()}"
        if listed.get(download.filename) != wanted:
            detail = f"The checksum that {self.name} gives for {name} is not in the author's list."
            raise error("Provider checksum mismatch", f"{detail} Nothing was installed.")
        signed = tuple(sorted(listed.values()))
        return Offer(join(base, download.download_url), (wanted,), signed, unsigned=not keys)


class NetworkMirror(Source):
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
        self.name = public_url(self._base)

    def versions(self) -> list[Version]:
        found = _document(self._client(), f"{self._base}index.json", self._host, _MirrorIndex)
        return parsed_versions(found[1].versions) if found else []

    def offer(self, version: str) -> Offer | None:
        from reconciler.configuration.downloads import join

        found = _document(self._client(), f"{self._base}{version}.json", self._host, _MirrorVersion)
        if found is None or (archive := found[1].archives.get(PLATFORM)) is None:
            return None
        url = join(found[0], archive.url)
        own = urlsplit(url)[:2] == urlsplit(self._base)[:2]
        return Offer(url, tuple(archive.hashes or ()), token_host=self._host if own else None)
