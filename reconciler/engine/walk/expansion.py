"""`count`, `for_each` and `enabled`: which instances a block has."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import TypeAlias

from reconciler.configuration.model import Repeated
from reconciler.language.addresses import InstanceKey
from reconciler.language.body import Expression
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.numbers import whole
from reconciler.language.scope import Scope
from reconciler.language.types import BOOL, NUMBER, STRING, Kind, Type
from reconciler.language.values import (
    HAS_EPHEMERAL,
    NULL,
    UNKNOWN,
    Null,
    Object,
    Sensitive,
    Set,
    Tuple,
    Unknown,
    Value,
    derived,
    has_ephemeral,
    has_unknown,
    type_of,
    unmark,
)
from reconciler.system import limits

Names: TypeAlias = Mapping[str, Value]
Expansion: TypeAlias = Mapping[InstanceKey, Names]
"""Each instance's key, with the `each` or `count` that its expressions see."""

NO_NAMES: Names = {}
SINGLE: Expansion = {None: NO_NAMES}
ANY_INSTANCE: Names = {
    "count": Object(index=Unknown(NUMBER)),
    "each": Object(key=Unknown(STRING), value=UNKNOWN),
}


class UnknownExpansionError(DiagnosticError):
    """Only apply can tell the instances. That stops a plan, but a configuration is still valid."""


def is_repeated(block: Repeated) -> bool:
    return block.count is not None or block.for_each is not None or block.enabled is not None


def expand(block: Repeated, scope: Scope, earlier: Expansion | None = None) -> Expansion:
    """Returns the `earlier` expansion itself if it has the same count."""
    if block.for_each is not None:
        return each_instance(block.for_each, scope)
    if block.count is not None:
        number = _primitive("count", block.count, scope, NUMBER)
        count = whole(number) if isinstance(number, int | Decimal) else None
        if count is None or count < 0:
            raise _invalid("count", "must be a whole number, zero or more", block.count)
        _check_size("count", count, block.count)
        if earlier and len(earlier) == count and 0 in earlier:
            return earlier
        return {index: names_of(index) for index in range(count)}
    if block.enabled is not None:
        return SINGLE if _primitive("enabled", block.enabled, scope, BOOL) else {}
    return SINGLE


def each_instance(for_each: Expression, scope: Scope) -> Expansion:
    """A collection keeps its expansion, since an edit seldom changes it and blocks share it."""
    collection = for_each.evaluate(scope)

    def compute() -> Expansion:
        pairs = _pairs(collection, for_each).items()
        return {key: {"each": Object(key=key, value=value)} for key, value in pairs}

    return derived(collection, "each", compute) if isinstance(collection, dict | Set) else compute()


def names_of(key: InstanceKey) -> Names:
    """What the key alone says about an instance: all that a destroy-time provisioner may use."""
    if key is None:
        return NO_NAMES
    return {"count": Object(index=key)} if isinstance(key, int) else {"each": Object(key=key)}


def block_value(block: Repeated, instances: Mapping[InstanceKey, Value]) -> Value:
    """The value of the block as a whole, given those of its instances."""
    if block.for_each is not None:
        return Object({key: value for key, value in instances.items() if isinstance(key, str)})
    if block.count is not None:
        length = max((key + 1 for key in instances if isinstance(key, int)), default=0)
        return Tuple([instances.get(index, UNKNOWN) for index in range(length)])
    return instances.get(None, UNKNOWN if block.enabled is None else NULL)


def _pairs(value: Value, expression: Expression) -> Mapping[str, Value]:
    kind = type_of(value).kind
    if isinstance(value, Sensitive):
        marked = "ephemeral" if value.marks & HAS_EPHEMERAL else "sensitive"
        raise _invalid("for_each", f"must not be {marked}: its keys become addresses", expression)
    if isinstance(value, Null):
        raise _invalid("for_each", "must not be null", expression)
    if kind not in (Kind.MAP, Kind.OBJECT, Kind.SET, Kind.DYNAMIC):
        hint = "; toset() makes a set of a list" if kind in (Kind.LIST, Kind.TUPLE) else ""
        problem = f"must be a map or a set of strings, and this is a {type_of(value)}{hint}"
        raise _invalid("for_each", problem, expression)
    if isinstance(value, dict):
        _check_size("for_each", len(value), expression)
        return dict(sorted(value.items()))
    if not isinstance(value, Set) or has_unknown(value):
        raise _unknown("for_each", expression)
    _check_size("for_each", len(value), expression)
    keys = [item for item in value if isinstance(item, str)]
    if len(keys) < len(value):
        raise _invalid(
            "for_each", "is a set, so it must hold only strings, and no null", expression
        )
    return {key: key for key in keys}


def _primitive(name: str, expression: Expression, scope: Scope, wanted: Type) -> Value:
    if has_ephemeral(given := expression.evaluate(scope)):
        raise _invalid(name, "must not be ephemeral", expression)
    try:
        value = convert(unmark(given), wanted)
    except ConversionError:
        raise _invalid(name, f"must be a {wanted}", expression) from None
    if isinstance(value, Null):
        raise _invalid(name, "must not be null", expression)
    if isinstance(value, Unknown):
        raise _unknown(name, expression)
    return value


def _check_size(name: str, size: int, expression: Expression) -> None:
    if size > limits.MAX_INSTANCES:
        raise _invalid(name, f"may make at most {limits.MAX_INSTANCES:,} instances", expression)


def _invalid(name: str, problem: str, expression: Expression) -> DiagnosticError:
    return error(f"Invalid {name} argument", f'The "{name}" value {problem}.', expression.range)


def _unknown(name: str, expression: Expression) -> DiagnosticError:
    problem = (
        "depends on something that is not known until apply, so the instances cannot be planned. "
        "Derive it from values in the configuration, or first apply what it depends on, with "
        "--target or in an earlier commit"
    )
    return UnknownExpansionError(*_invalid(name, problem, expression).diagnostics)


def instance_key(expression: Expression | None, scope: Scope) -> InstanceKey:
    """The key in an address that a block computes."""
    if expression is None:
        return None
    key = expression.evaluate(scope)
    if isinstance(key, bool) or not isinstance(key, str | int):
        detail = (
            "An instance key must be a string or a whole number that is known while planning and "
            "is not sensitive."
        )
        raise error("Invalid instance key", detail, expression.range)
    return key
