"""Where the configuration of each stack is at one moment, whichever replica owns the stack."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from reconciler.sources.base import Revision, Source


class Location(Struct, frozen=True):
    source: Source
    revision: Revision
    folder: str


class StackLayout(Struct, frozen=True):
    stacks: Mapping[str, tuple[str, str]] = {}
    """Those that the settings list or discover, each with the name of its source and its folder."""
    sources: Mapping[str, tuple[Source, Revision]] = {}
    """Those that have been read, each with its newest revision."""

    def location(self, name: str) -> Location | None:
        """None for a stack that is not in the settings, or whose source has not been read."""
        source, folder = self.stacks.get(name, ("", ""))
        return Location(*self.sources[source], folder) if source in self.sources else None

    def is_going(self, name: str) -> bool:
        """Whether the stack has left the settings, or its folder has no configuration."""
        if found := self.location(name):
            return not found.source.has_configuration(found.revision, found.folder)
        return name not in self.stacks
