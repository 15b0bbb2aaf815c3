"""The interface through which the daemon reads revisions from a repository or a directory.

The main process fetches, and copies what is new into the source's content store. A revision
names a tree in that store, so a worker needs neither git nor the source to check it out.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, DiagnosticError
from reconciler.system.globs import captures, has_wildcard

MAX_LISTED_COMMITS = 1000


class GitSettings(Struct, frozen=True, kw_only=True):
    url: str
    ref: str = ""
    """A branch, tag or commit. By default, the remote's default branch."""
    username: str = ""
    token: str = ""
    ssh_key: str = ""
    """The text of a private key without a passphrase."""
    known_hosts: Path | None = None
    ca_file: Path | None = None
    submodules: bool = True
    allowed_signers: Path | None = None
    """OpenSSH's list. With this or `gpg_keys`, the ref's commit must be signed by a listed key."""
    gpg_keys: Path | None = None
    timeout: float = 120.0
    """Seconds, for each call of git."""

    def __repr__(self) -> str:
        return "GitSettings(...)"


class DirectorySettings(Struct, frozen=True, kw_only=True):
    path: Path
    in_place: bool | None = None
    """By default, unless the directory is read-only or a link that gets swapped."""
    kept_in: Path | None = None
    """The daemon's folder for this source, which the directory may hold. By default, its home."""
    settle: float = 10.0


class Revision(Struct, frozen=True, kw_only=True):
    id: str
    """A commit, or a digest of a directory's inputs."""
    tree: str
    """Names the files in the source's store."""
    home: str
    """The directory that the source keeps its store and working trees in."""
    time: datetime
    author: str = ""
    subject: str = ""
    in_place: str = ""
    """The user's directory, if stacks work right there."""
    is_commit: bool = False


class CommitSummary(Struct, frozen=True):
    id: str
    author: str
    subject: str
    time: datetime


class Author(Struct, frozen=True):
    """Someone whom a commit names as its author, co-author or committer."""

    name: str
    email: str
    commit: str
    """Empty for someone who asked for a change with a command."""
    is_committer: bool = False


class Trailer(Struct, frozen=True, kw_only=True):
    """One `Reconciler-Allow-Destroy: STACK_GLOB:ADDRESS_GLOB` line of a commit message."""

    id: str
    """Stays the same when the commit is rebased or cherry-picked."""
    stacks: str
    """Empty if the line names no stack."""
    addresses: str
    author: str
    commit: str
    """The commit that brought it to the watched ref. Empty if a force push has dropped it."""
    is_rewritten: bool = False
    """A commit that the same force push dropped had this line too."""

    def __str__(self) -> str:
        return f"{self.stacks}:{self.addresses}" if self.stacks else self.addresses

    def names(self, stack: str, is_whole_source: bool) -> bool:
        if not self.stacks:
            return is_whole_source
        return fnmatchcase(stack, self.stacks.replace("[", "[[]"))

    @property
    def description(self) -> str:
        text = f"`{self}` by {self.author} at {self.commit[:12]}"
        return "".join(char if char.isprintable() else " " for char in text)

    def unused(self, why: str) -> str:
        return f"The trailer {self.description} released nothing, because {why}."


class SourceError(DiagnosticError):
    """The source cannot be read. The last revision stays in force."""

    def __init__(self, summary: str, detail: str = "") -> None:
        super().__init__(Diagnostic(summary, detail))


class UnsignedError(SourceError):
    commit: str = ""


class Source(Protocol):
    """Lives in the main process. Any thread may call any method."""

    identity: str
    """Says without secrets where the files come from."""
    clone: Path | None
    """The working tree of a repository on this machine, which may have files that git ignores."""

    def fetch(self) -> Revision:
        """The newest revision. Blocks, and raises SourceError."""

    def last(self) -> Revision | None:
        """What `fetch` last returned, before a restart too."""

    def watch(self, wake: Callable[[], None]) -> None:
        """Calls `wake` when a fetch is worthwhile. The caller still polls."""

    def changed(self, old: Revision, new: Revision) -> frozenset[str] | None:
        """The files that differ, or None if that cannot be told."""

    def own_writes(self, files: Collection[str]) -> Mapping[str, frozenset[str]]:
        """By stack: those of the files that are as its own apply wrote them."""

    def trailers(self, since: str | None, revision: Revision) -> tuple[Trailer, ...]:
        """Those of the commits that the ref gained or lost in moving from `since`."""

    def commits(self, since: str, revision: Revision) -> tuple[CommitSummary, ...]:
        """Those that the ref gained in moving from `since`: the newest `MAX_LISTED_COMMITS`, newest
        first. Only the revision's own, if `since` is not known. A directory has none."""

    def authors(
        self, since: str, revision: Revision, own: str, inputs: tuple[str, ...]
    ) -> tuple[Author, ...]:
        """Those who have changed the path `own` or the inputs after the commit `since`.

        Without such a commit, since `own` appeared. Raises SourceError if they cannot be told.
        """

    def revision_at(self, commit: str) -> Revision:
        """An earlier commit of the ref. Raises SourceError."""

    def ancestor(self, commit: str, tip: Revision) -> Revision:
        """The commit with that id, which may be abbreviated, if `tip` is it or descends from it."""

    def restore(self, revision: Revision) -> Revision:
        """Makes a commit that any replica once read ready for a run here. Raises SourceError."""

    def contains(self, revision: str, commit: str) -> bool:
        """Whether the revision with that id is known to be the commit, or to descend from it."""

    def settles_in(self) -> float:
        """Seconds until the files will have been still for long enough to act on a deletion."""

    def discover(self, revision: Revision, pattern: str, files: bool = False) -> list[str]:
        """The matching folders that hold configuration files, or the matching files, sorted."""

    def has_file(self, revision: Revision, path: str) -> bool:
        """Whether a stack may find a file there."""

    def configuration(self, revision: Revision, folder: str) -> dict[str, bytes | None]:
        """The files of the module in that folder, with None for a link that leads nowhere."""

    def has_configuration(self, revision: Revision, folder: str) -> bool:
        """Whether the folder has any such file. It is cheap enough to ask for every stack."""

    def predates(self, folder: str, revision: Revision, first: str, moment: datetime) -> bool:
        """Whether history has the folder or file at the commit `first`, and before `moment` too."""

    def close(self) -> None:
        """Also ends a fetch that is under way."""


def with_folders(paths: Iterable[str]) -> frozenset[str]:
    """The paths and every folder above them, for `touches`. The root is `.`."""
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
        found.add(".")
    return frozenset(found)


def touches(changed_with_folders: frozenset[str], inputs: Collection[str]) -> bool:
    """Whether a change lies at or below one of a stack's inputs, which may be globs."""
    if not changed_with_folders.isdisjoint(inputs):
        return True
    globs = filter(has_wildcard, inputs)
    return any(captures(glob, path) is not None for glob in globs for path in changed_with_folders)
