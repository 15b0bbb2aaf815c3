"""The two records of what is installed.

The manifest is OpenTofu's `modules.json`, which both tools read and write. The pins are ours: they
lie outside the configuration, so that the same content comes back when `.terraform` is lost.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from msgspec import Struct

from reconciler.language.diagnostics import error

_PINS_VERSION = 1


class Record(Struct, frozen=True, rename="pascal", omit_defaults=True):
    key: str
    source: str
    dir: str
    version: str = ""


class _Manifest(Struct, rename="pascal"):
    modules: list[Record] | None = None


class Pin(Struct, frozen=True):
    source: str
    """A digest, since the address may hold a password."""
    version: str = ""
    content: str = ""
    """Its name in the store. Empty for what OpenTofu installed."""
    subdirectory: str = ""
    empty: bool = False
    """It came without configuration files, so their absence is no damage."""


class _Header(Struct):
    version: int


class _Pins(_Header):
    modules: Mapping[str, Pin]


def read_manifest(path: Path) -> dict[str, Record]:
    """A damaged manifest vouches for nothing, and the pins say what to put back."""
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}
    return {record.key: record for record in manifest.modules or ()}


def write_manifest(path: Path, records: Mapping[str, Record]) -> None:
    _write(path, _Manifest([*{"": Record("", "", "."), **records}.values()]))


def read_pins(path: Path) -> dict[str, Pin]:
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Header).version > _PINS_VERSION:
            raise error("Module versions recorded by a newer release", f"Upgrade to read {path}.")
        return dict(msgspec.json.decode(data, type=_Pins).modules)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError):
        detail = f"Delete {path}. Modules that are not installed will get their newest versions."
        raise error("The record of module versions is damaged", detail) from None


def write_pins(path: Path, pins: Mapping[str, Pin]) -> None:
    _write(path, _Pins(_PINS_VERSION, pins))


def _write(path: Path, content: Struct) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(msgspec.json.encode(content))
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
