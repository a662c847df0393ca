"""Exact arithmetic, within the range of PostgreSQL's numeric."""

import re
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal, Inexact, Overflow, Subnormal

from headrace.mapping.errors import Fault

MAX_EXPONENT = 1000
QUOTIENT_DIGITS = 20
NUMBER = re.compile(r"[+-]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:e[+-]?+\d{1,9}+)?+|inf(?:inity)?+)|nan", re.I | re.A)
_MAX_DIGITS = 150_000
_BIGINT = range(-(2**63), 2**63)

# Rounding is trapped, so a result is exact or an error. Invalid operations give NaN, as they do in PostgreSQL.
EXACT = Context(prec=_MAX_DIGITS, Emax=131_071, Emin=-16_383, traps=[Inexact, Overflow, Subnormal])
_ROUNDING = Context(prec=_MAX_DIGITS, Emax=EXACT.Emax, Emin=EXACT.Emin, traps=[Overflow])
_SHORT = Context(prec=38, Emax=EXACT.Emax, Emin=EXACT.Emin, traps=[Inexact, Overflow, Subnormal])


def read(text: bytes) -> Decimal:
    return Decimal(text.decode())


def from_text(text: str) -> Decimal:
    if not NUMBER.fullmatch(text := text.strip()):
        raise Fault("22P02", "the text is not a number")
    return EXACT.create_decimal(text)


def to_text(number: Decimal) -> str:
    text = str(number)
    if "E" in text:
        text = format(number, "f")
    return text if number else text.lstrip("-")


def write(number: Decimal) -> bytes:
    """A whole number loses its fraction of zeros, so that an integer column accepts it."""
    text = to_text(number)
    whole, _, fraction = text.partition(".")
    return (text if fraction.strip("0") else whole).encode()


def integer_from_text(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]++", text := text.strip()):
        raise Fault("22P02", "the text is not an integer")
    return to_integer(EXACT.create_decimal(text))


def to_integer(number: Decimal) -> int:
    if number.is_finite() and (not number or number.adjusted() < 19):
        whole = int(number.to_integral_value(ROUND_HALF_UP))
        if whole in _BIGINT:
            return whole
    raise Fault("22003", "the number is outside the range of bigint")


def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    if not divisor:
        raise ZeroDivisionError
    if divisor.is_infinite() and dividend.is_finite():
        return Decimal(0)
    try:
        return _SHORT.divide(dividend, divisor)
    except Inexact:
        return _divide_long(dividend, divisor)


def _divide_long(dividend: Decimal, divisor: Decimal) -> Decimal:
    top, bottom = dividend.as_tuple(), divisor.as_tuple()
    context = Context(rounding=ROUND_DOWN, Emax=EXACT.Emax, Emin=EXACT.Emin, traps=[Overflow, Subnormal])
    # A quotient that ends at all ends within this many digits: a divisor of n digits has under 4n factors of 2 or 5.
    context.prec = len(top.digits) + 4 * len(bottom.digits)
    quotient = context.divide(dividend, divisor)
    if not context.flags[Inexact]:
        return quotient
    places = max(QUOTIENT_DIGITS, -int(top.exponent), -int(bottom.exponent))
    context.prec = max(quotient.adjusted() + 1, 0) + places
    context.rounding = ROUND_HALF_UP
    return context.divide(dividend, divisor)


def quotient(dividend: Decimal, divisor: Decimal) -> Decimal:
    if not divisor:
        raise ZeroDivisionError
    return EXACT.divide_int(dividend, divisor)


def remainder(dividend: Decimal, divisor: Decimal) -> Decimal:
    if not divisor:
        raise ZeroDivisionError
    return EXACT.remainder(dividend, divisor)


def integer_quotient(dividend: int, divisor: int) -> int:
    whole = abs(dividend) // abs(divisor)
    return whole if (dividend < 0) == (divisor < 0) else -whole


def integer_remainder(dividend: int, divisor: int) -> int:
    rest = abs(dividend) % abs(divisor)
    return -rest if dividend < 0 else rest


def power(base: Decimal, exponent: int) -> Decimal:
    if abs(exponent) > MAX_EXPONENT:
        raise Fault("22003", f"an exponent may be at most {MAX_EXPONENT}")
    if exponent == 0:
        return Decimal(1)
    result = EXACT.power(base, abs(exponent))
    return result if exponent > 0 else divide(Decimal(1), result)


def rounded(rounding: str, number: Decimal, places: int = 0) -> Decimal:
    if abs(places) > MAX_EXPONENT:
        raise Fault("22023", f"a number can be rounded to at most {MAX_EXPONENT} places")
    return number.quantize(Decimal((0, (1,), -places)), rounding, _ROUNDING) if number.is_finite() else number


def sign(number: Decimal) -> Decimal:
    return EXACT.compare(number, 0)


def rank(number: Decimal | float) -> tuple[bool, Decimal | float]:
    """PostgreSQL's order, in which NaN equals itself and is above every number."""
    return (False, number) if number == number else (True, 0)
