"""How an evaluation fails, and the shape that all compiled expressions have.

`try(x.name, null)` fails all the time in real modules, so a failure is cheap: its text is put
together only if someone will read it. What `try` must not hide, such as an undeclared name or an
exceeded limit, is a DiagnosticError instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from reconciler.language.diagnostics import Diagnostic, Range, SourceFile
from reconciler.language.scope import Scope
from reconciler.language.syntax.nodes import Node, Term
from reconciler.language.values import MARKS, UNKNOWN, Value

Run: TypeAlias = Callable[[Scope], Value]

_MOST_REPORTED = 10


class Compiler(Protocol):
    """What the module of each construct needs in order to compile its parts."""

    file: SourceFile

    def compile(self, node: Term) -> Run: ...

    def place(self, node: Node) -> Range: ...

    def depends_on_scope(self) -> None:
        """Keeps the term being compiled, and all around it, from being folded."""


class Failure(Exception):  # noqa: N818
    partial: Value = UNKNOWN
    """What is still known of the result. A conditional takes its type from both branches,
    even from one that fails and is not chosen."""
    others: tuple[Failure, ...] = ()

    def __init__(self, summary: str, detail: str | Callable[[], str], where: Range | None) -> None:
        self.summary = summary
        self.detail = detail
        self.where = where

    def giving(self, partial: Value) -> Failure:
        self.partial = partial
        return self

    def after(self, earlier: Failure | None) -> Failure:
        """Combines this failure with an earlier one, so that both are reported."""
        if earlier is None:
            return self
        if len(earlier.others) < _MOST_REPORTED:
            earlier.others += (self,)
        return earlier

    def redacted(self, marks: int) -> Failure:
        """Hides the detail if the value was marked, since it may quote a part of that value."""
        if not marks & MARKS:
            return self
        return Failure(
            self.summary, "The details are hidden, because a value is sensitive.", self.where
        )

    def diagnostics(self) -> list[Diagnostic]:
        detail = self.detail if isinstance(self.detail, str) else self.detail()
        if self.where is not None and self.where.file.secret:
            detail = ""
        later = [diagnostic for other in self.others for diagnostic in other.diagnostics()]
        found = dict.fromkeys([Diagnostic(self.summary, detail, self.where), *later])
        return list(found)[:_MOST_REPORTED]


def constant(value: Value) -> Run:
    return lambda _: value


def attempt(run: Run, scope: Scope) -> tuple[Value, Failure | None]:
    try:
        return run(scope), None
    except Failure as failure:
        return failure.partial, failure
