"""Reads `Reconciler-Allow-Destroy` trailers from the commits that a fetch has brought."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from reconciler.sources.base import Trailer
from reconciler.sources.git.cache import Commit, GitCache, GitError

# Anywhere in the message, as a squash merge moves trailers out of the last paragraph and
# indents them.
_TRAILER = re.compile(
    r"^[ \t]*Reconciler-Allow-Destroy:[ \t]*(\S.*?)\s*$", re.MULTILINE | re.IGNORECASE
)
# An address has a colon only inside an instance's key.
_PARTS = re.compile(r'(?:(.*?)\s*:\s*)??([^:\["]*(?:\[.*)?)')
_LOG = ("log", "-z", "--no-show-signature", "--left-right", "--format=%m%H %P%n%an <%ae>%n%at%n%B")


class _Commit(Struct, frozen=True):
    parents: list[str]
    author: str
    time: str
    trailers: list[str]


def brings_no_trailer(tip: Commit, since: str | None) -> bool:
    """Tells this of the usual push, a single commit, without starting another git process."""
    return tip.parents == (since,) and not _TRAILER.search(tip.message)


def read_trailers(cache: GitCache, since: str | None, tip: str) -> tuple[Trailer, ...]:
    """Without a known starting point only the tip counts, since older trailers are spent."""
    sides: dict[bool, dict[str, _Commit]] = {True: {}, False: {}}
    for entry in filter(None, _log(cache, since, tip).decode(errors="replace").split("\0")):
        ids, author, time, message = entry[1:].split("\n", 3)
        name, *parents = ids.split()
        sides[entry[0] == "<"][name] = _Commit(parents, author, time, _TRAILER.findall(message))
    dropped, added = sides[True], sides[False]
    # A rebase or a squash puts the trailers of the commits that it drops into new ones.
    rewritten = {text for commit in dropped.values() for text in commit.trailers}
    found = [
        replace(_trailer(text, added[name], brought_by), is_rewritten=text in rewritten)
        for name, brought_by in _arrivals(added, since, tip)
        for text in added[name].trailers
    ]
    lost = [_trailer(text, commit, "") for commit in dropped.values() for text in commit.trailers]
    return (*lost, *found)


def _log(cache: GitCache, since: str | None, tip: str) -> bytes:
    try:
        if since is not None and re.fullmatch(r"[0-9a-f]{40,64}", since):
            return cache.run(*_LOG, f"{since}...{tip}", "--")
    except GitError:
        pass
    return cache.run(*_LOG, "-1", tip, "--")


def _arrivals(
    added: Mapping[str, _Commit], since: str | None, tip: str
) -> Iterator[tuple[str, str]]:
    """Each new commit, oldest first, with the commit that brought it: itself, or a merge.

    A branch that merged the watched ref before it was pushed to it arrived with that merge.
    """
    mainline, name = [], tip
    while name in added:
        mainline.append(name)
        parents = added[name].parents
        name = "" if since in parents or not parents else parents[0]
    seen: set[str] = set()
    for brought_by in reversed(mainline):
        unvisited = [brought_by]
        while unvisited:
            if (name := unvisited.pop()) in added and name not in seen:
                seen.add(name)
                unvisited += added[name].parents
                yield name, brought_by


def _trailer(text: str, commit: _Commit, brought_by: str) -> Trailer:
    parts = _PARTS.fullmatch(text)
    return Trailer(
        id=sha256(ascii((commit.author, commit.time, text)).encode()).hexdigest()[:16],
        stacks=(parts and parts[1]) or "",
        addresses=parts[2] if parts else text,
        author=commit.author,
        commit=brought_by,
    )
