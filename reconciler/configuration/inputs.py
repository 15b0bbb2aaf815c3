"""Values for variables: where they come from, which one wins, and what they become."""

from __future__ import annotations

from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from reconciler.language.values import Value


class Assignment(Struct, frozen=True):
    """`--var NAME=TEXT`. The variable's type says whether the text is literal or an expression."""

    name: str
    text: str


class VariableFile(Struct, frozen=True):
    path: Path
    """Relative to the root module, unless it is absolute."""


class VariableText(Struct, frozen=True):
    """The content of a variable file that is not on disk as such, for example once decrypted."""

    name: str
    """Of the file. It is read as JSON if this ends in `.json`."""
    text: str


class VariableValue(Struct, frozen=True):
    name: str
    value: Value


Input: TypeAlias = Assignment | VariableFile | VariableText | VariableValue
