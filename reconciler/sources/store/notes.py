"""The small versioned files that a source and its stacks keep in the data directory."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from reconciler.sources.base import Revision, SourceError
from reconciler.system import notes
from reconciler.system.files import replace_file

LOAN = "loan"
"""The folder that a stack has beside its tree while it uses a checkout from the pool."""
_VERSION = 1
_Note = TypeVar("_Note", bound=Struct)


class LastFetch(Struct, frozen=True):
    identity: str
    revision: Revision


class Activity(Struct, frozen=True):
    """What a stack that works in place tells its source. Paths are relative to the source."""

    folders: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The files that its arguments say it writes."""
    writing_from: int = 0
    writing_until: int | None = 0
    """When its last apply ended, in nanoseconds, or None while one runs."""


class Manifest(Struct, frozen=True):
    """What in a stack's working tree came from the source."""

    tree: str = ""
    """Empty while an update is under way."""
    stack: str = ""
    files: dict[str, tuple[str, int, int]] = {}
    """Maps each path to its entry in the store, and the size and time that it was written with."""
    folders: tuple[str, ...] = ()
    adopted: tuple[str, ...] = ()
    """Paths outside its folder that the stack has written, and owns until the next update."""
    kept: tuple[str, ...] = ()
    """Paths outside its folder that the stack owns for good."""
    layout: int = 1
    """Layout 1 is that of release 0.1.0, where the paths in `borrowed` are links into a mirror."""
    borrowed: tuple[str, ...] = ()


class Pin(Struct, frozen=True):
    """The trees that a stack's teardowns may need, which a sweep of the store must keep."""

    first: str
    latest: str


def read_note(path: Path, kind: type[_Note]) -> _Note | None:
    """Gives None if the note is missing or damaged, as no note is essential."""
    try:
        found = notes.read_note(path, tuple[int, kind], _VERSION, field=0)  # type: ignore[valid-type]
    except notes.NewerNoteError:
        raise SourceError(f"{path} was written by a newer version", "Upgrade reconciler.") from None
    except notes.UnreadableNoteError:
        return None
    return found[1] if found else None


def write_note(path: Path, note: Struct) -> None:
    replace_file(path, json.dumps([_VERSION, msgspec.to_builtins(note)]).encode(), durable=False)
