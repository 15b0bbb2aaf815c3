"""Arithmetic, comparison and logic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from reconciler.language import numbers
from reconciler.language.convert import ConversionError, convert
from reconciler.language.diagnostics import Range, error
from reconciler.language.equality import equal
from reconciler.language.evaluation.failures import Compiler, Failure, Run, attempt
from reconciler.language.evaluation.literals import required
from reconciler.language.evaluation.precision import COUNT_PRECISION, bits_of
from reconciler.language.numbers import PRECISION, rescaled
from reconciler.language.scope import Scope
from reconciler.language.syntax import nodes
from reconciler.language.types import BOOL, NUMBER
from reconciler.language.unknowns import UNKNOWN_BOOL, UNKNOWN_NUMBER, number_bounds
from reconciler.language.values import (
    MARKS,
    Null,
    Number,
    Unknown,
    Value,
    flags,
    marks_of,
    unmark,
    unmark_deep,
    with_marks,
)

_Apply: TypeAlias = Callable[[Any, Any], Value]
_Link: TypeAlias = Callable[[Any, Failure | None, Scope], Value]
"""Combines what is to its left, which may have failed, with its own operand."""

_ARITHMETIC: dict[str, tuple[Callable[[Number, Number], Number], _Apply | None]] = {
    "+": (numbers.add, operator.add),
    "-": (numbers.subtract, operator.sub),
    "*": (numbers.multiply, operator.mul),
    "/": (numbers.divide, None),
    "%": (numbers.remainder, operator.mod),
}
"""Each arithmetic operation, with Python's operator that agrees on small positive integers."""
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SMALL = 1 << 128


def compile_unary(compiler: Compiler, node: nodes.Unary) -> Run:
    operand, where = compiler.compile(node.operand), compiler.place(node.operand)
    type_, unknown = (BOOL, UNKNOWN_BOOL) if node.operator == "!" else (NUMBER, UNKNOWN_NUMBER)
    apply: Callable[[Any], Value] = operator.not_ if type_ is BOOL else numbers.negate

    def run(scope: Scope) -> Value:
        try:
            given = operand(scope)
            if type(given) is bool and type_ is BOOL:
                return not given
            value = required(given, type_, "Invalid operand", where)
        except Failure as failure:
            raise failure.giving(Unknown(type_)) from None
        return unknown if isinstance(value, Unknown) else with_marks(marks_of(given), apply(value))

    return run


def compile_operation(compiler: Compiler, node: nodes.Operation) -> Run:
    first, links = compiler.compile(node.operands[0]), []
    left_bits = bits_of(node.operands[0])
    for symbol, before, operand in zip(
        node.operators, node.operands, node.operands[1:], strict=False
    ):
        places = Range(compiler.file, node.start, before.end), compiler.place(operand)
        right, right_bits = compiler.compile(operand), bits_of(operand)
        bits = PRECISION if symbol == "*" else max(left_bits, right_bits)
        if symbol in ("&&", "||"):
            links.append(_logical_link(symbol, right, *places))
        elif symbol in ("==", "!="):
            links.append(_link(symbol, right, _equality(symbol == "==")))
        else:
            links.append(
                _link(symbol, right, _numeric(symbol, *places, left_bits, right_bits, bits))
            )
        left_bits = bits

    def run(scope: Scope) -> Value:
        failed = None
        try:
            value = first(scope)
        except Failure as failure:
            value, failed = failure.partial, failure
        for link in links:
            try:
                value, failed = link(value, failed, scope), None
            except Failure as failure:
                value, failed = failure.partial, failure
        if failed:
            raise failed
        return value

    return run


def _link(symbol: str, operand: Run, apply: _Apply) -> _Link:
    partial = Unknown(NUMBER if symbol in _ARITHMETIC else BOOL)

    def link(left: Value, failed: Failure | None, scope: Scope) -> Value:
        try:
            right = operand(scope)
            if failed is None:
                return apply(left, right)
        except Failure as failure:
            right, failed = failure.partial, failure.after(failed)
        marked = marks_of(left) | marks_of(right)
        raise failed.giving(with_marks(marked, partial))

    return link


def _equality(wanted: bool) -> _Apply:
    def apply(left: Value, right: Value) -> Value:
        cls = type(left)
        if cls is type(right) and (cls is str or cls is int or cls is bool):
            return (left == right) is wanted
        marked = (flags(left) | flags(right)) & MARKS
        if marked and (isinstance(unmark(left), Null) or isinstance(unmark(right), Null)):
            marked = marks_of(left) | marks_of(right)  # What is inside does not decide the result.
            left, right = unmark_deep(left), unmark_deep(right)
        same = equal(unmark_deep(left), unmark_deep(right)) if marked else equal(left, right)
        return with_marks(marked, UNKNOWN_BOOL if same is None else same is wanted)

    return apply


def _numeric(
    symbol: str, left_place: Range, right_place: Range, left_bits: int, right_bits: int, bits: int
) -> _Apply:
    compare = _COMPARISONS.get(symbol)
    calculate, quick = (compare, compare) if compare else _ARITHMETIC[symbol]
    if min(left_bits, right_bits) < COUNT_PRECISION:
        quick = None

    def apply(left: Value, right: Value) -> Value:
        if (
            type(left) is int
            and type(right) is int
            and quick
            and (compare or (0 <= left < _SMALL and 0 < right < _SMALL))
        ):
            return quick(left, right)
        a: Any = required(left, NUMBER, "Invalid operand", left_place)
        b: Any = required(right, NUMBER, "Invalid operand", right_place)
        where = Range(left_place.file, left_place.start, right_place.end)
        result: Value
        if isinstance(a, Unknown) or isinstance(b, Unknown):
            result = _compare_bounds(symbol, a, b) if compare else UNKNOWN_NUMBER
        else:
            try:
                a, b = rescaled(a, left_bits, PRECISION), rescaled(b, right_bits, PRECISION)
                result = compare(a, b) if compare else rescaled(calculate(a, b), PRECISION, bits)
            except numbers.NumberRangeError as problem:
                raise error("Number out of range", f"{str(problem).capitalize()}.", where) from None
            except ValueError as problem:
                raise Failure("Operation failed", f"{str(problem).capitalize()}.", where) from None
        return with_marks(marks_of(left) | marks_of(right), result)

    return apply


def _compare_bounds(symbol: str, left: Value, right: Value) -> Value:
    small, large = (left, right) if symbol.startswith("<") else (right, left)
    (small_low, small_high), (large_low, large_high) = number_bounds(small), number_bounds(large)
    if small_high < large_low:
        return True
    if small_low > large_high and (len(symbol) == 1 or equal(left, right) is False):
        return False
    return UNKNOWN_BOOL


def _logical_link(symbol: str, operand: Run, left_place: Range, right_place: Range) -> _Link:
    """Both sides are evaluated, for their marks. One that decides hides the other's error."""
    decisive = symbol == "||"

    def link(left: Value, left_failed: Failure | None, scope: Scope) -> Value:
        right, right_failed = attempt(operand, scope)
        if type(left) is bool and type(right) is bool and not (left_failed or right_failed):
            return left if left is decisive else right
        a, b = _as_bool(left, left_failed, left_place), _as_bool(right, right_failed, right_place)
        result: Value = UNKNOWN_BOOL
        # Terraform reads a null as false while it looks for a side that decides.
        known_a, known_b = (False if isinstance(side, Null) else side for side in (a, b))
        if known_a is decisive or known_b is decisive:
            result, failed = decisive, left_failed if known_a is decisive else right_failed
        elif isinstance(a, Unknown) or isinstance(b, Unknown):
            failed = left_failed if isinstance(a, Unknown) else right_failed
        else:
            failed = left_failed or right_failed
            try:
                required(a, BOOL, "Invalid operand", left_place)
                result = required(b, BOOL, "Invalid operand", right_place)
            except Failure as failure:
                failed = failed or failure
        result = with_marks(marks_of(left) | marks_of(right), result)
        if failed:
            raise failed.giving(result)
        return result

    return link


def _as_bool(value: Value, failed: Failure | None, where: Range) -> Value:
    try:
        return convert(unmark(value), BOOL)
    except ConversionError as problem:
        failure = failed or Failure("Invalid operand", f"Unsuitable value: {problem}.", where)
        raise failure.giving(Unknown(BOOL)) from None
