"""Numbers, with the answers of Terraform's 512-bit binary floats.

A number is held as the shortest decimal that names its float, which is also how Terraform prints
and compares it. So only arithmetic needs the binary form, and whole numbers of ordinary size skip
it. A `Decimal` is never whole, except for the infinities and for negative zero, which prints as
`-0` and otherwise equals 0.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_DOWN, ROUND_UP, Context, Decimal
from math import copysign, isfinite
from operator import add as _add
from operator import mul as _mul
from operator import truediv as _div
from typing import TYPE_CHECKING, Any

from reconciler.language.values import Number
from reconciler.system.limits import MAX_NUMBER_EXPONENT

if TYPE_CHECKING:
    from fractions import Fraction

PRECISION, DOUBLE_PRECISION = 512, 53
EXACT_BELOW = 1 << PRECISION
"""Every whole number of smaller magnitude is a float."""
NEGATIVE_ZERO = Decimal("-0")
INFINITY = Decimal("Infinity")

_SAFE_DIGITS = 153
"""A decimal with up to this many digits is the shortest spelling of its nearest float."""
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[Ii]nf)"


class NumberRangeError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"a number's exponent may not exceed {MAX_NUMBER_EXPONENT:,}")


def number_text(number: Number) -> str:
    if isinstance(number, int):
        return str(number)
    if number.is_infinite():
        return "+Inf" if number > 0 else "-Inf"
    return format(number, "f")


def parse_number(text: str) -> Number:
    """Raises ValueError, whose message does not quote the text."""
    if len(text) <= _SAFE_DIGITS and text.isdigit() and text.isascii():
        return int(text)
    if not re.fullmatch(_NUMBER, text):
        raise ValueError("a number is required")
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise NumberRangeError from None
    return NEGATIVE_ZERO if number.is_signed() and not number else normal(number)


def normal(number: int | float | Decimal) -> Number:
    """The form in which values hold a number. Raises ValueError for NaN or one out of range."""
    if isinstance(number, int) and -EXACT_BELOW < number < EXACT_BELOW:
        return number
    decimal = Decimal(repr(number) if isinstance(number, float) else number)
    if decimal.is_nan():
        raise ValueError("the result is not a number")
    if decimal.is_infinite():
        return decimal
    decimal = _tidy(decimal)
    if len(decimal.as_tuple().digits) > _SAFE_DIGITS:
        return _nearest(_fraction(decimal))
    return _narrow(decimal)


def from_double(number: float) -> Number:
    """A result that Terraform works out in 64-bit floats, with the digits that it prints."""
    if number and isfinite(number):
        return _nearest(_fraction(Decimal(number)), DOUBLE_PRECISION)
    return NEGATIVE_ZERO if not number and copysign(1, number) < 0 else normal(number)


def whole(number: Number) -> int | None:
    """The number as an `int`, if it is whole."""
    if isinstance(number, int):
        return number
    return None if number else 0


def exact(number: Number, bits: int = PRECISION) -> Fraction:
    """Returns the exact value of the binary float that a finite number stands for."""
    mantissa, exponent = _binary(_fraction(number), bits)
    unit = _fraction(2) ** exponent
    if abs(mantissa) == (1 << bits) - 1:
        # Terraform's name for a power of two can lie nearer to the float below it.
        power = (mantissa + (1 if mantissa > 0 else -1)) * unit
        if _nearest(power, bits) == number:
            return power
    return mantissa * unit


def exact_decimal(number: Number) -> Decimal:
    """Like `exact`, with all of the float's digits."""
    if not number or (isinstance(number, int) and abs(number) < EXACT_BELOW):
        return Decimal(number)
    mantissa, exponent = _binary(_fraction(number))
    return _EXACT.multiply(mantissa, _power_of_two(exponent))


def rescaled(number: Number, bits: int, new_bits: int) -> Number:
    """Rounds or widens a float of `bits` bits to `new_bits`, and returns its shortest decimal."""
    if not number or not is_finite(number) or bits == new_bits:
        return number
    if isinstance(number, int) and abs(number) < 1 << min(bits, new_bits):
        return number
    return _nearest(exact(number, bits), new_bits)


def negate(number: Number) -> Number:
    if isinstance(number, int):
        return -number or NEGATIVE_ZERO
    return number.copy_negate() if number else 0


def add(left: Number, right: Number) -> Number:
    return _calculate(_add, left, right)


def subtract(left: Number, right: Number) -> Number:
    return _calculate(_add, left, negate(right))


def multiply(left: Number, right: Number) -> Number:
    return _calculate(_mul, left, right)


def divide(left: Number, right: Number) -> Number:
    if type(left) is int and type(right) is int and left and right and not left % right:
        return normal(left // right)
    if not right:
        if not left:
            raise ValueError("zero cannot be divided by zero")
        return normal(_sign(left) * _sign(right) * float("inf"))
    return _calculate(_div, left, right)


def remainder(left: Number, right: Number) -> Number:
    """Returns the remainder with the sign of `left`, or `left` itself if `right` is zero."""
    if not (is_finite(left) and is_finite(right)):
        return multiply(left, right)
    if not right:
        return left
    return subtract(left, multiply(right, normal(int(exact(divide(left, right))))))


def is_finite(number: Number) -> bool:
    return isinstance(number, int) or number.is_finite()


def _calculate(operation: Callable[[Any, Any], Any], left: Number, right: Number) -> Number:
    if is_finite(left) and is_finite(right):
        if type(left) is int and type(right) is int and operation is not _div:
            small = max(abs(left), abs(right)) < EXACT_BELOW
            result = normal(operation(left, right)) if small else None
        else:
            result = None
        if result is None:
            result = _nearest(operation(exact(left), exact(right)))
        if result:
            return result
    # Zeros and infinities follow IEEE 754, where only signs matter.
    return from_double(operation(_stand_in(left), _stand_in(right)))


def _sign(number: Number) -> float:
    return -1.0 if Decimal(number).is_signed() else 1.0


def _stand_in(number: Number) -> float:
    return _sign(number) if number and is_finite(number) else float(number)


def _fraction(number: Number) -> Fraction:
    from fractions import Fraction

    return Fraction(number)


def _tidy(decimal: Decimal) -> Decimal:
    if decimal and abs(decimal.adjusted()) > MAX_NUMBER_EXPONENT:
        raise NumberRangeError
    # Digits this far down cannot change the nearest float, and would make fractions slow.
    return Context(prec=4 * MAX_NUMBER_EXPONENT).normalize(decimal)


def _narrow(decimal: Decimal) -> Number:
    return int(decimal) if decimal == decimal.to_integral_value() else decimal


def _binary(value: Fraction, bits: int = PRECISION) -> tuple[int, int]:
    """The nearest float, as a mantissa of so many bits and a power of two."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length() - bits
    scaled = value / _fraction(2) ** exponent
    if abs(scaled) >= 1 << bits:
        scaled, exponent = scaled / 2, exponent + 1
    mantissa = round(scaled)
    return (mantissa // 2, exponent + 1) if abs(mantissa) == 1 << bits else (mantissa, exponent)


def _power_of_two(exponent: int) -> Decimal:
    return _EXACT.power(2, exponent) if exponent >= 0 else _EXACT.power(Decimal("0.5"), -exponent)


def _nearest(value: Fraction, bits: int = PRECISION) -> Number:
    """Returns the shortest decimal that rounds to the same float as `value` does."""
    if value.denominator == 1 and abs(value) < 1 << bits:
        return value.numerator
    mantissa, exponent = _binary(value, bits)
    unit = _power_of_two(exponent)
    middle = _EXACT.multiply(mantissa, unit)
    if middle == middle.to_integral_value() and exponent <= 0:
        return int(middle)
    reach = _EXACT.multiply(unit, Decimal("0.5"))
    digits = bits * _SAFE_DIGITS // PRECISION
    while True:
        sides = [Context(digits, way).plus(middle) for way in (ROUND_DOWN, ROUND_UP)]
        gaps = [_EXACT.abs(_EXACT.subtract(side, middle)) for side in sides]
        fits = [gap < reach or (gap == reach and mantissa % 2 == 0) for gap in gaps]
        if any(fits):
            chosen = Context(digits).plus(middle) if all(fits) else sides[fits.index(True)]
            return _narrow(_tidy(chosen))
        digits += 1
