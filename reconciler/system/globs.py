"""Matches a path in a source against a glob, and tells what each wildcard stood for."""

from __future__ import annotations

import fnmatch
import re
from functools import lru_cache

_WILDCARD = re.compile(r"(\*+|\?|\[!?+\]?+[^\]]*\])")


def has_wildcard(glob: str) -> bool:
    return _WILDCARD.search(glob) is not None


def fixed_folder(glob: str) -> str:
    """The folder that holds all of the glob's matches. It is empty for the root."""
    return _WILDCARD.split(glob, maxsplit=1)[0].rpartition("/")[0]


def wildcard_count(glob: str) -> int:
    return _compiled(glob).groups


def captures(glob: str, path: str) -> tuple[str, ...] | None:
    """None if the path does not match. Each wildcard takes as little as it can, from the left."""
    found = _compiled(glob).fullmatch("" if path == "." else f"{path}/")
    return tuple(text.rstrip("/") for text in found.groups()) if found else None


def covers(glob: str, path: str) -> bool:
    """Whether the glob matches the path, or a folder above it other than the root."""
    steps = path.split("/")
    ends = range(1, len(steps) + 1)
    return any(captures(glob, "/".join(steps[:end])) is not None for end in ends)


@lru_cache(maxsize=1024)
def _compiled(glob: str) -> re.Pattern[str]:
    steps = (step for step in glob.split("/") if step not in ("", "."))
    return re.compile("".join(map(_step, steps)), re.DOTALL)


def _step(step: str) -> str:
    if step == "**":
        return "((?:[^/]+/)*?)"
    parts = _WILDCARD.split(step)
    return "".join(_wildcard(p) if i % 2 else re.escape(p) for i, p in enumerate(parts)) + "/"


def _wildcard(text: str) -> str:
    if text.startswith("*"):
        return "([^/]*?)"
    one_character = fnmatch.translate(text)[:-2]  # Without the anchor at its end.
    return f"((?!/){one_character})"
