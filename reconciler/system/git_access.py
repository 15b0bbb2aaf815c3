"""How one call of git gets credentials. Unlike `system.git`, this module is quick to import."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class GitAccess(Struct, frozen=True):
    """The settings and credentials for one call of git, and the texts to hide in its errors."""

    config: tuple[tuple[str, str], ...] = ()
    environment: dict[str, str] = {}
    secrets: tuple[str, ...] = ()


class GitCredentials(Protocol):
    def access_to(self, url: str, scratch: Path) -> AbstractContextManager[GitAccess] | None:
        """None if they are not for that URL's host. `scratch` is a private folder."""
