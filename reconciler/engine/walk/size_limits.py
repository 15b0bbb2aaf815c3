"""Limits the total size of what one walk holds, which a limit on each value does not."""

from __future__ import annotations

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, Range, error
from reconciler.language.sizes import size_of
from reconciler.language.values import Value
from reconciler.system.limits import MAX_INSTANCES, MAX_RUN_ELEMENTS

_MIN_SIZE = 10
"""What caching a value costs, however small it is."""


class SizeLimits:
    def __init__(self) -> None:
        self._instances = self._elements = 0
        self._counted: dict[int, Value] = {}
        self._refusal: Diagnostic | None = None

    def check(self) -> None:
        """Stops further evaluation once the limit is passed. The error is shown only once."""
        if self._refusal:
            raise DiagnosticError(self._refusal)

    def instances(self, count: int, where: Range) -> None:
        self._instances += count
        if self._instances > MAX_INSTANCES:
            detail = (
                f"A stack may have at most {MAX_INSTANCES:,} instances. Split it into several "
                "stacks."
            )
            raise error("Too many instances", detail, where)

    def value(self, value: Value, where: Range) -> None:
        """Counts a value. One that is only passed on, as to a module, takes no more room."""
        size = size_of(value)
        if size <= _MIN_SIZE or id(value) in self._counted:
            size = _MIN_SIZE
        else:
            self._counted[id(value)] = value
        self._elements += size
        if self._elements > MAX_RUN_ELEMENTS:
            detail = (
                f"Together, a stack's values may have at most {MAX_RUN_ELEMENTS:,} elements, and "
                "this value exceeds that limit. Make them smaller or fewer, or split the stack."
            )
            self._refusal = Diagnostic("Too much data", detail, where)
            self.check()
