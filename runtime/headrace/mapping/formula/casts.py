"""How values are read from a row, converted, and written back."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from headrace.mapping.formula import dates, decimals, floats, intervals, texts
from headrace.mapping.formula.kinds import Kind, Operation

_SAME = "{}"

READERS: dict[Kind, Operation] = {
    Kind.BOOLEAN: "({} == b't')",
    Kind.INTEGER: int,
    Kind.NUMERIC: decimals.read,
    Kind.FLOAT: float,
    Kind.TEXT: "{}.decode()",
    Kind.BYTEA: texts.read_bytea,
    Kind.UUID: "{}.decode()",
    Kind.DATE: dates.read_date,
    Kind.TIME: dates.read_time,
    Kind.TIMESTAMP: dates.read_timestamp,
    Kind.TIMESTAMPTZ: dates.read_timestamptz,
    Kind.INTERVAL: intervals.read,
}

WRITERS: dict[Kind, Operation] = {
    Kind.BOOLEAN: "(b't' if {} else b'f')",
    Kind.INTEGER: "(b'%d' % {})",
    Kind.NUMERIC: decimals.write,
    Kind.FLOAT: floats.write,
}
"""The other kinds are written as their cast to text."""

CASTS: dict[Kind, dict[Kind, Operation]] = {
    Kind.TEXT: {
        Kind.BOOLEAN: "('true' if {} else 'false')",
        Kind.INTEGER: str,
        Kind.NUMERIC: decimals.to_text,
        Kind.FLOAT: floats.to_text,
        Kind.BYTEA: texts.bytea_to_text,
        Kind.UUID: _SAME,
        Kind.DATE: str,
        Kind.TIME: dates.to_text,
        Kind.TIMESTAMP: dates.to_text,
        Kind.TIMESTAMPTZ: dates.timestamptz_to_text,
        Kind.INTERVAL: intervals.to_text,
    },
    Kind.BOOLEAN: {Kind.TEXT: texts.boolean_from_text, Kind.INTEGER: bool},
    Kind.INTEGER: {
        Kind.TEXT: decimals.integer_from_text,
        Kind.BOOLEAN: int,
        Kind.NUMERIC: decimals.to_integer,
        Kind.FLOAT: floats.to_integer,
    },
    Kind.NUMERIC: {Kind.TEXT: decimals.from_text, Kind.INTEGER: Decimal, Kind.FLOAT: floats.to_numeric},
    Kind.FLOAT: {Kind.TEXT: floats.from_text, Kind.INTEGER: floats.from_integer, Kind.NUMERIC: floats.from_numeric},
    Kind.BYTEA: {Kind.TEXT: texts.bytea_from_text},
    Kind.UUID: {Kind.TEXT: texts.uuid_from_text},
    Kind.DATE: {Kind.TEXT: dates.date_from_text, Kind.TIMESTAMP: "{}.date()", Kind.TIMESTAMPTZ: "{}.date()"},
    Kind.TIME: {Kind.TEXT: dates.time_from_text, Kind.TIMESTAMP: "{}.time()", Kind.TIMESTAMPTZ: "{}.time()"},
    Kind.TIMESTAMP: {Kind.TEXT: dates.timestamp_from_text, Kind.DATE: dates.midnight, Kind.TIMESTAMPTZ: _SAME},
    Kind.TIMESTAMPTZ: {Kind.TEXT: dates.timestamptz_from_text, Kind.DATE: dates.midnight, Kind.TIMESTAMP: _SAME},
    Kind.INTERVAL: {Kind.TEXT: intervals.from_text},
}
"""By the kind wanted, then by the kind at hand."""

CAST_NAMES = {kind.value: kind for kind in CASTS} | {
    "bigint": Kind.INTEGER,
    "bool": Kind.BOOLEAN,
    "decimal": Kind.NUMERIC,
    "int": Kind.INTEGER,
    "str": Kind.TEXT,
}

RANKS: dict[Kind, Callable[[Any], object]] = {
    Kind.NUMERIC: decimals.rank,
    Kind.FLOAT: decimals.rank,
    Kind.INTERVAL: intervals.rank,
}
"""Sort keys, for the kinds that Python orders differently from PostgreSQL."""
