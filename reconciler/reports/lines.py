"""Reports for people are lists of typed lines, so that a terminal and a page colour them alike.

A line's text is complete, with its indentation and its sign, and holds no control character.
"""

from __future__ import annotations

from enum import StrEnum

from msgspec import Struct

FORCES_REPLACEMENT = " # forces replacement"
"""Ends each line whose change cannot be made in place."""

_CONTROLS = {
    code: f"\\u{code:04x}"
    for code in (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
    if code != ord("\t")
}


class LineKind(StrEnum):
    PLAIN = "plain"
    HEADING = "heading"
    NOTE = "note"
    WARNING = "warning"
    ADD = "add"
    REMOVE = "remove"
    CHANGE = "change"
    REPLACE = "replace"
    READ = "read"


class Line(Struct, frozen=True, gc=False):
    kind: LineKind
    text: str


BLANK = Line(LineKind.PLAIN, "")


def printable(text: str) -> str:
    """Spells out the characters that could move a cursor or reorder what a reviewer reads."""
    return text if text.isprintable() else text.translate(_CONTROLS)


def storable(text: str) -> str:
    """Spells out what is not UTF-8, as an argument or a file's name may be."""
    return text.encode(errors="backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
