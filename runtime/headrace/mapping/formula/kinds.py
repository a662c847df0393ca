"""The types that a formula tells apart. Every other PostgreSQL type is text."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    NULL = "null"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    NUMERIC = "numeric"
    FLOAT = "float"
    TEXT = "text"
    BYTEA = "bytea"
    UUID = "uuid"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    INTERVAL = "interval"


Operation = str | Callable[..., object]
"""A function of values that are not NULL, or Python source with a {} for each, which saves the call."""


class Overload(NamedTuple):
    parameters: tuple[Kind, ...]
    result: Kind
    operation: Operation


BLANK_PADDED_OID = 1042
KIND_OF_OID = {
    16: Kind.BOOLEAN,
    17: Kind.BYTEA,
    20: Kind.INTEGER,
    21: Kind.INTEGER,
    23: Kind.INTEGER,
    26: Kind.INTEGER,
    700: Kind.FLOAT,
    701: Kind.FLOAT,
    1082: Kind.DATE,
    1083: Kind.TIME,
    1114: Kind.TIMESTAMP,
    1184: Kind.TIMESTAMPTZ,
    1186: Kind.INTERVAL,
    1700: Kind.NUMERIC,
    2950: Kind.UUID,
}

WIDENINGS = {
    (Kind.INTEGER, Kind.NUMERIC),
    (Kind.INTEGER, Kind.FLOAT),
    (Kind.NUMERIC, Kind.FLOAT),
    (Kind.DATE, Kind.TIMESTAMP),
    (Kind.DATE, Kind.TIMESTAMPTZ),
    (Kind.TIMESTAMP, Kind.TIMESTAMPTZ),
    (Kind.UUID, Kind.TEXT),
}
"""The casts that need not be written."""

WRITTEN_AS_TEXT = {Kind.UUID, Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL}
"""What a quoted literal may stand for. Numbers are left out, or '1' + row.id would add instead of failing."""


def signature(parameters: str, result: str, operation: Operation) -> Overload:
    return Overload(tuple(map(Kind, parameters.split())), Kind(result), operation)
