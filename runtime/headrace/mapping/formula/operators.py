"""Arithmetic. The first signature that fits is taken, so the narrower kinds come first."""

from datetime import datetime

from headrace.mapping.formula import dates, decimals, floats, intervals, texts
from headrace.mapping.formula.decimals import EXACT
from headrace.mapping.formula.kinds import Overload, signature

_STAMPS = ("timestamp", "timestamptz")

OPERATORS: dict[str, list[Overload]] = {
    "+": [
        signature("integer integer", "integer", "({} + {})"),
        signature("numeric numeric", "numeric", EXACT.add),
        signature("float float", "float", floats.add),
        signature("text text", "text", texts.join),
        signature("date integer", "date", dates.add_days),
        signature("integer date", "date", lambda days, day: dates.add_days(day, days)),
        signature("interval interval", "interval", intervals.add),
        *(signature(f"{stamp} interval", stamp, intervals.after) for stamp in _STAMPS),
        *(signature(f"interval {stamp}", stamp, lambda span, at: intervals.after(at, span)) for stamp in _STAMPS),
        signature("date time", "timestamp", datetime.combine),
        signature("integer", "integer", "{}"),
        signature("numeric", "numeric", "{}"),
        signature("float", "float", "{}"),
    ],
    "-": [
        signature("integer integer", "integer", "({} - {})"),
        signature("numeric numeric", "numeric", EXACT.subtract),
        signature("float float", "float", floats.subtract),
        signature("date integer", "date", dates.subtract_days),
        signature("date date", "integer", "({} - {}).days"),
        signature("interval interval", "interval", intervals.subtract),
        *(signature(f"{stamp} interval", stamp, intervals.before) for stamp in _STAMPS),
        signature("timestamptz timestamptz", "interval", intervals.between),
        signature("integer", "integer", "(-{})"),
        signature("numeric", "numeric", EXACT.minus),
        signature("float", "float", "(-{})"),
        signature("interval", "interval", intervals.negate),
    ],
    "*": [
        signature("integer integer", "integer", "({} * {})"),
        signature("numeric numeric", "numeric", EXACT.multiply),
        signature("float float", "float", floats.multiply),
        signature("interval integer", "interval", intervals.multiply),
        signature("integer interval", "interval", lambda factor, span: intervals.multiply(span, factor)),
    ],
    "/": [
        signature("numeric numeric", "numeric", decimals.divide),
        signature("float float", "float", floats.divide),
    ],
    "//": [
        signature("integer integer", "integer", decimals.integer_quotient),
        signature("numeric numeric", "numeric", decimals.quotient),
        signature("float float", "float", floats.quotient),
    ],
    "%": [
        signature("integer integer", "integer", decimals.integer_remainder),
        signature("numeric numeric", "numeric", decimals.remainder),
        signature("float float", "float", floats.remainder),
    ],
    "**": [
        signature("numeric integer", "numeric", decimals.power),
        signature("float float", "float", floats.power),
    ],
    "not": [signature("boolean", "boolean", "(not {})")],
}
