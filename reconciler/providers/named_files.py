"""Tells whether the files that a provider reads while it is configured have changed.

A provider does not say which files it has read. So every string in its configuration and in its
environment is tried as a path, together with the files that it is known to read by default.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from reconciler.language.values import Object, strings

FileStamps: TypeAlias = frozenset[tuple[str, int, int, int, int]]
"""The path, inode, size and change times of each file that exists."""

_AZURE = ("~/.azure/azureProfile.json",)
_AWS = ("~/.aws/config", "~/.aws/credentials")
_GOOGLE = ("~/.config/gcloud/application_default_credentials.json",)
_KUBERNETES = ("~/.kube/config",)
_DEFAULT_FILES = {
    "aws": _AWS,
    "awscc": _AWS,
    "azapi": _AZURE,
    "azuread": _AZURE,
    "azurerm": _AZURE,
    "docker": ("~/.docker/config.json",),
    "google": _GOOGLE,
    "google-beta": _GOOGLE,
    "helm": _KUBERNETES,
    "kubectl": _KUBERNETES,
    "kubernetes": _KUBERNETES,
    "oci": ("~/.oci/config",),
    "openstack": ("clouds.yaml", "~/.config/openstack/clouds.yaml"),
    "postgresql": ("~/.pgpass",),
    "vault": ("~/.vault-token",),
}
_CERTIFICATE_SUFFIXES = (".pem", ".crt", ".cer", ".key")
_LONGEST_PATH = 4096


def stamp_named_files(
    provider_type: str, config: Object, environment: Mapping[str, str], directory: Path
) -> FileStamps:
    """Call it before configuring, so that a change made in the meantime is seen next time."""
    home = environment.get("HOME", "")

    def resolved(name: str) -> str:
        return os.path.join(directory, home + name[1:] if name.startswith("~/") else name)

    configured = {resolved(text) for text in strings(config) if 0 < len(text) < _LONGEST_PATH}
    inherited = [
        part
        for name, value in environment.items()
        # A log grows with every call, and the provider does not read it.
        if "LOG" not in name.split("_") and len(value) < _LONGEST_PATH
        for part in value.split(os.pathsep)
    ]
    paths = {
        *configured,
        *(file for path in configured for file in _certificates_in(path)),
        *map(resolved, (*inherited, *_DEFAULT_FILES.get(provider_type, ()))),
    }
    stamps = set()
    for path in paths:
        with suppress(OSError, ValueError):  # Most of the strings are not paths at all.
            found = os.stat(path)
            if stat.S_ISREG(found.st_mode):
                stamps.add(
                    (path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
                )
    return frozenset(stamps)


def _certificates_in(folder: str) -> list[str]:
    """Other files in a named folder are ignored, since the provider may write them itself."""
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return []
    return [os.path.join(folder, name) for name in names if name.endswith(_CERTIFICATE_SUFFIXES)]
