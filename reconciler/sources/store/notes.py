"""The small versioned files in which a source and its stacks keep track."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from reconciler.sources.base import Revision, SourceError
from reconciler.sources.store.objects import replace_file

_VERSION = 1
_Note = TypeVar("_Note", bound=Struct)


class Fetched(Struct, frozen=True):
    identity: str
    revision: Revision


class Activity(Struct, frozen=True):
    """What a stack that works in place tells its source. Paths are relative to the source."""

    folders: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    writing_from: int = 0
    writing_until: int | None = 0
    """In nanoseconds. None while it applies."""


def read_note(path: Path, kind: type[_Note]) -> _Note | None:
    """None if it is missing or damaged: each note can be done without."""
    try:
        # The standard module keeps file names that are not UTF-8, which msgspec refuses.
        version, content = json.loads(path.read_bytes())
        if version <= _VERSION:
            return msgspec.convert(content, kind)
    except (FileNotFoundError, ValueError, TypeError, msgspec.ValidationError):
        return None
    raise SourceError(f"{path} was written by a newer version", "Upgrade reconciler.")


def write_note(path: Path, note: Struct) -> None:
    replace_file(path, json.dumps([_VERSION, msgspec.to_builtins(note)]).encode())
