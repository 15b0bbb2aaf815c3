"""Plans an object from its prior state and configuration, by the rules of the older SDK.

That SDK cannot tell null from a type's zero, so neither is a change from the other. Where nothing
changes, the plan holds the prior value itself.
"""

from __future__ import annotations

from reconciler.language.diagnostics import AttributePath, Diagnostic, Severity
from reconciler.language.plain import from_plain
from reconciler.language.schema import Nesting
from reconciler.language.sets import make_set
from reconciler.language.types import BOOL
from reconciler.language.values import (
    List,
    Map,
    Null,
    Object,
    Set,
    Unknown,
    Value,
    has_unknown,
    identical,
)
from reconciler.providers.aws.fields import Field, Fields
from reconciler.providers.aws.private import Private


def is_blank(value: Value) -> bool:
    return isinstance(value, Null) or (not isinstance(value, Unknown) and not value)


def fulfils(actual: Value, planned: Value) -> bool:
    """Whether the actual value agrees with all that was known of the planned one."""
    if isinstance(planned, Unknown) or (is_blank(actual) and is_blank(planned)):
        return True
    if isinstance(actual, Object) and isinstance(planned, Object):
        return all(fulfils(actual[name], value) for name, value in planned.items())
    if isinstance(actual, List) and isinstance(planned, List):
        return len(actual) == len(planned) and all(map(fulfils, actual, planned))
    return identical(actual, planned)


def same(old: Value, new: Value) -> bool:
    return not has_unknown(new) and fulfils(old, new)


class ObjectPlan:
    """One object's plan while it is being made. A type amends it where it is irregular."""

    def __init__(
        self, fields: Fields, prior: Object | None, config: Object, private: Private
    ) -> None:
        self.prior = prior
        self.private = private
        self.config = config
        self.replace: list[AttributePath] = []
        self.warnings: list[Diagnostic] = []
        self.planned = self._object(fields, prior, config, ())

    def changes(self, name: str) -> bool:
        return self.prior is not None and not same(self.prior[name], self.planned[name])

    def put(self, name: str, value: Value) -> None:
        old = self.prior[name] if self.prior else None
        self.planned[name] = old if old is not None and same(old, value) else value

    def _object(
        self, fields: Fields, prior: Object | None, config: Object, at: AttributePath
    ) -> dict[str, Value]:
        planned = {}
        for name, field in fields.items():
            old, path = prior[name] if prior else None, (*at, name)
            new = self._wanted(field, old, config[name], path)
            if old is not None and (same(old, new) or self._resolved_to(field, name, new, old)):
                new = old
            elif old is not None and not field.covered:
                self.warnings.append(_unchangeable_warning(name))
                new = old
            elif old is not None and field.replaces:
                self.replace.append(path)
            planned[name] = new
        return planned

    def _resolved_to(self, field: Field, name: str, given: Value, actual: Value) -> bool:
        """Whether the argument is the reference from which AWS got the actual value."""
        if not (field.is_reference and isinstance(given, str) and field.is_reference(given)):
            return False
        if isinstance(actual, str) and actual.endswith(f"/{given}"):
            return True  # It is the id in the actual ARN.
        if name in self.private.created_with or is_blank(actual):
            return self.private.created_with.get(name) == given
        self.warnings.append(_unverified_warning(name))
        return True

    def _wanted(self, field: Field, old: Value | None, given: Value, path: AttributePath) -> Value:
        if field.computed and _is_unset(field, given):
            return Unknown(field.type) if old is None else old
        if field.nesting is Nesting.LIST and isinstance(given, List) and given:
            before, inner = old[0] if isinstance(old, List) and old else None, given[0]
            if isinstance(inner, Object) and isinstance(before, Object | None):
                planned = self._object(field.fields, before, inner, (*path, 0))
                return List(given.element, [Object(planned)])
        if field.fields and isinstance(given, Set):
            return make_set(given.element, [_filled(field.fields, item) for item in given])
        return _spelled(field, given)


def _is_unset(field: Field, given: Value) -> bool:
    """Whether an argument counts as unset. Neither `false` nor `ingress = []` does."""
    explicit = field.type is BOOL or (field.fields and field.nesting is None)
    return isinstance(given, Null) if explicit else is_blank(given)


def _spelled(field: Field, given: Value) -> Value:
    if isinstance(given, Null) and field.default is not None:
        return field.default
    if isinstance(given, Map):
        return Map(given.element, {k: v for k, v in given.items() if not isinstance(v, Null)})
    return field.normalize(given) if field.normalize and isinstance(given, str) else given


def _filled(fields: Fields, item: Value) -> Value:
    """Elements of a set are compared whole, so each has one spelling, without nulls."""
    if not isinstance(item, Object):
        return item
    return Object(
        {
            name: from_plain(field.zero, field.type)
            if isinstance(item[name], Null)
            else _spelled(field, item[name])
            for name, field in fields.items()
        }
    )


def _unchangeable_warning(name: str) -> Diagnostic:
    detail = (
        f'"{name}" is set on the object, and the configuration does not ask for that. The built-in '
        "provider cannot change it. Set it in the block, and the plugin takes over."
    )
    return Diagnostic("An attribute is left as it is", detail, severity=Severity.WARNING)


def _unverified_warning(name: str) -> Diagnostic:
    detail = (
        f'AWS does not show which alias "{name}" was set to, and no record says how this object '
        "was created. The object is left as it is. Set the value that the state has, or replace "
        "the object."
    )
    return Diagnostic("An argument cannot be compared", detail, severity=Severity.WARNING)
