"""Finds a stack in the settings, and the revision of its source that a command works on."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.data_directory import InUseError
from reconciler.daemon.settings.dependencies import matching
from reconciler.daemon.settings.resolved import ResolvedSettings, StackDefinition
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.discovery import discover_stacks
from reconciler.language.diagnostics import error, suggest
from reconciler.sources.base import DirectorySettings, Revision, Source
from reconciler.sources.catalog import open_source
from reconciler.sources.checkout.scratch import copy_home
from reconciler.sources.store.objects import store_of


class ChosenRevision(Struct, frozen=True):
    source: Source
    revision: Revision
    is_fetched: bool
    """If false, the revision is the last that the running daemon has fetched."""
    checkout: Path | None = None
    """The user's own checkout, if its files stand in for the source's."""

    is_kept: bool = False
    """A pin, or the wait for a promotion, keeps the stack at this revision."""

    def kept_at(self, revision: Revision | None) -> ChosenRevision:
        """Only the daemon may add to the source's store, so the files have to be there already."""
        if revision is None or self.checkout:
            return self
        if not store_of(self.revision.home).has(revision.tree):
            detail = "Run the command where the stack last ran, after `reconciler sync`."
            raise error(f"The stack's commit, {revision.id[:12]}, has not been read here", detail)
        return replace(self, revision=replace(revision, home=self.revision.home), is_kept=True)

    def newest(self) -> ChosenRevision:
        """The running daemon may have fetched again since."""
        last = None if self.is_fetched else self.source.last()
        return replace(self, revision=last or self.revision)

    def __str__(self) -> str:
        if folder := self.checkout or self.revision.in_place:
            return f"the files in {folder}"
        return f"{self.source.identity} at {self.revision.id[:12]}"


class StackFinder:
    """Reads only the sources, and the secrets, that the one stack needs."""

    def __init__(
        self,
        resolved: ResolvedSettings,
        scratch: Path | None,
        preview_in: Path | None,
        held: ExitStack,
    ) -> None:
        """With `scratch`, the sources are copied there and the daemon's are left as they are."""
        self._resolved, self._scratch, self._preview_in = resolved, scratch, preview_in
        self._held = held
        self._files: dict[str, ChosenRevision] = {}

    def stack(self, name: str, statuses: Mapping[str, StackStatus]) -> StackDefinition:
        every = self._resolved.settings.stacks
        entries = [entry for entry in every if entry.name == name]
        entries = entries or [
            entry for entry in every if entry.discovers and matching(entry.name, [name])
        ]
        stacks = discover_stacks(self._resolved, entries, self._discover, statuses).stacks
        if name not in stacks:
            near = suggest(name, [*stacks, *statuses, *[entry.name for entry in every]])
            raise error(
                f'There is no stack "{name}"',
                f"The daemon's settings list no stack of that name.{near}",
            )
        return stacks[name]

    def files(self, source: str) -> ChosenRevision:
        if source not in self._files:
            self._files[source] = self._of_checkout(source) or self._of_daemon(source)
        return self._files[source]

    def _discover(self, source: str, glob: str, files: bool) -> list[str]:
        found = self.files(source)
        return found.source.discover(found.revision, glob, files)

    def _of_checkout(self, name: str) -> ChosenRevision | None:
        url, scratch = self._resolved.settings.sources[name].git, self._scratch
        root = url and self._preview_in and _checkout_of(url, self._preview_in)
        if not (root and scratch):
            return None
        source = open_source(DirectorySettings(path=root, in_place=False), scratch / name)
        return ChosenRevision(source, source.fetch(), is_fetched=True, checkout=root)

    def _of_daemon(self, name: str) -> ChosenRevision:
        data, fetched = self._resolved.data, None
        home = data.source_home(name)
        if self._scratch:
            copy_home(home, self._scratch / name)
            home = self._scratch / name
        source = self._held.enter_context(closing(self._resolved.open(name, home)))
        if self._scratch:
            # The command may lack the credentials that the running daemon fetches with.
            fetched = None if data.is_in_use() else source.fetch()
        else:
            with suppress(InUseError), data.held():  # Only one process may fetch into the cache.
                fetched = source.fetch()
        if (revision := fetched or source.last()) is None:
            raise error(f'The daemon has not read "{name}" yet', "`reconciler status` says why.")
        return ChosenRevision(source, replace(revision, home=str(home)), fetched is not None)


def _checkout_of(url: str, directory: Path) -> Path | None:
    """CI often clones by another scheme, so only the owner and the name are compared."""

    def name_of(text: str) -> list[str]:
        return re.split("[/:]", text.rstrip("/").removesuffix(".git").rstrip("/").lower())[-2:]

    with suppress(ImportError, OSError, subprocess.SubprocessError):
        from reconciler.system.git import Git

        git = Git(directory, os.environ, timeout=60)
        root = git.rev_parse(show_toplevel=True).strip()
        remotes = re.findall(r"(?m)^remote\..*?\.url=(.*)", git.config(list=True))
        if name_of(url) in map(name_of, [root, *remotes]):
            return Path(root)
    return None
