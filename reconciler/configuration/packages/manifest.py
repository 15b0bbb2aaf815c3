"""The two files that record which modules are installed.

The manifest is OpenTofu's `modules.json`, which both tools read and write. The pins are ours: they
lie outside the configuration, so that the same content comes back when `.terraform` is lost.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.language.diagnostics import error
from reconciler.system.files import replace_file
from reconciler.system.notes import NewerNoteError, UnreadableNoteError, read_note

_PINS_VERSION = 1


class ManifestEntry(Struct, frozen=True, rename="pascal", omit_defaults=True):
    key: str
    source: str
    dir: str
    version: str = ""


class _Manifest(Struct, rename="pascal"):
    modules: list[ManifestEntry] | None = None


class ModulePin(Struct, frozen=True):
    source: str
    """A digest of the address, since that may hold a password."""
    version: str = ""
    content: str = ""
    """Its name in the store. Empty for what OpenTofu installed."""
    subdirectory: str = ""
    empty: bool = False
    """It came without configuration files, so their absence is no damage."""


class _Pins(Struct):
    version: int
    modules: Mapping[str, ModulePin]


def read_manifest(path: Path) -> dict[str, ManifestEntry]:
    """A damaged manifest counts as empty, and the pins then say what to install again."""
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}
    return {record.key: record for record in manifest.modules or ()}


def write_manifest(path: Path, records: Mapping[str, ManifestEntry]) -> None:
    _write(path, _Manifest([*{"": ManifestEntry("", "", "."), **records}.values()]))


def read_pins(path: Path) -> dict[str, ModulePin]:
    try:
        stored = read_note(path, _Pins, _PINS_VERSION)
    except NewerNoteError:
        detail = f"Upgrade reconciler to read {path}."
        raise error("Module versions recorded by a newer release", detail) from None
    except UnreadableNoteError:
        detail = f"Delete {path}. Modules that are not installed will get their newest versions."
        raise error("The record of module versions is damaged", detail) from None
    return dict(stored.modules) if stored else {}


def write_pins(path: Path, pins: Mapping[str, ModulePin]) -> None:
    _write(path, _Pins(_PINS_VERSION, pins))


def _write(path: Path, content: Struct) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, msgspec.json.encode(content))
