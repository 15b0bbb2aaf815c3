"""Expressions: a syntax tree with its file, analysed and compiled when first asked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from reconciler.language.body import Reference
from reconciler.language.diagnostics import DiagnosticError, Range, SourceFile, error
from reconciler.language.evaluation.compiler import compile_term
from reconciler.language.evaluation.failures import Failure, Run
from reconciler.language.evaluation.references import find_uses
from reconciler.language.scope import Scope
from reconciler.language.sizes import too_deep
from reconciler.language.syntax.nodes import ObjectLiteral, SyntaxProblem, Term, Text, TupleLiteral
from reconciler.language.values import Value


@contextmanager
def syntax_errors_in(file: SourceFile) -> Iterator[None]:
    """Turns the parser's problems into diagnostics of this file."""
    try:
        yield
    except SyntaxProblem as problem:
        summary, detail = problem.summary, problem.detail
        if file.secret:
            detail = detail.partition(", but found ")[0].removesuffix(".") + "."
        elif problem.name:
            summary += f": {problem.name}"
        raise error(summary, detail, Range(file, problem.start, problem.end)) from None


class NativeExpression:
    __slots__ = ("_run", "_uses", "file", "node")

    def __init__(self, node: Term, file: SourceFile) -> None:
        self.node = node
        self.file = file
        self._run: Run | None = None
        self._uses: tuple[Sequence[Reference], frozenset[str]] | None = None

    @property
    def term(self) -> Term:
        """The syntax tree that is evaluated."""
        return self.node

    @property
    def range(self) -> Range:
        return Range(self.file, self.node.start, self.node.end)

    @property
    def references(self) -> Sequence[Reference]:
        return (self._uses or self._analyse())[0]

    @property
    def calls(self) -> frozenset[str]:
        return (self._uses or self._analyse())[1]

    def evaluate(self, scope: Scope) -> Value:
        try:
            run = self._run
            if run is None:
                run = self._run = compile_term(self.term, self.file)
            return run(scope)
        except Failure as failure:
            raise DiagnosticError(*failure.diagnostics()) from None
        except DiagnosticError as problem:
            raise DiagnosticError(*[d.at(self.range) for d in problem.diagnostics]) from None
        except RecursionError:
            raise too_deep(self.range) from None

    def _analyse(self) -> tuple[Sequence[Reference], frozenset[str]]:
        self._uses = find_uses(self.term, self.file, NativeExpression)
        return self._uses


class JsonExpression(NativeExpression):
    """Its strings are templates when it is evaluated, and plain text when it is a constant."""

    __slots__ = ("_term",)

    @property
    def term(self) -> Term:
        if not hasattr(self, "_term"):
            with syntax_errors_in(self.file):
                self._term = _with_templates(self.node)
        return self._term


def _with_templates(node: Term) -> Term:
    if isinstance(node, Text) and ("${" in node.value or "%{" in node.value):
        from reconciler.language.syntax.parser import parse_template_text

        # Positions after an escape are early by its extra length, and still inside the string.
        return parse_template_text(node.value, node.start + 1)
    if isinstance(node, TupleLiteral):
        return TupleLiteral(node.start, node.end, list(map(_with_templates, node.items)))
    if isinstance(node, ObjectLiteral):
        keys, items = (list(map(_with_templates, part)) for part in (node.keys, node.items))
        return ObjectLiteral(node.start, node.end, keys, items)
    return node
