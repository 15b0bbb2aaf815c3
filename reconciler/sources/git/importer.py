"""Copies a commit's files from the repository into the store, visiting only what is new."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from reconciler.sources.base import GitSettings, SourceError
from reconciler.sources.git.cache import GitCache
from reconciler.sources.git.remote import Remote
from reconciler.sources.store.objects import Entry, Kind, Store, check_limits, store_of

_KINDS = {b"100755": Kind.PROGRAM, b"120000": Kind.LINK}
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n.*oid sha256:.*\nsize \d+\n", re.DOTALL)
_LFS_LINK = b"this-file-is-in-git-lfs-which-is-not-supported"
"""A link to nowhere stands in for the pointer, so that using the file fails."""


def import_again(home: Path, commit: str) -> str:
    """Copies an earlier commit again, for a worker that finds it missing from the store."""
    cache = GitCache(home, GitSettings(url="").timeout, {})
    try:
        with cache.reading():
            importer = Importer(cache, store_of(str(home)), fetch_submodule=None)
            return importer.add_commit(commit, Remote("", "file"))[0]
    finally:
        cache.stop_reader()


class Importer:
    def __init__(
        self, cache: GitCache, store: Store, fetch_submodule: Callable[[Remote, str], None] | None
    ) -> None:
        """`obtain` fetches a submodule's commit. Without it, submodules are empty folders."""
        self._cache, self._store, self._fetch_submodule = cache, store, fetch_submodule
        self._done: dict[str, tuple[str, int]] = {}

    def add_commit(self, commit: str, remote: Remote, prefix: str = "") -> tuple[str, int]:
        """Gives the tree's id in the store, and its number of files and folders."""
        root = self._cache.read(f"{commit}^{{tree}}")[0]

        def add_submodule(path: str, pinned: str) -> tuple[str, int]:
            if self._fetch_submodule is None:
                return self._store.put_tree({}), 0
            inner = remote.joined(self._submodule_url(commit, path.removeprefix(prefix)))
            if self._cache.find(pinned) is None:
                self._fetch_submodule(inner, pinned)
            return self.add_commit(pinned, inner, path + "/")

        return self._add_tree(root, prefix, add_submodule)

    def _add_tree(
        self, name: str, prefix: str, add_submodule: Callable[[str, str], tuple[str, int]]
    ) -> tuple[str, int]:
        if name in self._done:
            return self._done[name]
        check_limits(prefix)
        tree, total = {}, 0
        # GitPython's parser of trees cannot read SHA-256 ids. It also takes 2.5 ms for a folder of
        # 1,000 stacks against 0.3 ms here, which would add 15% to the time that a push takes.
        pattern = rb"(\d+) ([^\0]*)\0(.{%d})" % (len(name) // 2)
        for mode, raw_name, raw_id in re.findall(pattern, self._cache.read(name)[1], re.DOTALL):
            child, target, count = os.fsdecode(raw_name), raw_id.hex(), 0
            path = prefix + child
            if child.lower() in ("", ".", "..", ".git") or "/" in child:
                raise SourceError(f"The commit holds the forbidden path {path!r}", "Remove it.")
            if int(mode) == 40000:
                target, count = self._done.get(target) or self._add_tree(
                    target, path + "/", add_submodule
                )
                tree[child] = Entry(Kind.FOLDER, target)
            elif mode == b"160000":
                self._done[target] = self._done.get(target) or add_submodule(path, target)
                target, count = self._done[target]
                tree[child] = Entry(Kind.FOLDER, target)
            else:
                tree[child] = self._add_file(_KINDS.get(mode, Kind.FILE), target, path)
            total += count + 1
        check_limits(prefix, files=total)
        self._done[name] = self._store.put_tree(tree), total
        return self._done[name]

    def _add_file(self, kind: Kind, name: str, path: str) -> Entry:
        if not self._store.has(name):
            content = self._cache.read(name, path)[1]
            if len(content) < 1024 and _LFS_POINTER.fullmatch(content):
                return Entry(Kind.LINK, self._store.put(_LFS_LINK))
            self._store.put(content, name)
        return Entry(kind, name)

    def _submodule_url(self, commit: str, path: str) -> str:
        blob = f"{commit}:.gitmodules"
        listed = b""
        if self._cache.find(blob):
            listed = self._cache.run("config", "--no-includes", "-z", "--list", "--blob", blob)
        settings = dict(item.partition("\n")[::2] for item in os.fsdecode(listed).split("\0"))
        for key, value in settings.items():
            is_it = key.endswith(".path") and value.rstrip("/") == path
            if is_it and (url := settings.get(key.removesuffix("path") + "url")):
                return url
        raise SourceError(
            f"The submodule {path!r} has no URL",
            "Add it to .gitmodules, remove it, or set `submodules: false` on the source.",
        )
