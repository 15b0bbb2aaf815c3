"""Opens a source, importing only the client that it needs."""

from __future__ import annotations

from pathlib import Path

from reconciler.sources.base import DirectorySettings, GitSettings, Source


def open_source(settings: GitSettings | DirectorySettings, home: Path) -> Source:
    """Reads nothing yet. `home` belongs to this source alone, and holds its working trees."""
    if isinstance(settings, GitSettings):
        from reconciler.sources.git.source import GitSource

        return GitSource(settings, home.absolute())
    from reconciler.sources.directory.source import DirectorySource

    return DirectorySource(settings, home.absolute())
