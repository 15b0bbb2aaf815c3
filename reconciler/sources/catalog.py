"""Opens a source of the kind that its settings name."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from reconciler.sources.base import DirectorySettings, GitSettings, Source
from reconciler.sources.directory.source import DirectorySource
from reconciler.sources.git.source import GitSource


def open_source(
    settings: GitSettings | DirectorySettings,
    home: Path,
    environment: Mapping[str, str] | None = None,
) -> Source:
    """Reads nothing yet. `home` is this source's alone, and `environment` is all that git sees."""
    if isinstance(settings, GitSettings):
        return GitSource(settings, home.absolute(), environment or {})
    return DirectorySource(settings, home.absolute())
