"""A git repository as a source."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import unquote

from reconciler.sources.base import (
    Author,
    CommitSummary,
    GitSettings,
    Revision,
    SourceError,
    Trailer,
)
from reconciler.sources.git.authors import read_authors
from reconciler.sources.git.cache import Commit, DamagedError, GitCache, GitError
from reconciler.sources.git.commits import read_commits
from reconciler.sources.git.folder_history import FolderHistory
from reconciler.sources.git.importer import Importer
from reconciler.sources.git.lfs import LargeFiles
from reconciler.sources.git.remote import Remote, access_to, parse_remote
from reconciler.sources.git.signatures import require_signature
from reconciler.sources.git.trailers import brings_no_trailer, read_trailers
from reconciler.sources.store.objects import object_id
from reconciler.sources.store.source import StoredSource

_BAD_REF = re.compile(r"^[-+/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$|\.lock$")
_DAMAGE = re.compile(
    r"^(?!remote:).*(corrupt|bad object|bad config|not a git repository: |cannot lock ref"
    r"|object file .* is empty|broken ref|did not send all necessary|unresolved deltas|packed-refs"
    r"|packfile .* (cannot|does not)|index file|unable to unpack|(to|not) read [0-9a-f]{40})",
    re.MULTILINE | re.IGNORECASE,
)
_REPACK_EVERY = 200
"""The cache is repacked after this many fetches that brought a new commit."""


class GitSource(StoredSource):
    def __init__(self, settings: GitSettings, home: Path, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._origin = parse_remote(settings.url)
        if _BAD_REF.search(settings.ref):
            raise SourceError(f"{settings.ref!r} is not a ref", "Name a branch, tag or commit.")
        super().__init__(self._origin.url, home)
        self._cache = GitCache(home, settings.timeout, environment)
        self._access = partial(access_to, settings, self._origin, home)
        self._large_files = LargeFiles(self._cache, self.store, self._access)
        self._history = FolderHistory(self._cache)
        if self._origin.scheme == "file":
            path = unquote(self._origin.path) if "://" in settings.url else self._origin.path
            self.clone = Path(path.rstrip("/").removesuffix("/.git"))
        self._trailers = lru_cache(maxsize=1024)(partial(read_trailers, self._cache))
        self._commits = lru_cache(maxsize=64)(partial(read_commits, self._cache))
        self._authors = lru_cache(maxsize=256)(partial(read_authors, self._cache))
        self._merge_base = lru_cache(maxsize=1024)(partial(self._cache.run, "merge-base"))
        self._ended_cleanly = False
        self._format = "sha1"
        self._verified = ""
        self._last_read: Commit | None = None
        self._fetches_since_repack = 0
        self._forget_stored()

    def _forget_stored(self) -> None:
        fetch_submodule = self._fetch_commit if self._settings.submodules else None
        self._importer = Importer(
            self._cache, self.store, self._large_files, fetch_submodule, self._check_addresses
        )
        self._restored: dict[str, Revision] = {}

    def _check_addresses(self, remote: Remote, path: str, blob: str) -> None:
        """Those of the source's own ref have been reviewed."""

    def sweep(self) -> None:
        with self._lock:
            super().sweep()
            self._large_files.prune()

    def _read(self) -> Revision:
        self._prepare()
        try:
            return self._read_once()
        except (GitError, DamagedError) as failure:
            if "mismatched algorithms" in str(failure):
                self._format = "sha256" if self._format == "sha1" else "sha1"
            elif isinstance(failure, GitError) and not _DAMAGE.search(str(failure)):
                raise
        self._cache.create(self._format)
        return self._read_once()

    def _prepare(self) -> None:
        """Only this source runs git here, so a lock that it finds is one that a kill left."""
        if not (self._cache.directory / "HEAD").exists():
            self._cache.create(self._format)
        elif not self._ended_cleanly:
            leftovers = ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "../key-*")
            for path in [
                path for pattern in leftovers for path in self._cache.directory.glob(pattern)
            ]:
                path.unlink()
        self._ended_cleanly = True

    def _read_once(self) -> Revision:
        revision = self._revision(self._fetch_ref())
        self._repack_when_due(revision.id)
        return revision

    def revision_at(self, commit: str) -> Revision:
        """Planning runs code, so this commit needs a signature too where the source wants one."""
        with self._lock:
            revision = self._revision(commit)
            self._recent.add(revision.tree)
            return revision

    def ancestor(self, commit: str, tip: Revision) -> Revision:
        if not re.fullmatch(r"[0-9a-fA-F]{7,64}", commit):
            raise SourceError(
                f"{commit!r} is not a commit id",
                "Give at least 7 characters of the id. `git rev-list -1 NAME` prints the id of a "
                "tag, a branch or HEAD~1.",
            )
        commit = commit.lower()
        with suppress(GitError):
            base = self._merge_base(commit, tip.id).decode().strip()
            if base.startswith(commit):
                return self.revision_at(base)
        detail = f"It has to be {tip.id[:12]}, the newest that was fetched, or one before that."
        raise SourceError(f"{commit} is not a commit of the source's ref", detail)

    def restore(self, revision: Revision) -> Revision:
        """Mostly takes no lock, since a fetch that hangs must not delay a stack's checks."""
        if (found := self._restored.get(revision.id)) is None:
            with self._lock:
                if not self._has(revision.id):  # A force push dropped it before this cache began.
                    self._fetch_commit(self._origin, revision.id)
                found = self._restored[revision.id] = self.revision_at(revision.id)
        return found

    def _revision(self, name: str) -> Revision:
        with self._cache.reading():
            commit = self._last_read = self._cache.commit(name)
        settings = self._settings
        if (settings.allowed_signers or settings.gpg_keys) and commit.id != self._verified:
            require_signature(self._cache, settings, commit.id)
            self._verified = commit.id
        tree = self._importer.add_commit(commit.id, self._origin)
        return Revision(
            id=commit.id,
            tree=tree,
            home=str(self.home),
            time=commit.time,
            author=commit.author,
            subject=commit.subject,
            is_commit=True,
        )

    def _repack_when_due(self, commit: str) -> None:
        """Waits for a poll that finds nothing. Unreachable commits stay, for their trailers."""
        if self._last is None or self._last.id != commit:
            self._fetches_since_repack += 1
        elif self._fetches_since_repack >= _REPACK_EVERY:
            self._fetches_since_repack = 0
            self._cache.stop_reader()
            self._forget_stored()
            with suppress(SourceError):
                self._cache.run("repack", "-a", "-d", "--keep-unreachable", "--quiet")

    def _fetch_ref(self) -> str:
        """Brings the ref's commit into the cache, and gives a name that it has there."""
        ref = self._settings.ref or "HEAD"
        if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
            return self._pinned(ref)
        names = [ref]
        if ref != "HEAD" and not ref.startswith("refs/"):
            # Git would prefer the tag, which lets whoever may tag stand in for a protected branch.
            names = [f"refs/heads/{ref}", f"refs/tags/{ref}"]
            names = [name for name in names if self._has(self._local(name))] or names
        for name in names:
            try:
                self._fetch(self._origin, f"+{name}:{self._local(name)}")
                return self._local(name)
            except GitError as failure:
                if "couldn't find remote ref" not in str(failure):
                    raise
        if re.fullmatch(r"[0-9a-f]{7,}", ref):
            return self._pinned(ref)
        if ref == "HEAD":
            summary = f"{self.identity} has no commit on its default branch"
            raise SourceError(summary, "Make the first commit, or name another branch as `ref`.")
        raise SourceError(f"{self.identity} has no {ref!r}", "Push it, or change the `ref`.")

    def _local(self, name: str) -> str:
        return "refs/fetched/" + object_id(os.fsencode(f"{self.identity} {name}"))[:20]

    def _has(self, name: str) -> bool:
        with self._cache.reading():
            return self._cache.find(f"{name}^{{commit}}") is not None

    def _pinned(self, commit: str) -> str:
        if not self._has(commit):
            self._fetch_commit(self._origin, commit)
            if not self._has(commit):
                raise SourceError(f"{self.identity} has no commit {commit}", "Check the `ref`.")
        return commit

    def _fetch_commit(self, remote: Remote, commit: str) -> None:
        place = "refs/others/" + object_id(os.fsencode(remote.url))[:20]
        try:
            self._fetch(remote, f"+{commit}:{place}/pinned")
        except GitError:
            # Not every server hands out a commit by its id, and none does by a short one.
            self._fetch(remote, *(f"+refs/{k}/*:{place}/{k}/*" for k in ("heads", "tags")))
            if not self._has(commit):
                raise SourceError(f"{remote.url} has no commit {commit}", "Push it.") from None

    def _fetch(self, remote: Remote, *refspecs: str, prune: bool = False) -> None:
        options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"]
        options += ["--update-shallow", *["--prune"] * prune]
        if remote.scheme == "file":
            # Serving a repository runs none of its hooks, so its owner need not be us.
            options.append("--upload-pack=git -c 'safe.directory=*' upload-pack")
        self._ended_cleanly = False
        with self._access() as access:
            try:
                self._cache.run("fetch", *options, "--", remote.url, *refspecs, access=access)
            except GitError as failure:
                detail = failure.diagnostics[0].detail
                raise GitError(f"Cannot fetch {remote.url}", detail + _advice(detail)) from None
        self._ended_cleanly = True

    def trailers(self, since: str | None, revision: Revision) -> tuple[Trailer, ...]:
        tip = self._last_read
        if since == revision.id or (
            tip and tip.id == revision.id and brings_no_trailer(tip, since)
        ):
            return ()
        try:
            return self._trailers(since, revision.id)
        except SourceError:
            return ()  # Holds stay in force.

    def commits(self, since: str, revision: Revision) -> tuple[CommitSummary, ...]:
        if since == revision.id:
            return ()
        tip = self._last_read
        is_single = tip and tip.id == revision.id and tip.parents == (since,)
        if since and not is_single:  # The usual push needs no git process.
            with suppress(SourceError):
                return self._commits(since, revision.id)
        return (CommitSummary(revision.id, revision.author, revision.subject, revision.time),)

    def authors(
        self, since: str, revision: Revision, own: str, inputs: tuple[str, ...]
    ) -> tuple[Author, ...]:
        return self._authors(since, revision.id, own, inputs)

    def predates(self, folder: str, revision: Revision, first: str, moment: datetime) -> bool:
        resolved = self.store.resolve(revision.tree, folder)
        folder = (resolved.path or ".") if resolved else folder
        return self._history.predates(folder, revision.id, first, moment)

    def contains(self, revision: str, commit: str) -> bool:
        if not all(re.fullmatch(r"[0-9a-f]{40,64}", name) for name in (revision, commit)):
            return False
        try:
            return self._merge_base(commit, revision).strip() == commit.encode()
        except SourceError:  # It has not been fetched yet.
            return False

    def settles_in(self) -> float:
        return 0.0  # A commit arrives whole.

    def watch(self, wake: Callable[[], None]) -> None:
        """A repository sends no events. Webhooks reach the daemon directly."""

    def close(self) -> None:
        self._cache.interrupt()
        with self._lock:
            self._cache.stop_reader()


def _advice(complaint: str) -> str:
    if "Host key verification failed" in complaint:
        return "\nList the server's key in the source's `known_hosts`."
    if re.search("Authentication failed|could not read Username|Permission denied \\(", complaint):
        return "\nGive the source a token or an SSH key that may read the repository."
    return ""
