"""Compiles a syntax tree to closures, each taking a scope and giving a value.

Every closure tries the usual case first, which is known and unmarked operands of the right type,
and leaves unknowns, marks and conversions to a function that is called only when they occur. A
term that does not depend on its scope is evaluated here, once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range, SourceFile
from reconciler.language.evaluation import (
    access,
    calls,
    conditionals,
    literals,
    loops,
    operators,
    templates,
)
from reconciler.language.evaluation.failures import Compiler, Failure, Run, constant
from reconciler.language.numbers import parse_number
from reconciler.language.scope import NO_SCOPE, Scope
from reconciler.language.syntax import nodes
from reconciler.language.values import NULL, Value

_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "null": NULL}
_CONSTRUCTS: dict[type, Callable[[Compiler, Any], Run]] = {
    nodes.Name: access.compile_name,
    nodes.Traversal: access.compile_traversal,
    nodes.Unary: operators.compile_unary,
    nodes.Operation: operators.compile_operation,
    nodes.Conditional: conditionals.compile_conditional,
    nodes.Call: calls.compile_call,
    nodes.TupleLiteral: literals.compile_tuple,
    nodes.ObjectLiteral: literals.compile_object,
    nodes.For: loops.compile_for,
    nodes.Template: templates.compile_template,
    nodes.Repetition: templates.compile_repetition,
}


def compile_term(term: nodes.Term, file: SourceFile) -> Run:
    return _FoldingCompiler(file).compile(term)


class _FoldingCompiler:
    __slots__ = ("_dependencies", "file")

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._dependencies = 0

    def compile(self, node: nodes.Term) -> Run:
        while type(node) is nodes.Group:
            node = node.inner
        if type(node) is nodes.Text:
            return constant(node.value)
        if type(node) is nodes.Numeral:
            return constant(parse_number(node.digits))
        if type(node) is nodes.Keyword:
            return constant(_KEYWORDS[node.name])
        before = self._dependencies
        run = _CONSTRUCTS[type(node)](self, node)
        if self._dependencies == before:
            try:
                return constant(run(NO_SCOPE))
            except Failure:
                # It may never be reached, or be in a `try`: it fails when it is evaluated.
                self.depends_on_scope()
            except DiagnosticError as problem:
                self.depends_on_scope()
                return _refusal(problem.diagnostics)
        return run

    def place(self, node: nodes.Node) -> Range:
        return Range(self.file, node.start, node.end)

    def depends_on_scope(self) -> None:
        self._dependencies += 1


def _refusal(diagnostics: tuple[Diagnostic, ...]) -> Run:
    """Repeats the error of a reached limit, since reaching it again would take seconds."""

    def run(_: Scope) -> Value:
        raise DiagnosticError(*diagnostics)

    return run
