"""Opens a source, importing only the client that it needs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from reconciler.sources.base import DirectorySettings, GitSettings, Source


def open_source(
    settings: GitSettings | DirectorySettings,
    home: Path,
    environment: Mapping[str, str] = MappingProxyType({}),
) -> Source:
    """Reads nothing yet. `home` belongs to this source alone, and holds its working trees.

    Git sees `environment` and nothing of the process's own.
    """
    if isinstance(settings, GitSettings):
        from reconciler.sources.git.source import GitSource

        return GitSource(settings, home.absolute(), environment)
    from reconciler.sources.directory.source import DirectorySource

    return DirectorySource(settings, home.absolute())
