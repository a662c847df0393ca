"""Intervals, whose months, days and time stay apart as they do in PostgreSQL."""

import calendar
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from headrace.mapping.errors import Fault
from headrace.mapping.formula.decimals import EXACT

SECOND = 1_000_000
DAY = 86_400 * SECOND


class Interval(NamedTuple):
    months: int = 0
    days: int = 0
    microseconds: int = 0


_UNITS = {
    "year": Interval(months=12),
    "month": Interval(months=1),
    "mon": Interval(months=1),
    "week": Interval(days=7),
    "day": Interval(days=1),
    "hour": Interval(microseconds=3600 * SECOND),
    "minute": Interval(microseconds=60 * SECOND),
    "min": Interval(microseconds=60 * SECOND),
    "second": Interval(microseconds=SECOND),
    "sec": Interval(microseconds=SECOND),
    "millisecond": Interval(microseconds=1000),
    "microsecond": Interval(microseconds=1),
}
_AMOUNT = rf"([+-]?\d{{1,18}}) *({'|'.join(_UNITS)})s?\b *"
_CLOCK = r"(?P<sign>[+-]?)(?P<h>\d{1,10}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d)(?:\.(?P<f>\d{1,6}))?)?"
_INTERVAL = re.compile(rf"(?:{_AMOUNT}){{0,9}}(?:{_CLOCK})?", re.ASCII)


def read(text: bytes) -> Interval:
    return from_text(text.decode())


def from_text(text: str) -> Interval:
    text = text.strip().lower()
    match = _INTERVAL.fullmatch(text)
    if not text or not match:
        raise Fault("22007", "the text is not a finite interval such as '1 year 2 days 03:00:00'")
    total = Interval()
    if match["h"]:
        seconds = int(match["h"]) * 3600 + int(match["m"]) * 60 + int(match["s"] or 0)
        clock = seconds * SECOND + int((match["f"] or "").ljust(6, "0"))
        total = Interval(microseconds=-clock if match["sign"] == "-" else clock)
    for amount, unit in re.findall(_AMOUNT, text):
        total = add(total, multiply(_UNITS[unit], int(amount)))
    return total


def to_text(interval: Interval) -> str:
    years, months = divmod(abs(interval.months), 12)
    sign = -1 if interval.months < 0 else 1
    parts = []
    plus = ""
    for amount, unit in ((sign * years, "year"), (sign * months, "mon"), (interval.days, "day")):
        if amount:
            parts.append(f"{plus if amount > 0 else ''}{amount} {unit}{'' if amount == 1 else 's'}")
            plus = "+" if amount < 0 else ""
    if interval.microseconds or not parts:
        seconds, fraction = divmod(abs(interval.microseconds), SECOND)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
        parts.append(("-" if interval.microseconds < 0 else plus) + clock.rstrip("0").rstrip("."))
    return " ".join(parts)


def add(left: Interval, right: Interval) -> Interval:
    return _checked(left.months + right.months, left.days + right.days, left.microseconds + right.microseconds)


def subtract(left: Interval, right: Interval) -> Interval:
    return add(left, negate(right))


def multiply(interval: Interval, factor: int) -> Interval:
    return _checked(interval.months * factor, interval.days * factor, interval.microseconds * factor)


def negate(interval: Interval) -> Interval:
    return multiply(interval, -1)


def after(moment: datetime, interval: Interval) -> datetime:
    if interval.months:
        year, month = divmod(moment.year * 12 + moment.month - 1 + interval.months, 12)
        if not datetime.min.year <= year <= datetime.max.year:
            raise OverflowError
        moment = moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))
    return moment + timedelta(days=interval.days, microseconds=interval.microseconds)


def before(moment: datetime, interval: Interval) -> datetime:
    return after(moment, negate(interval))


def between(later: datetime, earlier: datetime) -> Interval:
    total = (later - earlier) // timedelta(microseconds=1)
    span = Interval(0, *divmod(abs(total), DAY))
    return negate(span) if total < 0 else span


def rank(interval: Interval) -> int:
    return (interval.months * 30 + interval.days) * DAY + interval.microseconds


def epoch(interval: Interval) -> Decimal:
    """PostgreSQL counts 365.25 days for each whole year here, and 30 for each month left over."""
    years = int(interval.months / 12)
    return EXACT.scaleb(Decimal(rank(interval) + years * 21 * DAY // 4), -6)


def _checked(months: int, days: int, microseconds: int) -> Interval:
    if abs(months) >= 2**31 or abs(days) >= 2**31 or abs(microseconds) >= 2**63:
        raise Fault("22008", "the interval is out of range")
    return Interval(months, days, microseconds)
