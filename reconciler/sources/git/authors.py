"""Tells from a repository's history who wrote the changes that a stack has yet to apply.

Git records a squash or a rebase just as it records an amended commit, so a committer may have
written any of it. A merge counts only for what it has that git would not have merged by itself.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from reconciler.sources.base import Author, SourceError
from reconciler.sources.git.cache import GitCache, GitError
from reconciler.system.globs import has_wildcard

_LOG = ("log", "--no-show-signature", "--full-history", "--topo-order", "--no-follow")
_CHANGES = ("--name-only", "--remerge-diff", "--root", "--no-renames", "--ignore-submodules=none")
# The names as they were committed. A .mailmap is ignored, since the author could edit it.
_FORMAT = "--format=%x00%H%n%an%n%ae%n%cn%n%ce%n%B%x00"
_CO_AUTHOR = re.compile(
    r"^[ \t]*Co-authored-by:([^<\n]*)<([^<>\n]*)>", re.MULTILINE | re.IGNORECASE
)


def read_authors(
    cache: GitCache, since: str, tip: str, own: str, inputs: Sequence[str]
) -> tuple[Author, ...]:
    found, paths = None, _pathspecs([own, *inputs])
    if re.fullmatch(r"[0-9a-f]{40,64}", since):
        with suppress(GitError):
            # Without --sparse, git leaves out a merge that discards an older commit's change.
            found = _log(cache, "--sparse", f"{since}..{tip}", "--", *paths)
    if found is None:
        # The first commit of the stack's own path is a start that spares its modules' old authors.
        found = _log(cache, tip, "--", *_pathspecs([own]))
        start = f"^{found[-1].commit}^@" if found else tip
        found += _log(cache, tip, start, "--", *paths)
    shallow = cache.directory / "shallow"
    cut_off = set(shallow.read_text().split()) if shallow.exists() else set()
    if any(author.commit in cut_off for author in found):
        raise SourceError("The repository is a shallow clone, which lacks some of the commits")
    return tuple({(one.name, one.email, one.is_committer): one for one in found}.values())


def _log(cache: GitCache, *arguments: str) -> list[Author]:
    found = []
    parts = cache.run(*_LOG, *_CHANGES, _FORMAT, *arguments).decode(errors="replace").split("\0")
    for entry, changes in zip(parts[1::2], parts[2::2], strict=True):
        if changes.strip():  # For a merge of many parents, it is a warning that git cannot tell.
            commit, name, email, committer, address, message = entry.split("\n", 5)
            writers = [(name, email), *_CO_AUTHOR.findall(message)]
            found += [Author(name.strip(), email, commit) for name, email in writers]
            # A forge commits under such an address of its own, and names the person as the author.
            if (committer, address) != (name, email) and not address.startswith("noreply@"):
                found.append(Author(committer.strip(), address, commit, is_committer=True))
    return found


def _pathspecs(paths: Sequence[str]) -> list[str]:
    """A glob stands for the folder that it searches, since git would read it differently.

    A step on the way to a path may be a submodule or a link. Escaped, it matches only itself.
    """
    found = set()
    for path in paths:
        plain = takewhile(lambda step: not has_wildcard(step), path.split("/"))
        steps = [step for step in plain if step != "."]
        found.add(f":(top,literal){'/'.join(steps)}")
        escaped = ["".join(f"\\{character}" for character in step) for step in steps]
        found.update(f":(top,glob){'/'.join(escaped[:end])}" for end in range(1, len(steps)))
    return sorted(found)
