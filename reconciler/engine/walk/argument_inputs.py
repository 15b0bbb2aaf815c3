"""Which parts of its module's values the arguments of one instance read.

An instance that says `aws_subnet.main[each.key]` or `lookup(var.sizes, each.key, 1)` reads one
element. An edit to another element of that collection cannot change it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from msgspec import Struct

from reconciler.configuration.decoding import Decoder
from reconciler.language.addresses import InstanceKey
from reconciler.language.body import REPETITION_NAMES, Expression, Reference
from reconciler.language.diagnostics import DiagnosticError
from reconciler.language.scope import Scope
from reconciler.language.values import List, Map, Object, Tuple, Value, identical


class ElementInput(Struct, frozen=True, eq=False):
    """A reference to one element of a collection, whose key follows from `each` or `count`."""

    subject: str
    path: Sequence[str | int]
    """The constant steps from the subject's value to the collection."""
    index: Expression

    def collection(self, scope: Scope) -> Value | None:
        value = scope.symbols.get(self.subject)
        for step in self.path:
            value = _element(value, step)
        return value

    def key(self, scope: Scope) -> InstanceKey:
        """None if it is anything but a plain string or whole number."""
        try:
            key = self.index.evaluate(scope)
        except DiagnosticError:
            return None
        return key if type(key) is str or type(key) is int else None


class ArgumentInputs(Struct, frozen=True, eq=False):
    whole: Sequence[str]
    """The subjects of which any part may be read."""
    elements: Sequence[ElementInput]

    @classmethod
    def of(cls, decoder: Decoder) -> Self:
        whole: dict[str, None] = {}
        elements = []
        for reference in decoder.references:
            subject, index = reference.subject, reference.index
            if _is_repetition(reference):
                continue
            if index is None or not all(map(_is_repetition, index.references)):
                whole[subject] = None
            else:
                # The value of `module.NAME.OUTPUT` is the module's, with only that output in it.
                covered = 2 if reference.steps[0] == "module" else subject.count(".") + 1
                elements.append(ElementInput(subject, reference.steps[covered:], index))
        return cls(list(whole), [each for each in elements if each.subject not in whole])


def same_elements(old: Any, new: Any) -> Callable[[InstanceKey], bool]:
    """Gives a test of whether both collections have the same element for a key, or both lack one.

    Where a collection is marked or unknown, or a key would have to be converted, the test fails.
    """
    kind = type(new)
    if type(old) is not kind or (kind in (Map, List) and old.element is not new.element):
        return lambda _: False

    def in_mappings(key: InstanceKey) -> bool:
        was, now = old.get(key), new.get(key)
        return type(key) is str and (was is now or identical(was, now))

    def in_sequences(key: InstanceKey) -> bool:
        return type(key) is int and 0 <= key < shorter and identical(old[key], new[key])

    if kind in (Tuple, List):
        shorter = min(len(old), len(new))
        return in_sequences
    return in_mappings if kind in (Object, Map) else lambda _: False


def _is_repetition(reference: Reference) -> bool:
    return reference.steps[0] in REPETITION_NAMES


def _element(value: Value | None, step: str | int) -> Value | None:
    if isinstance(value, Object | Map) and isinstance(step, str):
        return value.get(step)
    if isinstance(value, Tuple | List) and isinstance(step, int) and 0 <= step < len(value):
        return value[step]
    return None
