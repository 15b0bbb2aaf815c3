"""Installs and verifies the provider packages that a stack requires.

The version comes from the lock file, else from the stack's earlier choice, else it is the newest
that the constraints allow. With a version known and its package on disk, no network is touched.
Whatever its origin, a package runs only if it matches the lock file's hashes.

The exception is an entry that Terraform wrote. HashiCorp's registry may be used by Terraform alone,
and OpenTofu's has other builds. As in OpenTofu, such an entry then pins only the version.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from reconciler.configuration.cli_config import CliConfig, MethodKind, load_cli_config
from reconciler.configuration.versions import Constraints
from reconciler.language.addresses import HASHICORP_REGISTRY, ProviderAddress
from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error, warning
from reconciler.providers.install.lock_file import NAME, LockEntry, LockFile, normalized
from reconciler.providers.install.packages import (
    PLATFORM,
    Package,
    ProviderStore,
    Receipt,
    unpack,
    zh,
)
from reconciler.providers.install.pins import ProviderPin, read_pins, write_pins
from reconciler.providers.install.remote import NetworkMirror, ProviderRegistry
from reconciler.providers.install.sources import (
    PUBLIC_REGISTRIES,
    FilesystemMirror,
    ProviderSource,
    Release,
    implied_mirrors,
)
from reconciler.providers.request import ProviderRequest
from reconciler.providers.usage import ProviderUsage
from reconciler.system.file_names import terraform_data_directory
from reconciler.system.limits import MAX_PROVIDER_BYTES

if TYPE_CHECKING:
    from reconciler.configuration.downloads import Downloader


class _Found(Struct, frozen=True):
    folder: Path
    receipt: Receipt | None = None
    """None for a package that was unpacked already."""


class ProviderInstaller:
    """Installs the providers of one request."""

    def __init__(
        self,
        request: ProviderRequest,
        lock_file: LockFile,
        store: ProviderStore,
        warnings: list[Diagnostic],
    ) -> None:
        self._request, self._lock_file, self._store = request, lock_file, store
        self._warnings = warnings
        self._cleanup = ExitStack()

    def install(self, wanted: Sequence[ProviderUsage]) -> list[Package]:
        try:
            with self._cleanup:
                return self._install_all(wanted)
        except OSError as problem:
            detail = f"{problem.filename or 'Writing the package'}: {problem.strerror}."
            raise error("Cannot install providers", detail) from None

    def _install_all(self, wanted: Sequence[ProviderUsage]) -> list[Package]:
        before = read_pins(self._request.private_directory)
        pins, packages, entries = dict(before), [], []
        for usage in wanted:
            try:
                package, entry = self._install(usage, pins)
            except DiagnosticError as failure:
                raise DiagnosticError(*(d.at(usage.where) for d in failure.diagnostics)) from None
            packages.append(package)
            entries.append(entry)
        if pins != before:
            write_pins(self._request.private_directory, pins)
        if self._request.write_lock_file:
            self._lock_file.update(entries)
        return packages

    def _install(
        self, usage: ProviderUsage, pins: dict[str, ProviderPin]
    ) -> tuple[Package, LockEntry]:
        address = usage.address
        locked, pin = self._lock_file.entry(address), pins.get(str(address))
        origin = locked.source if locked else address
        constraints = normalized(Constraints.parse(usage.constraint_text))
        if pin and usage.where is None:
            # Only the state still needs it, and the version that made its objects deletes them.
            constraints = pin.constraints
        if locked and not self._request.upgrade:
            version = self._locked_version(usage, locked)
        elif pin and pin.constraints == constraints and not self._request.upgrade:
            version = pin.version
        else:
            version = self._newest(usage, origin)
        trusted = self._lock_file.hashes(address, version)
        found = self._obtain(origin, version, trusted)
        folder, hashes = found.folder, set(found.receipt.signed if found.receipt else ())
        if origin.host == HASHICORP_REGISTRY and not self._is_trusted(found, trusted):
            if trusted:
                self._warnings.append(_other_build(address, version, found))
            origin, trusted = address, set()
        package = Package.at(folder, address, version)
        pins[str(address)] = ProviderPin(version, constraints)
        if self._request.write_lock_file:
            hashes = {*trusted, *hashes, self._store.h1(folder)}
        return package, LockEntry(origin, version, constraints, tuple(sorted(hashes)))

    def _is_trusted(self, found: _Found, trusted: Collection[str]) -> bool:
        receipt = found.receipt
        actual = {receipt.h1, receipt.zh} if receipt else {self._store.h1(found.folder)}
        return not actual.isdisjoint(trusted)

    def _locked_version(self, usage: ProviderUsage, locked: LockEntry) -> str:
        if usage.constraints and not usage.allows(locked.version):
            raise error(
                "Inconsistent dependency lock file",
                f"{NAME} pins {usage.address} to {locked.version}, but the configuration wants "
                f'"{usage.constraint_text}". Run `reconciler init --upgrade`, and commit the file.',
            )
        return locked.version

    def _newest(self, usage: ProviderUsage, origin: ProviderAddress) -> str:
        sources = self._sources(origin)
        versions = sorted({version for source in sources for version in source.versions()})
        if newest := Constraints.parse(usage.constraint_text).newest(versions):
            return str(newest)
        if versions:
            detail = f'No release of {origin} matches "{usage.constraint_text}".'
            raise error("No such provider version", f"{detail} The newest is {versions[-1]}.")
        raise error(
            "Provider not found",
            f"{origin} is not in {_names(sources)}. Check the spelling, and give the source of any "
            "provider outside the hashicorp namespace in required_providers.",
        )

    def _obtain(self, origin: ProviderAddress, version: str, trusted: Collection[str]) -> _Found:
        address = ProviderAddress.of(*origin)
        if trusted and (found := self._installed(origin, version, trusted)):
            return found
        sources = self._sources(origin)

        def required(source: ProviderSource) -> Collection[str]:
            return () if origin.host == HASHICORP_REGISTRY != source.host else trusted

        # An earlier download serves without asking the sources before it, which may be down.
        for source in sources:
            if not source.remote and source.offer(version):
                break
            if not required(source):
                for receipt in self._store.receipts(address, version, source.name):
                    return _Found(self._store.folder(receipt), receipt)
        for source in sources:
            offer = source.offer(version)
            if offer is None:
                continue
            if isinstance(offer.location, Path) and offer.location.is_dir():
                if required(source):
                    self._enforce(origin, source, trusted, self._store.h1(offer.location))
                return _Found(offer.location)
            receipt = self._fetch(origin, version, source, offer, required(source))
            return _Found(self._store.folder(receipt), receipt)
        detail = f"{origin} {version} has no package for {PLATFORM} in {_names(sources)}."
        raise error(
            "Provider not found",
            f"{detail} Run `reconciler init --upgrade` to choose the version again.",
        )

    def _installed(
        self, origin: ProviderAddress, version: str, trusted: Collection[str]
    ) -> _Found | None:
        """Finds a package that matches the lock file, whether we or OpenTofu installed it."""
        for receipt in self._store.receipts(ProviderAddress.of(*origin), version):
            if receipt.h1 in trusted or receipt.zh in trusted:
                return _Found(self._store.folder(receipt), receipt)
        directory = self._request.directory
        data = terraform_data_directory(Path(), self._request.environment)
        for root in filter(None, (data / "providers", self._cli_config.plugin_cache_dir)):
            folder = directory.joinpath(root, *origin, version, PLATFORM)
            if os.path.isdir(folder) and self._store.h1(folder) in trusted:
                return _Found(folder.resolve())
        return None

    def _fetch(
        self,
        origin: ProviderAddress,
        version: str,
        source: ProviderSource,
        offer: Release,
        trusted: Collection[str],
    ) -> Receipt:
        address, name = ProviderAddress.of(*origin), f"{origin} {version}"
        label = source.name
        if isinstance(offer.location, Path):
            stat = offer.location.stat()
            label = f"{offer.location} {stat.st_size} {stat.st_ctime_ns}"
        with self._store.staging(address, version) as staging:
            for receipt in self._store.receipts(address, version, label):
                if not trusted or receipt.h1 in trusted or receipt.zh in trusted:
                    return receipt
            archive = offer.location
            if isinstance(archive, str):
                url, archive, report = archive, staging / "package.zip", self._request.progress
                progress = partial(report, name) if report else None
                self._client.download(
                    url, archive, MAX_PROVIDER_BYTES, offer.token_host, progress=progress
                )
            packed = zh(archive)
            if not any(listed.startswith("h1:") for listed in offer.hashes):
                _check_checksum(name, source, offer, packed)
            h1 = unpack(archive, staging / "package", name)
            receipt = Receipt(h1, packed, offer.signed, _checks_of(source, offer))
            _check_checksum(name, source, offer, receipt.h1, receipt.zh)
            if trusted:
                self._enforce(origin, source, trusted, receipt.h1, receipt.zh)
            self._store.add(address, version, label, staging / "package", receipt)
        if offer.unsigned:
            detail = f"{source.name} has no key for {name}, so only its checksum was checked."
            self._warnings.append(warning("Provider is not signed", detail))
        return receipt

    def _enforce(
        self,
        origin: ProviderAddress,
        source: ProviderSource,
        trusted: Collection[str],
        *actual: str,
    ) -> None:
        if set(actual).isdisjoint(trusted):
            raise error(
                "Provider does not match the lock file",
                f"The package of {origin} in {source.name} matches no checksum in {NAME}, "
                "and was not run. If the file is from another platform, add this one with "
                f"`tofu providers lock -platform={PLATFORM}`. Otherwise the package was altered.",
                self._lock_file.ranges.get(origin),
            )

    def _sources(self, origin: ProviderAddress) -> list[ProviderSource]:
        # A mirror may file a public provider under either registry's name.
        hosts = PUBLIC_REGISTRIES if origin.host in PUBLIC_REGISTRIES else ()
        names = [origin._replace(host=host) for host in dict.fromkeys((origin.host, *hosts))]
        directory, environment = self._request.directory, self._request.environment
        methods = self._cli_config.provider_installation
        if methods is None:
            roots = implied_mirrors(directory, environment)
            mirrors: list[ProviderSource] = [
                FilesystemMirror(at, name) for at in roots for name in names
            ]
            return [mirror for mirror in mirrors if mirror.versions()] or [self._direct(origin)]
        sources: list[ProviderSource] = []
        for method in methods:
            if not method.serves(ProviderAddress.of(*origin)):
                continue
            if method.kind is MethodKind.FILESYSTEM_MIRROR:
                sources += [FilesystemMirror(directory / method.location, name) for name in names]
            elif method.kind is MethodKind.NETWORK_MIRROR:
                sources += [NetworkMirror(method.location, n, lambda: self._client) for n in names]
            else:
                sources.append(self._direct(origin))
        return sources

    def _direct(self, origin: ProviderAddress) -> ProviderSource:
        address, environment = ProviderAddress.of(*origin), self._request.environment
        override = self._cli_config.services.get(address.host, {}).get("providers.v1", "")
        return ProviderRegistry(
            address, lambda: self._client, environment, override, self._warnings
        )

    @cached_property
    def _cli_config(self) -> CliConfig:
        return load_cli_config(self._request.environment, self._lock_file.parser)

    @cached_property
    def _client(self) -> Downloader:
        from reconciler.configuration.downloads import Downloader

        return self._cleanup.enter_context(
            closing(Downloader(self._cli_config, self._request.environment))
        )


def _checks_of(source: ProviderSource, offer: Release) -> str:
    if offer.signed and not offer.unsigned:
        return f"the checksums in {source.name}, and their signature"
    return f"the unsigned checksums in {source.name}" if offer.hashes else ""


def _other_build(address: ProviderAddress, version: str, found: _Found) -> Diagnostic:
    receipt = found.receipt  # One that 0.1.0 wrote has no `checked`.
    checked = receipt and (receipt.checked or (receipt.signed and "its registry's checksums"))
    return warning(
        "The lock file's checksums are for another build",
        f"{NAME} pins {address.namespace}/{address.type} to {version}, and that version is used. "
        f"Its checksums are from {HASHICORP_REGISTRY}, and this package does not have them. "
        + (f"It was verified against {checked}. " if checked else "No checksum was verified. ")
        + "To pin this build too, run `reconciler init` and commit the file.",
    )


def _check_checksum(name: str, source: ProviderSource, offer: Release, *actual: str) -> None:
    if offer.hashes and set(actual).isdisjoint(offer.hashes):
        detail = f"The download of {name} does not have the checksum that {source.name} gives."
        raise error("Provider checksum mismatch", f"{detail} Nothing was installed.")


def _names(sources: Sequence[ProviderSource]) -> str:
    return " or ".join(s.name for s in sources) or "any place that provider_installation allows"
