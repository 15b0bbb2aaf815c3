"""Functions on numbers. `pow` and `log` work in 64-bit floats, as Terraform's do."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from string import ascii_letters, digits

from reconciler.language import numbers
from reconciler.language.convert import ConversionError, convert
from reconciler.language.functions.signature import (
    INTEGER,
    SEQUENCES,
    FunctionError,
    Parameter,
    expect,
    function,
)
from reconciler.language.types import DYNAMIC, NUMBER, Kind, Type, list_of
from reconciler.language.values import List, Number, Set, Tuple, Value
from reconciler.system.limits import MAX_NUMBER_EXPONENT

_LONGEST_RANGE = 1024
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_LN_TERMS = (
    (0.1479819860511658591, 0.1818357216161805012, 0.2857142874366239149, 0.6666666666666735130),
    (0.1531383769920937332, 0.2222219843214978396, 0.3999999999940941908),
)
_DIGIT_VALUES = {digit: value for value, digit in enumerate(digits + ascii_letters)}


def _number(compute: Callable[[], Number]) -> Number:
    try:
        return compute()
    except numbers.NumberRangeError:
        raise
    except ValueError:
        raise FunctionError("the result is not a number") from None


@function(Parameter(NUMBER, inner_marks=True), returns=NUMBER)
def abs_(number: Number) -> Number:
    return numbers.negate(number) if Decimal(number).is_signed() else number


@function(NUMBER, returns=NUMBER)
def ceil(number: Number) -> Number:
    return math.ceil(number) if numbers.is_finite(number) else number


@function(NUMBER, returns=NUMBER)
def floor(number: Number) -> Number:
    return math.floor(number) if numbers.is_finite(number) else number


@function(NUMBER, rest=NUMBER, returns=NUMBER)
def max_(*values: Number) -> Number:
    return max(values)


@function(NUMBER, rest=NUMBER, returns=NUMBER)
def min_(*values: Number) -> Number:
    return min(values)


@function(INTEGER, returns=NUMBER)
def signum(number: int) -> int:
    return (number > 0) - (number < 0)


def _float(number: Number, position: int) -> float:
    result = float(Decimal(number))
    if math.isinf(result) and numbers.is_finite(number):
        raise FunctionError("the number does not fit in a 64-bit float", position)
    return result


def _ln(value: float) -> float:
    """Computes as Go does, since the last digit decides what `ceil(log(27, 3))` is."""
    if not 0 < value < math.inf:
        return math.log(value) if value else -math.inf
    mantissa, exponent = math.frexp(value)
    if mantissa < math.sqrt(2) / 2:
        mantissa, exponent = mantissa * 2, exponent - 1
    excess = mantissa - 1
    ratio = excess / (2 + excess)
    square = ratio * ratio
    fourth = square * square
    odd, even = (reduce(lambda total, term: term + fourth * total, terms) for terms in _LN_TERMS)
    series, half = square * odd + fourth * even, 0.5 * excess * excess
    return exponent * _LN2_HIGH - (
        (half - (ratio * (half + series) + exponent * _LN2_LOW)) - excess
    )


@function(NUMBER, NUMBER, returns=NUMBER)
def log(number: Number, base: Number) -> Number:
    def quotient() -> float:
        above, below = _ln(_float(number, 0)), _ln(_float(base, 1))
        return above / below if below else above * math.inf

    return _number(lambda: numbers.from_double(quotient()))


@function(NUMBER, NUMBER, returns=NUMBER)
def pow_(number: Number, power: Number) -> Number:
    return _number(lambda: numbers.from_double(_power(_float(number, 0), _float(power, 1))))


def _power(base: float, power: float) -> float:
    """Squares repeatedly as Go does, whose last digit differs from the C library's."""
    try:
        if base in (0, 1) or power in (0.5, -0.5) or not math.isfinite(base * power):
            return 1 / math.sqrt(base) if power == -0.5 and base else math.pow(base, power)
        fraction, times = math.modf(abs(power))
        if fraction > 0.5:
            fraction, times = fraction - 1, times + 1
        result, scale = math.exp(fraction * _ln(base)) if fraction else 1.0, 0
        factor, exponent = math.frexp(base)
        for bit in reversed(f"{int(times):b}"):
            if bit == "1":
                result, scale = result * factor, scale + exponent
            factor, extra = math.frexp(factor * factor)
            exponent = 2 * exponent + extra
        return math.ldexp(1 / result, -scale) if power < 0 else math.ldexp(result, scale)
    except OverflowError:
        return -math.inf if base < 0 and power % 2 == 1 else math.inf
    except ValueError:
        return math.nan if base else math.inf


def _of_text(text: Value, _: Value = 0) -> Type:
    expect(text, [Kind.STRING], 0)
    return NUMBER


@function(DYNAMIC, INTEGER, returns=_of_text)
def parseint(text: str, base: int) -> Number:
    _of_text(text)
    if not 2 <= base <= 62:
        raise FunctionError("the base must be from 2 to 62", 1)
    match = re.fullmatch("([+-]?)([0-9a-zA-Z]+)", text.lower() if base <= 36 else text)
    if not match or not text.isascii() or max(map(_DIGIT_VALUES.__getitem__, match[2])) >= base:
        raise FunctionError("the string is not a whole number in that base", 0, text)
    if len(match[2]) > MAX_NUMBER_EXPONENT:
        raise numbers.NumberRangeError
    total = 0
    for digit in match[2]:
        total = total * base + _DIGIT_VALUES[digit]
    return numbers.normal(-total if match[1] == "-" else total)


@function(Parameter(), returns=NUMBER)
def sum_(values: List | Set | Tuple) -> Number:
    expect(values, SEQUENCES, 0)
    try:
        terms = [convert(value, NUMBER) for value in values]
    except ConversionError:
        terms = []
    known = [term for term in terms if isinstance(term, Number)]
    if not known or len(known) < len(terms):
        raise FunctionError("one or more numbers are required, and nothing else", 0)

    def total() -> Number:
        result = known[0]
        for term in known[1:]:
            result = numbers.add(result, term)
        return result

    return _number(total)


@function(NUMBER, rest=NUMBER, most=3, returns=list_of(NUMBER))
def range_(*given: Number) -> Value:
    start, end = (0, given[0]) if len(given) == 1 else given[:2]
    step = given[2] if len(given) == 3 else -1 if end < start else 1
    if end > start if step < 0 else end < start:
        raise FunctionError("the step has the wrong sign to get from the start to the end", 1)
    if type(start) is int and type(end) is int and type(step) is int and step:
        result = List(NUMBER, range(start, end, step)[: _LONGEST_RANGE + 1])
    else:
        result = List(NUMBER)
        while (start > end if step < 0 else start < end) and len(result) <= _LONGEST_RANGE:
            result.append(start)
            start = _number(lambda: numbers.add(start, step))  # noqa: B023
    if len(result) > _LONGEST_RANGE:
        raise FunctionError(f"the result may have at most {_LONGEST_RANGE} elements")
    return result
