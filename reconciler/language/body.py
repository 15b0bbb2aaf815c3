"""What the rest of the program sees of parsed files, in native and in JSON syntax.

JSON cannot tell an argument from a block, so a body is read by saying what is expected in it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from reconciler.language.diagnostics import Diagnostic, Range
from reconciler.language.scope import Scope
from reconciler.language.values import Value

REPETITION_NAMES = frozenset({"count", "each"})


class Reference(Struct, frozen=True):
    """A name that an expression does not bind itself, with the constant steps after it."""

    subject: str
    """Its key in `Scope.symbols`: `var.x`, `local.x`, `TYPE.NAME`, `data.TYPE.NAME`, `each.key`,
    `count.index`, `path.module`, `terraform.workspace`, `self`, `module.NAME`, or
    `module.NAME.OUTPUT` where the output is named by constant steps. Just the root if the steps
    that a subject needs are missing."""
    steps: tuple[str | int, ...]
    """The whole traversal, root first."""
    range: Range
    index: Expression | None = None
    """The key of the one element that is read of it: in brackets after `steps`, or given to
    `lookup`. None also where a loop has taken one of the `REPETITION_NAMES` for its own use."""


class Expression(Protocol):
    @property
    def range(self) -> Range: ...

    @property
    def references(self) -> Sequence[Reference]: ...

    @property
    def calls(self) -> frozenset[str]:
        """The names of the functions in it, `provider::NAME::FUNCTION` included."""

    def evaluate(self, scope: Scope) -> Value:
        """Raises DiagnosticError, with ranges."""


class Attribute(Struct, frozen=True, eq=False):
    name: str
    expression: Expression
    range: Range
    """The range of the name."""


class Block(Struct, frozen=True, eq=False):
    type: str
    labels: tuple[str, ...]
    body: Body
    range: Range
    """The range of the header."""


class Content(Struct, frozen=True, eq=False):
    attributes: Mapping[str, Attribute]
    blocks: Sequence[Block]
    problems: Sequence[Diagnostic]
    """Unexpected names (with the near one) and wrong numbers of labels."""


class Body(Protocol):
    @property
    def range(self) -> Range: ...

    def content(self, attributes: Collection[str], blocks: Mapping[str, int]) -> Content:
        """Reads the whole body. `blocks` gives the number of labels of each block type."""

    def split(self, attributes: Collection[str], blocks: Mapping[str, int]) -> tuple[Content, Body]:
        """Reads the named arguments and blocks, and returns the rest as another body."""

    def attributes(self) -> Content:
        """Reads a body whose arguments may have any name, such as `locals`."""
