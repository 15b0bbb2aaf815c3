"""The interface to a place that offers provider packages, and the mirrors on disk."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from reconciler.configuration.versions import Version
from reconciler.language.addresses import DEFAULT_REGISTRY, HASHICORP_REGISTRY, ProviderAddress
from reconciler.providers.install.packages import PLATFORM

PUBLIC_REGISTRIES = (DEFAULT_REGISTRY, HASHICORP_REGISTRY)


class Release(Struct, frozen=True):
    """One version's package for this platform."""

    location: Path | str
    """An unpacked folder, an archive, or an archive's URL."""
    hashes: tuple[str, ...] = ()
    """If there are any, the package must match one."""
    signed: tuple[str, ...] = ()
    token_host: str | None = None
    unsigned: bool = False


class ProviderSource(ABC):
    """A registry or mirror, as the source of one provider's packages."""

    name: str
    """The name that messages show, which also tells one origin's packages from another's."""
    host: str
    """The registry under whose name it has the provider."""
    remote = True

    @abstractmethod
    def versions(self) -> Iterable[Version]:
        """Lists the versions on offer, which are none if the provider is unknown there."""

    @abstractmethod
    def offer(self, version: str) -> Release | None: ...


def parsed_versions(texts: Iterable[str]) -> list[Version]:
    return [version for version in map(Version.read, texts) if version]


class FilesystemMirror(ProviderSource):
    remote = False

    def __init__(self, root: Path, provider: ProviderAddress) -> None:
        self._folder = root.joinpath(*provider)
        self._prefix, self._suffix = f"terraform-provider-{provider.type}_", f"_{PLATFORM}.zip"
        self.name, self.host = str(self._folder), provider.host

    def versions(self) -> list[Version]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        texts = [name.removeprefix(self._prefix).removesuffix(self._suffix) for name in names]
        return [version for version in parsed_versions(texts) if self.offer(str(version))]

    def offer(self, version: str) -> Release | None:
        unpacked = self._folder / version / PLATFORM
        packed = self._folder / f"{self._prefix}{version}{self._suffix}"
        return next((Release(path) for path in (unpacked, packed) if os.path.exists(path)), None)


def implied_mirrors(directory: Path, environment: Mapping[str, str]) -> list[Path]:
    """The folders that count as mirrors when no `provider_installation` block says otherwise."""
    home = environment.get("HOME")
    shares = [
        environment.get("XDG_DATA_HOME") or (home and f"{home}/.local/share"),
        *(environment.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":"),
    ]
    return [
        directory / "terraform.d/plugins",
        *([Path(home, ".terraform.d/plugins")] if home else []),
        *(Path(at, tool, "plugins") for at in shares if at for tool in ("opentofu", "terraform")),
    ]
