"""Dates and times in the years 1 to 9999. Both kinds of timestamp are naive datetimes; timestamptz is in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TypeVar

from headrace.mapping.errors import Fault
from headrace.mapping.formula import decimals, texts

_Parsed = TypeVar("_Parsed")

_EPOCH = datetime(1970, 1, 1)
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_TIMESTAMP = re.compile(rf"\d{{4}}-\d\d-\d\d(?:[ T]{_CLOCK}(?:Z|[+-]\d\d(?::?\d\d){{0,2}})?)?", re.ASCII)
_TRUNCATIONS: dict[str, Callable[[datetime], datetime]] = {
    "year": lambda moment: datetime(moment.year, 1, 1),
    "quarter": lambda moment: datetime(moment.year, moment.month - (moment.month - 1) % 3, 1),
    "month": lambda moment: datetime(moment.year, moment.month, 1),
    "week": lambda moment: midnight(moment.date() - timedelta(moment.weekday())),
    "day": lambda moment: midnight(moment.date()),
    "hour": lambda moment: moment.replace(minute=0, second=0, microsecond=0),
    "minute": lambda moment: moment.replace(second=0, microsecond=0),
    "second": lambda moment: moment.replace(microsecond=0),
}
_FIELDS: dict[str, Callable[[datetime], str]] = {
    "YYYY": lambda moment: f"{moment.year:04}",
    "YY": lambda moment: f"{moment.year % 100:02}",
    "MM": lambda moment: f"{moment.month:02}",
    "DD": lambda moment: f"{moment.day:02}",
    "HH24": lambda moment: f"{moment.hour:02}",
    "MI": lambda moment: f"{moment.minute:02}",
    "SS": lambda moment: f"{moment.second:02}",
    "MS": lambda moment: f"{moment.microsecond // 1000:03}",
    "US": lambda moment: f"{moment.microsecond:06}",
    "Q": lambda moment: str(quarter(moment)),
}
# DDD and SSSS mean something else to PostgreSQL, so they must not be read as two shorter fields.
_FORMAT = re.compile(rf'"([^"]*)"|(DDD|SSSS|{"|".join(_FIELDS)}|[A-Za-z"])')


def out_of_range() -> Fault:
    return Fault("22008", "the date or time is invalid, infinite, or outside the years 1 to 9999")


def read_date(text: bytes) -> date:
    return _iso(date.fromisoformat, text.decode())


def read_time(text: bytes) -> time:
    return _iso(time.fromisoformat, text.decode())


def read_timestamp(text: bytes) -> datetime:
    return _iso(datetime.fromisoformat, text.decode())


def read_timestamptz(text: bytes) -> datetime:
    return _in_utc(read_timestamp(text.removesuffix(b"+00")))


def time_from_text(text: str) -> time:
    if not re.fullmatch(_CLOCK, text := text.strip(), re.ASCII):
        raise Fault("22007", "the text is not a time such as '13:45:00'")
    return _iso(time.fromisoformat, text)


def date_from_text(text: str) -> date:
    return _from_text(text).date()


def timestamp_from_text(text: str) -> datetime:
    return _from_text(text).replace(tzinfo=None)


def timestamptz_from_text(text: str) -> datetime:
    return _in_utc(_from_text(text))


def to_text(moment: datetime | time) -> str:
    return str(moment).rstrip("0") if moment.microsecond else str(moment)


def timestamptz_to_text(moment: datetime) -> str:
    return to_text(moment) + "+00"


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day)


def add_days(day: date, days: int) -> date:
    return day + timedelta(days)


def subtract_days(day: date, days: int) -> date:
    return day - timedelta(days)


def make_date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise out_of_range() from None


def quarter(moment: datetime) -> int:
    return (moment.month + 2) // 3


def truncate(unit: str, moment: datetime) -> datetime:
    truncation = _TRUNCATIONS.get(unit.lower())
    if truncation is None:
        raise Fault("22023", f"date_trunc takes one of {', '.join(_TRUNCATIONS)}")
    return truncation(moment)


def epoch(moment: datetime) -> Decimal:
    return decimals.EXACT.scaleb(Decimal((moment - _EPOCH) // timedelta(microseconds=1)), -6)


def from_epoch(seconds: Decimal) -> datetime:
    if not seconds.is_finite():
        raise out_of_range()
    return _EPOCH + timedelta(microseconds=decimals.to_integer(decimals.EXACT.scaleb(seconds, 6)))


def to_char(moment: datetime, pattern: str) -> str:
    def field(match: re.Match[str]) -> str:
        if match[2] is None:
            return match[1]
        if match[2] not in _FIELDS:
            raise Fault("22007", f"to_char knows {', '.join(_FIELDS)}; put other letters in double quotes")
        return _FIELDS[match[2]](moment)

    return _FORMAT.sub(field, pattern) if len(pattern) <= 256 else texts.too_long(256)


def _from_text(text: str) -> datetime:
    if not _TIMESTAMP.fullmatch(text := text.strip()):
        raise Fault("22007", "the text is not a date or timestamp such as '2030-01-31 13:45:00'")
    return _iso(datetime.fromisoformat, text)


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _iso(parse: Callable[[str], _Parsed], text: str) -> _Parsed:
    # Python's parser can overlook what trails a fraction or an offset, and a year BC must not be read as AD.
    if text.endswith("BC"):
        raise out_of_range()
    try:
        return parse(text)
    except ValueError:
        raise out_of_range() from None
