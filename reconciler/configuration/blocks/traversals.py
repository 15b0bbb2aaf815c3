"""Arguments that name something and are never evaluated: `depends_on`, `provider`, `from`, `to`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

from reconciler.configuration.model import ProviderName
from reconciler.configuration.problems import Problems
from reconciler.language.addresses import MODES_BY_KEYWORD, InstanceKey, Mode, ModuleStep, Target
from reconciler.language.body import Expression, Reference
from reconciler.language.diagnostics import AttributePath, DiagnosticError, Range, SourceFile, error
from reconciler.language.parsing import parse_expression
from reconciler.language.static import Index, as_string_literal, as_traversal, constant

Steps: TypeAlias = Sequence[str | Index]
VALUE_ROOTS = frozenset({"var", "local", "each", "count", "self", "path", "terraform", "tofu"})
"""Roots of references that are neither resources nor modules."""
_NULL_PROVIDER = re.compile(r"null(?:\.([\w-]+))?")


class Address(Struct, frozen=True):
    """A module or resource as written, with its keys still expressions."""

    modules: Sequence[tuple[str, Expression | None]]
    resource: tuple[Mode, str, str] | None
    key: Expression | None
    rest: Steps


def traversal(expression: Expression, problems: Problems) -> Steps:
    """Also takes the quoted form of Terraform 0.11."""
    steps = as_traversal(expression)
    if steps is None and (text := as_string_literal(expression)):
        try:
            steps = as_traversal(parse_expression(SourceFile(expression.range.file.name, text)))
        except DiagnosticError:
            steps = None
        problems.warn("Quoted references are deprecated", "Remove the quotes.", expression.range)
    if steps is None:
        detail = "A plain reference is required here, without functions, operators or templates."
        raise error("Invalid reference", detail, expression.range)
    return steps


def constant_key(key: Expression, where: Range) -> str | int:
    try:
        value = constant(key)
    except DiagnosticError:
        value = False
    if isinstance(value, str | int) and not isinstance(value, bool):
        return value
    raise error("Invalid index", "Only a literal string or whole number can be a key here.", where)


def constant_path(steps: Steps, where: Range) -> AttributePath:
    return tuple([s if isinstance(s, str) else constant_key(s.key, where) for s in steps])


def address(steps: Steps, where: Range) -> Address:
    modules = []
    while steps and steps[0] == "module":
        (_, name), key, steps = _take(steps, 2, where)
        modules.append((name, key))
    if not steps:
        return Address(modules, None, None, ())
    prefixed = MODES_BY_KEYWORD.get(steps[0]) if isinstance(steps[0], str) else None
    (*_, type_name, name), key, rest = _take(steps, 3 if prefixed else 2, where)
    return Address(modules, (prefixed or Mode.MANAGED, type_name, name), key, rest)


def _take(steps: Steps, count: int, where: Range) -> tuple[list[str], Expression | None, Steps]:
    """That many names, the key after them if there is one, and the remaining steps."""
    names = [step for step in steps[:count] if isinstance(step, str)]
    if len(names) < count:
        detail = "Write TYPE.NAME for a resource, data.TYPE.NAME or module.NAME."
        raise error("Invalid address", detail, where)
    if len(steps) > count and isinstance(index := steps[count], Index):
        return names, index.key, steps[count + 1 :]
    return names, None, steps[count:]


def whole_address(expression: Expression) -> Address:
    """Reads the address of an object, and refuses that of one of its attributes."""
    steps = as_traversal(expression)
    found = address(steps, expression.range) if steps else None
    if found is None or found.rest:
        detail = "The address of a resource or a module is required here, without quotes."
        raise error("Invalid address", detail, expression.range)
    return found


def target(expression: Expression) -> Target:
    def key(written: Expression | None) -> InstanceKey:
        return None if written is None else constant_key(written, expression.range)

    found = whole_address(expression)
    module = tuple([ModuleStep(name, key(written)) for name, written in found.modules])
    return Target(module, found.resource, key(found.key))


def dependency(expression: Expression, problems: Problems) -> Reference:
    """An entry of `depends_on`."""
    where = expression.range
    steps = traversal(expression, problems)
    if steps[0] == "resource":
        steps = steps[1:]
    names, key, rest = _take(steps, 3 if steps and steps[0] in ("data", "ephemeral") else 2, where)
    if names[0] == "module" and rest and isinstance(rest[0], str):
        names, rest = [*names, rest[0]], rest[1:]
    if rest or (key is not None and names[0] in VALUE_ROOTS):
        detail = (
            f"depends_on takes whole objects and not their attributes: write {'.'.join(names)}."
        )
        raise error("Invalid depends_on reference", detail, where)
    return Reference(".".join(names), constant_path(steps, where), where)


def provider_name(expression: Expression, problems: Problems) -> ProviderName:
    name, key = provider_instance(expression, problems)
    if key is not None:
        detail = f"No instance key can be given here: write {name}."
        raise error("Invalid provider configuration reference", detail, expression.range)
    return name


def provider_instance(
    expression: Expression, problems: Problems
) -> tuple[ProviderName, Expression | None]:
    # One provider's name is a keyword, with which no other reference can start.
    if null := _NULL_PROVIDER.fullmatch(as_string_literal(expression) or expression.range.text):
        return ProviderName("null", null[1] or ""), None
    match traversal(expression, problems):
        case [str(name)]:
            return ProviderName(name), None
        case [str(name), str(alias)]:
            return ProviderName(name, alias), None
        case [str(name), str(alias), Index() as index]:
            return ProviderName(name, alias), index.key
    detail = "Write a provider's name, or its name and alias, as in aws or aws.west."
    raise error("Invalid provider configuration reference", detail, expression.range)
