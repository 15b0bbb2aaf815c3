"""Tells from a repository's history how long a folder has held a configuration.

Each answer from git covers all folders at once and is kept, so the stacks of one source share a
few calls between them.
"""

from __future__ import annotations

import os
import posixpath
import threading
from datetime import datetime
from functools import lru_cache

from reconciler.sources.base import with_folders
from reconciler.sources.git.cache import GitCache, GitError
from reconciler.system.file_names import is_module_file

_SUBMODULE_MODE = "160000"
_RENAME_CANDIDATES = ("*.tf", "*.tofu", "*.tf.json", "*.tofu.json", "*.tfvars", "*.tfvars.json")


class FolderHistory:
    def __init__(self, cache: GitCache) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self._has = lru_cache(maxsize=4)(self._has_commit)
        self._old_commits = lru_cache(maxsize=4)(self._newest_old_commits)
        self._folders = lru_cache(maxsize=256)(self._folders_at)
        self._moved_into = lru_cache(maxsize=256)(self._rename_targets)

    def predates(self, folder: str, commit: str, first: str, moment: datetime) -> bool:
        """Whether a folder of `commit` was there at the commit `first`, and before `moment` too.

        The same goes for a variable file. A folder is as old as the one that its files were moved
        from. Where the history that would tell is missing, as in a shallow clone or after a force
        push, the folder counts as old.
        """
        cutoff = int(moment.timestamp()) // 60 * 60  # Rounded, so that answers can be reused.
        with self._lock:
            start = first if first == commit or self._has(first) else commit
            return any(
                self._was_at(old, folder, commit) for old in self._old_commits(start, cutoff)
            ) and self._was_at(start, folder, commit)

    def _was_at(self, earlier: str, folder: str, commit: str) -> bool:
        if earlier == commit:
            return True
        folders, submodules = self._folders(earlier)
        return (
            folder in folders
            or not submodules.isdisjoint(with_folders([folder]))
            or folder in self._moved_into(earlier, commit)
        )

    def _has_commit(self, commit: str) -> bool:
        try:
            self._cache.run("cat-file", "-e", f"{commit}^{{commit}}")
        except GitError:
            return False
        return True

    def _newest_old_commits(self, start: str, cutoff: int) -> list[str]:
        """Where each line of history from `start` first reaches back beyond the cutoff.

        A rebase renews a commit's date and keeps its author's, so the older of the two counts.
        """
        options = ("--no-show-signature", f"--max-age={cutoff}", "--format=%H %at %P")
        lines = self._cache.run("log", *options, start, "--").decode().splitlines()
        shallow = self._cache.directory / "shallow"
        cut_off = set(shallow.read_text().split()) if shallow.exists() else set()
        recent = {
            commit: parents
            for commit, authored, *parents in (line.split(" ") for line in lines)
            if int(authored or 0) >= cutoff and commit not in cut_off
        }
        reached = [start, *(parent for parents in recent.values() for parent in parents if parent)]
        return [commit for commit in dict.fromkeys(reached) if commit not in recent]

    def _folders_at(self, commit: str) -> tuple[frozenset[str], frozenset[str]]:
        """The paths of module folders and of other files, and those of submodules."""
        listing = os.fsdecode(self._cache.run("ls-tree", "-r", "-z", commit))
        entries = [entry.split("\t", 1) for entry in listing.split("\0") if entry]
        submodules = [path for about, path in entries if about.startswith(_SUBMODULE_MODE)]
        return _folders_of([path for _, path in entries]), frozenset(submodules)

    def _rename_targets(self, earlier: str, commit: str) -> frozenset[str]:
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-only")
        names = self._cache.run("diff-tree", *options, earlier, commit, "--", *_RENAME_CANDIDATES)
        return _folders_of(os.fsdecode(names).split("\0"))


def _folders_of(paths: list[str]) -> frozenset[str]:
    """A module's file stands for its folder, and any other file for itself."""
    return frozenset(
        (posixpath.dirname(path) or ".") if is_module_file(posixpath.basename(path)) else path
        for path in paths
    )
