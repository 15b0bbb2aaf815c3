"""Files of a repository whose real content is not there: unfetched from Git LFS, or encrypted.

A link to nowhere stands in for a file that could not be fetched, so that no tool takes the pointer
for the content. The link's target is the reason.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "unavailable: "
_MAX_TARGET_BYTES = 255
_GIT_CRYPT_HEADER = b"\0GITCRYPT\0"
GIT_CRYPT_ADVICE = "encrypted by git-crypt, which is not supported; use sops or a secret variable"


def stand_in_target(reason: str) -> bytes:
    return (_PREFIX + reason).encode("ascii", "replace")[:_MAX_TARGET_BYTES]


def why_unavailable(path: str | Path) -> str:
    """Empty unless the path leads to a stand-in."""
    if not os.path.islink(path):
        return ""
    return os.path.realpath(path).partition(f"/{_PREFIX}")[2]


def unavailable_in(path: Path) -> Iterator[tuple[Path, str]]:
    """Each stand-in at or below the path, with its reason."""
    if reason := why_unavailable(path):
        yield path, reason
    try:
        with os.scandir(path) as listing:
            entries = [one for one in listing if not one.is_file(follow_symlinks=False)]
    except OSError:
        return
    for entry in entries:
        if not entry.is_symlink():
            yield from unavailable_in(Path(entry))
        elif reason := why_unavailable(entry.path):
            yield Path(entry), reason


def is_git_crypted(content: bytes) -> bool:
    return content.startswith(_GIT_CRYPT_HEADER)
