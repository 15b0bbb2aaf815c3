"""The versions that a stack first chose, for when no lock file says.

They are kept in the stack's private directory, so that a restart never upgrades a provider.
"""

from __future__ import annotations

from pathlib import Path

from msgspec import DecodeError, Struct, json

from reconciler.language.diagnostics import error
from reconciler.providers.install.files import write_atomically

_FORMAT = 1


class Pin(Struct, frozen=True):
    version: str
    constraints: str


class _File(Struct):
    format: int
    providers: dict[str, Pin] = {}


def _path(private_directory: Path) -> Path:
    return private_directory / "provider-versions.json"


def read_pins(private_directory: Path) -> dict[str, Pin]:
    path = _path(private_directory)
    try:
        stored = json.decode(path.read_bytes(), type=_File)
    except FileNotFoundError:
        return {}
    except (DecodeError, UnicodeError):
        stored = None
    if stored is None or stored.format != _FORMAT:
        detail = f"{path} is damaged, or from a newer release. Delete it to choose versions anew."
        raise error("Cannot read the chosen provider versions", detail)
    return stored.providers


def write_pins(private_directory: Path, pins: dict[str, Pin]) -> None:
    write_atomically(_path(private_directory), json.encode(_File(_FORMAT, pins)))
