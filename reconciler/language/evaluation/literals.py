"""Tuples and objects written out in brackets and braces."""

from __future__ import annotations

from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import Range
from reconciler.language.evaluation.failures import Compiler, Failure, Run, attempt
from reconciler.language.scope import Scope
from reconciler.language.sizes import checked
from reconciler.language.syntax import nodes
from reconciler.language.types import STRING, Type
from reconciler.language.values import (
    UNKNOWN,
    Null,
    Object,
    Tuple,
    Value,
    marks_of,
    unmark,
    with_marks,
)


def required(value: Value, type_: Type, summary: str, where: Range) -> Value:
    """The value as a primitive type, without its mark. It may be unknown, and not null."""
    value = unmark(value)
    if isinstance(value, Null):
        raise Failure(summary, f"The value is null, but a {type_} is required.", where)
    try:
        return convert(value, type_)
    except ConversionError as problem:
        raise Failure(summary, f"Unsuitable value: {problem}.", where) from None


def compile_tuple(compiler: Compiler, node: nodes.TupleLiteral) -> Run:
    parts, where = [compiler.compile(item) for item in node.items], compiler.place(node)

    def run(scope: Scope) -> Value:
        result, failed = Tuple(), None
        for part in parts:
            try:
                result.append(part(scope))
            except Failure as failure:
                result.append(failure.partial)
                failed = failure.after(failed)
        if failed:
            raise failed.giving(result)
        return checked(result, where)

    return run


def compile_object(compiler: Compiler, node: nodes.ObjectLiteral) -> Run:
    keys = [nodes.key_term(key) for key in node.keys]
    entries = [
        (key.value if type(key) is nodes.Text else _key(compiler, key), compiler.compile(item))
        for key, item in zip(keys, node.items, strict=True)
    ]
    where = compiler.place(node)

    def run(scope: Scope) -> Value:
        result, failed, known, marked = Object(), None, True, 0
        for key, part in entries:
            try:
                value = part(scope)
            except Failure as failure:
                value, failed = failure.partial, failure.after(failed)
            if isinstance(key, str):
                result[key] = value
                continue
            name, problem = attempt(key, scope)
            failed = problem.after(failed) if problem else failed
            marked |= marks_of(name)
            if isinstance(name := unmark(name), str) and not problem:
                result[name] = value
            else:
                known = False
        if failed:
            raise failed.giving(with_marks(marked, result) if known else UNKNOWN)
        # Terraform drops the mark of a key when another is unknown.
        return checked(with_marks(marked, result), where) if known else UNKNOWN

    return run


def _key(compiler: Compiler, node: nodes.Term) -> Run:
    key, where = compiler.compile(node), compiler.place(node)
    ambiguous = nodes.is_plain_traversal(node)

    def run(scope: Scope) -> Value:
        if ambiguous:
            detail = "Put the key in parentheses if it is a reference, or in quotes if it is text."
            raise Failure("Ambiguous attribute key", detail, where)
        value = key(scope)
        name = required(value, STRING, "Incorrect key type", where)
        return with_marks(marks_of(value), name)

    return run
