"""Double precision, which fails where PostgreSQL does instead of drifting to infinity or zero."""

import math
from collections.abc import Callable
from decimal import Decimal

from headrace.mapping.errors import Fault
from headrace.mapping.formula import decimals


def from_numeric(number: Decimal) -> float:
    result = float(number)
    if number.is_finite() and number and (math.isinf(result) or not result):
        raise _out_of_range()
    return result


def from_integer(number: int) -> float:
    return from_numeric(Decimal(number))


def from_text(text: str) -> float:
    return from_numeric(decimals.from_text(text))


def to_numeric(number: float) -> Decimal:
    return Decimal(f"{number:.15g}")


def to_integer(number: float) -> int:
    return decimals.to_integer(Decimal(whole(round, number)))


def to_text(number: float) -> str:
    if not math.isfinite(number):
        return str(Decimal(number))
    # Python turns to an exponent one power of ten later than PostgreSQL.
    if 1e15 <= abs(number) < 1e16:
        return format(decimals.EXACT.normalize(Decimal(repr(number))), "e")
    return repr(number).removesuffix(".0")


def write(number: float) -> bytes:
    return decimals.write(Decimal(repr(number)))


def add(left: float, right: float) -> float:
    result = left + right
    if math.isinf(result) and math.isfinite(left) and math.isfinite(right):
        raise _out_of_range()
    return result


def subtract(left: float, right: float) -> float:
    return add(left, -right)


def multiply(left: float, right: float) -> float:
    return _scaled(left * right, left, right)


def divide(left: float, right: float) -> float:
    return _scaled(left / right, left, right)


def quotient(left: float, right: float) -> float:
    return whole(math.trunc, divide(left, right))


def remainder(left: float, right: float) -> float:
    if not right:
        raise ZeroDivisionError
    return math.nan if math.isinf(left) else math.fmod(left, right)


def power(base: float, exponent: float) -> float:
    return _scaled(checked(math.pow, "2201F", base, exponent), base, exponent)


def exp(exponent: float) -> float:
    return _scaled(checked(math.exp, "22003", exponent), 1.0, exponent)


def whole(rounding: Callable[[float], int], number: float) -> float:
    return float(rounding(number)) if math.isfinite(number) else number


def checked(function: Callable[..., float], sql_state: str, *arguments: float) -> float:
    try:
        return function(*arguments)
    except OverflowError:
        raise _out_of_range() from None
    except ValueError:
        raise Fault(sql_state, f"{function.__name__} is not defined for the number") from None


def _scaled(result: float, left: float, right: float) -> float:
    if (not result or math.isinf(result)) and left and right and math.isfinite(left) and math.isfinite(right):
        raise _out_of_range()
    return result


def _out_of_range() -> Fault:
    return Fault("22003", "the number is outside the range of double precision")
