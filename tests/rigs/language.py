"""Evaluates expressions without an engine."""

from pathlib import Path

from reconciler.language.diagnostics import DiagnosticError, SourceFile
from reconciler.language.numbers import number_text
from reconciler.language.parsing import parse_expression
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.values import (
    Null,
    Object,
    Sensitive,
    Tuple,
    Unknown,
    type_of,
    unmark_deep,
)


def expression(text):
    return parse_expression(SourceFile("test.tf", text))


def evaluate(text, directory=Path("/nonexistent"), now=None, **names):
    return expression(text).evaluate(Scope(EvalEnvironment(directory, now=now), names=names))


def problem(text, **keywords):
    """The first diagnostic of an expression that must fail."""
    try:
        value = evaluate(text, **keywords)
    except DiagnosticError as failure:
        return failure.diagnostics[0]
    raise AssertionError(f"{text} gave {value!r}")


def outcome(text):
    """All that a plan would know of an expression, as text."""
    try:
        return picture(evaluate(text))
    except DiagnosticError:
        return "error"


def picture(value):
    if isinstance(value, Sensitive):
        return f"sensitive({picture(unmark_deep(value))})"
    if isinstance(value, Unknown):
        facts = {name: getattr(value, name) for name in ("not_null", "prefix", "low", "high")}
        known = [
            f", {name}={fact}"
            for name, fact in facts.items()
            if fact != "" and fact is not None and fact is not False
        ]
        return f"unknown({_type_text(value.type)}{''.join(known)})"
    if isinstance(value, Null):
        return f"null({_type_text(value.type)})"
    kind = "" if isinstance(value, Tuple | Object) else _type_text(type_of(value))
    if isinstance(value, dict):
        return f"{kind}{{{', '.join(f'{key}: {picture(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, list):
        return f"{kind}[{', '.join(map(picture, value))}]"
    return repr(value) if isinstance(value, str | bool) else number_text(value or 0)


def _type_text(type_):
    inner = [f"{name}={_type_text(t)}" for name, t in type_.attributes.items()]
    inside = ",".join(inner or map(_type_text, type_.elements))
    return f"{type_.kind}<{inside}>" if inside else str(type_.kind)
