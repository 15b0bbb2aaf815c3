"""Templates that are read while evaluating. They see their own variables and all functions."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from reconciler.language.body import Expression
from reconciler.language.diagnostics import DiagnosticError, SourceFile, error, suggest
from reconciler.language.evaluation.compiler import compile_term
from reconciler.language.evaluation.failures import Failure, Run
from reconciler.language.evaluation.loops import ITERATIONS, count_iterations
from reconciler.language.expressions import NativeExpression
from reconciler.language.functions.files import file
from reconciler.language.functions.signature import (
    CONTAINER,
    MAPPINGS,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.parsing import parse_template
from reconciler.language.scope import Scope
from reconciler.language.strings import nfc
from reconciler.language.types import DYNAMIC, STRING
from reconciler.language.values import (
    Sensitive,
    Value,
    flags,
    marks_of,
    unmark,
    unmark_deep,
    with_marks,
)
from reconciler.system.limits import MAX_SOURCE_BYTES, MAX_TEMPLATE_DEPTH

_DEPTH = " depth"
_ITERATIONS_PER_LEVEL = 50
"""What a call costs for each level of depth, so that a tree of calls comes to an end."""
_SOURCE = Parameter(STRING, marks=True)


@function(_SOURCE, Parameter(partial=True, marks=True), returns=DYNAMIC, nullable=True, scoped=True)
def templatefile(scope: Scope, path: Any, variables: Any) -> Value:
    name, secret = str(unmark(path)), isinstance(path, Sensitive)
    source = SourceFile("a template" if secret else name, nfc(file(scope, name)), secret)
    try:
        result = _render(source, unmark_deep(variables), scope)
    except Failure as failure:
        raise failure.redacted(flags(variables)) from None
    return with_marks(marks_of(path) | flags(variables), result)


@function(_SOURCE, CONTAINER, returns=DYNAMIC, nullable=True, scoped=True)
def templatestring(scope: Scope, text: Any, variables: Any) -> Value:
    source = SourceFile("a template", str(unmark(text)), isinstance(text, Sensitive))
    try:
        result = _render(source, variables, scope)
    except Failure as failure:
        # The text has no file to point into, so the call is blamed.
        first = failure.diagnostics()[0]
        raise FunctionError(
            f"the template fails ({first.summary})", 0, first.detail.rstrip(".")
        ) from None
    return with_marks(marks_of(text), result)


@lru_cache(maxsize=128)
def _compiled(source: SourceFile) -> tuple[Expression, Run]:
    template = parse_template(source)
    assert isinstance(template, NativeExpression)
    return template, compile_term(template.term, source)


def _render(source: SourceFile, variables: Any, scope: Scope) -> Value:
    expect(variables, MAPPINGS, 1)
    if len(source.text) > MAX_SOURCE_BYTES:
        raise error("Template too large", f"The limit is {MAX_SOURCE_BYTES:,} characters.")
    try:
        template, run = _compiled(source)
    except DiagnosticError as problem:
        first = problem.diagnostics[0]
        raise Failure(first.summary, first.detail, first.range) from None
    for name in variables:
        if not (name[:1] + name[1:].replace("-", "_")).isidentifier():
            raise FunctionError("a variable's name is not an identifier", 1, name)
    for reference in template.references:
        root = "resource" if reference.range.text.startswith("resource.") else reference.steps[0]
        if root not in variables:
            near = f'"{root}", used at {reference.range}.{suggest(str(root), variables)}'
            shown = "" if source.secret else near.removesuffix(".")
            raise FunctionError("the template uses a variable that is not given", 1, shown)
    outer: Any = scope.names
    names = {**variables, _DEPTH: outer.get(_DEPTH, 0) + 1, ITERATIONS: outer.get(ITERATIONS, [0])}
    if names[_DEPTH] > MAX_TEMPLATE_DEPTH:
        detail = f"templates may call one another {MAX_TEMPLATE_DEPTH} levels deep at most"
        # Not fatal: one that calls itself under an `if` also does so in the branch not taken.
        raise FunctionError(detail)
    count_iterations(names, _ITERATIONS_PER_LEVEL * names[_DEPTH], None)
    return run(Scope(scope.environment, {}, names, scope.call_provider, scope.origin))
