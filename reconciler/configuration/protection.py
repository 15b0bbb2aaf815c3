"""`prevent_destroy` that is an expression. The loader evaluates it for each module call."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from reconciler.configuration.model import Module
from reconciler.language.body import Expression
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.scope import Scope
from reconciler.language.types import BOOL


def protected_subjects(module: Module, scope: Scope) -> frozenset[str]:
    """The resources whose expression is true."""
    return frozenset(
        subject
        for subject, resource in module.resources.items()
        if (expression := resource.lifecycle.prevent_destroy_if) and _is_true(expression, scope)
    )


def with_protection(module: Module, subjects: Collection[str]) -> Module:
    if not subjects:
        return module
    resources = dict(module.resources)
    for subject in subjects:
        lifecycle = replace(resources[subject].lifecycle, prevent_destroy=True)
        resources[subject] = replace(resources[subject], lifecycle=lifecycle)
    return replace(module, resources=resources)


def _is_true(expression: Expression, scope: Scope) -> bool:
    try:
        value = convert(expression.evaluate(scope), BOOL)
    except ConversionError:
        value = None
    except DiagnosticError as failure:
        cause = failure.diagnostics[0]
        detail = f"It has to be known before anything is planned. {cause.summary}: {cause.detail}"
        raise error("Cannot evaluate prevent_destroy", detail, expression.range) from None
    if not isinstance(value, bool):
        detail = "It must be true or false, and cannot be sensitive."
        raise error("Invalid value for prevent_destroy", detail, expression.range)
    return value
