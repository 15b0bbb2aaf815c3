"""Puts remote modules where OpenTofu would, since `path.module` ends up in the state.

What is installed stays, whoever installed it, until its source changes, its version no longer
matches, or an upgrade is asked for. That case reads two small files and imports no client.
"""

from __future__ import annotations

import glob
import hashlib
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from msgspec import Struct, structs

from reconciler.configuration.packages import manifest
from reconciler.configuration.packages.manifest import ManifestEntry, ModulePin
from reconciler.configuration.packages.sources import (
    PackageSource,
    RegistrySource,
    Source,
    SourceKind,
    parse_source,
)
from reconciler.configuration.versions import Constraints, Version
from reconciler.language.addresses import DEFAULT_REGISTRY, HASHICORP_REGISTRY, ModulePath
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.system.file_names import is_module_file, terraform_data_directory
from reconciler.system.files import locked, remove, sync_tree
from reconciler.system.git_access import GitCredentials
from reconciler.system.private_files import MODULE_PINS

if TYPE_CHECKING:
    from reconciler.configuration.packages.fetching import Fetcher


class Installed(Struct, frozen=True):
    directory: str
    """The value of `path.module`."""
    subdirectory: str | None
    """Where the module lies in its package. None for a link to a folder, which people may edit."""


class Installer:
    """Installs the modules of one load of a configuration. Call `finish` at its end."""

    def __init__(
        self,
        directory: Path,
        private_directory: Path,
        cache_directory: Path,
        environment: Mapping[str, str],
        upgrade: bool,
        git_credentials: GitCredentials | None,
    ) -> None:
        self._root = directory
        self._cache_directory = cache_directory
        self._environment = environment
        self._upgrade = upgrade
        self._git_credentials = git_credentials
        data = terraform_data_directory(Path(), environment)
        self._modules = posixpath.normpath(posixpath.join(data, "modules"))
        self._manifest_path = directory / self._modules / "modules.json"
        self._pins_path = private_directory / MODULE_PINS
        self._wrote = False
        with _plain_errors():
            self._read_records()

    def install(self, path: ModulePath, address: str, version: str) -> Installed:
        key, source = ".".join(path), parse_source(address)
        if version and not isinstance(source, RegistrySource):
            detail = (
                '"version" can be set only for a module from a registry. For git, add ?ref= to '
                "the source."
            )
            raise error("Invalid version", detail)
        wanted = Constraints.parse(version, for_module=True)
        with _plain_errors():
            record = self._current(key, source, wanted)
            if record is None or not self._is_pinned(record):
                with self._locked():
                    record = self._current(key, source, wanted) or self._reinstall(
                        key, source, wanted
                    )
                    if not self._is_pinned(record):
                        self._pin(key, ModulePin(_identity(record.source), record.version))
        package = posixpath.join(self._modules, key)
        linked = os.path.islink(os.path.join(self._root, package))
        subdirectory = record.dir.removeprefix(package).lstrip("/")
        return Installed(record.dir, None if linked else subdirectory)

    def finish(self, local_calls: Iterable[tuple[ModulePath, str, str]]) -> None:
        """Lists the local calls too (path, source, folder), so that OpenTofu needs no `init`."""
        if "_fetcher" in vars(self):
            self._fetcher.close()
        if self._wrote:
            with _plain_errors(), self._locked():
                for path, source, directory in local_calls:
                    clean = posixpath.normpath(source.replace("\\", "/"))
                    shown = clean if clean.startswith("../") else f"./{clean}"
                    self._records[".".join(path)] = ManifestEntry(".".join(path), shown, directory)
                manifest.write_manifest(self._manifest_path, self._records)

    def _current(self, key: str, source: Source, wanted: Constraints) -> ManifestEntry | None:
        record = self._records.get(key)
        if record is None or self._upgrade or _identity(record.source) != _identity(str(source)):
            return None
        # A module that lost its files would read as a wish to destroy its resources.
        folder, pin = self._root / record.dir, self._pins.get(key)
        present = folder.is_dir() and ((pin and pin.empty) or _has_configuration(folder))
        return record if present and _satisfies(source, record.version, wanted) else None

    def _is_pinned(self, record: ManifestEntry) -> bool:
        pin = self._pins.get(record.key)
        same_source = pin is not None and pin.source == _identity(record.source)
        return pin is not None and same_source and pin.version == record.version

    def _reinstall(self, key: str, source: Source, wanted: Constraints) -> ManifestEntry:
        package = self._root / self._modules / key
        staged = package.with_name(".staged")
        remove(staged)
        pin = ModulePin(_identity(str(source)), subdirectory=source.subdirectory)
        if folder := _linked_folder(source):
            staged.symlink_to(folder)
        else:
            pin = self._obtain(source, wanted, None if self._upgrade else self._pins.get(key))
            self._fetcher.store.note_use(pin.content)
            shutil.copytree(self._fetcher.store.path(pin.content), staged, symlinks=True)
            # After a power cut, an emptied `.tf` file would read as a wish to destroy.
            sync_tree(staged)
        subdirectory = _expand(staged, pin.subdirectory)
        directory = posixpath.join(self._modules, key, subdirectory)
        record = ManifestEntry(key, str(source), directory.rstrip("/"), pin.version)
        self._pin(key, structs.replace(pin, empty=not _has_configuration(staged / subdirectory)))
        # The manifest must never list a folder that holds something else.
        if self._records.pop(key, None):
            manifest.write_manifest(self._manifest_path, self._records)
        remove(package)
        staged.rename(package)
        self._records[key] = record
        manifest.write_manifest(self._manifest_path, self._records)
        self._wrote = True
        return record

    def _obtain(self, source: Source, wanted: Constraints, pin: ModulePin | None) -> ModulePin:
        """Makes sure that the store has the pinned content, or else the newest."""
        identity = _identity(str(source))
        if pin is None or pin.source != identity or not _satisfies(source, pin.version, wanted):
            pin = ModulePin(identity)
        if pin.content and self._fetcher.store.path(pin.content).is_dir():
            return pin
        version = ""
        if isinstance(source, RegistrySource):
            version = pin.version or self._fetcher.newest(source, wanted)
            source = self._fetcher.locate(source, version)
        fetched = self._fetcher.fetch(source, pin.content)
        return ModulePin(identity, version, fetched.name, fetched.subdirectory)

    def _pin(self, key: str, pin: ModulePin) -> None:
        self._pins[key] = pin
        manifest.write_pins(self._pins_path, self._pins)

    def _read_records(self) -> None:
        self._records = manifest.read_manifest(self._manifest_path)
        self._pins = manifest.read_pins(self._pins_path)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Excludes other processes that load the same folder, and reads what they installed."""
        self._manifest_path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self._manifest_path.parent):
            self._read_records()
            yield

    @cached_property
    def _fetcher(self) -> Fetcher:
        from reconciler.configuration.packages.fetching import Fetcher

        return Fetcher(self._cache_directory, self._environment, self._root, self._git_credentials)


@lru_cache(maxsize=4096)
def _identity(address: str) -> str:
    """Gives a digest that is the same for all spellings of a source and both public registries."""
    try:
        canonical = str(parse_source(address))
    except DiagnosticError:
        canonical = address
    if canonical.startswith(f"{HASHICORP_REGISTRY}/"):
        canonical = f"{DEFAULT_REGISTRY}/{canonical.partition('/')[2]}"
    return hashlib.sha256(canonical.encode()).hexdigest()


def _satisfies(source: Source, installed: str, wanted: Constraints) -> bool:
    version = Version.read(installed)
    return isinstance(source, PackageSource) or (version is not None and wanted.allows(version))


def _has_configuration(folder: Path) -> bool:
    return any(map(is_module_file, os.listdir(folder)))


def _linked_folder(source: Source) -> str | None:
    if isinstance(source, PackageSource) and source.kind is SourceKind.FILE:
        path = unquote(urlsplit(source.url).path)
        return path if os.path.isdir(path) else None
    return None


def _expand(package: Path, pattern: str) -> str:
    """A subdirectory may be a pattern, for archives whose top folder is named after a commit."""
    if (package / pattern).is_dir():
        return pattern
    matches = [m for m in glob.glob(pattern, root_dir=package) if (package / m).is_dir()]
    if len(matches) != 1:
        found = "several folders that match" if matches else "no folder"
        raise error("Invalid module subdirectory", f'The package has {found} "{pattern}".')
    return matches[0]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        detail = f"{fault.filename}: {fault.strerror}." if fault.filename else str(fault)[:500]
        raise error("Cannot install the module", detail) from None
