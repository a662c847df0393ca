"""Rows as PostgreSQL's own text, in UTF-8, never parsed.

The markers and separators are bytes that UTF-8 text cannot hold. A row is therefore a plain list of bytes, and a
whole batch can be joined first and escaped in one pass.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from headrace.spec.tables import TableName

NULL = b"\xff"
UNCHANGED = b"\xfe"
"""A large value that the source did not send, because the update left it alone."""
_FIELD = b"\x00"
_LINE = b"\xfd"

FORMULA_TYPE, FOLLOWS_KEY = 0, -2
"""The type of a formula's result, and the modifier that marks one as following from the key."""

Row = list[bytes]

_TO_COPY = bytes.maketrans(_FIELD + _LINE, b"\t\n")
_FROM_COPY = bytes.maketrans(b"\t\n", _FIELD + _LINE)
_UNESCAPED = {b"N": NULL, b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v", b"\\": b"\\"}
_ESCAPE = re.compile(rb"\\(.)")


class Column(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int
    identity: bool
    """Whether an update or delete carries the column's old value."""

    @property
    def follows_key(self) -> bool:
        """Whether it is a constant or is computed from the identity alone, so that its old value is carried too."""
        return (self.type_oid, self.type_modifier) == (FORMULA_TYPE, FOLLOWS_KEY)


class Relation(NamedTuple):
    """A table's shape at one point of the stream."""

    oid: int
    table: TableName
    full_identity: bool
    columns: tuple[Column, ...]


def to_copy_text(rows: Iterable[Sequence[bytes]]) -> bytes:
    text = _LINE.join([*map(_FIELD.join, rows), b""])
    for raw, escaped in ((b"\\", b"\\\\"), (b"\t", b"\\t"), (b"\n", b"\\n"), (b"\r", b"\\r"), (NULL, b"\\N")):
        if raw in text:
            text = text.replace(raw, escaped)
    return text.translate(_TO_COPY)


def from_copy_text(text: bytes, width: int) -> list[Row]:
    lines = _ESCAPE.sub(lambda match: _UNESCAPED[match[1]], text.translate(_FROM_COPY)).split(_LINE)[:-1]
    return [line.split(_FIELD) if width else [] for line in lines]


def lines_of(text: bytes) -> list[bytes]:
    """Of COPY text. Unlike `splitlines`, it breaks at nothing but the end of a row."""
    return text.split(b"\n")[:-1]


def to_array_text(values: Sequence[bytes]) -> bytes:
    """The literal of a one-dimensional array."""
    if not values:
        return b"{}"
    text = _FIELD.join(values).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(_FIELD, b'","')
    return (b'{"' + text + b'"}').replace(b'"' + NULL + b'"', b"NULL")


def to_named(columns: Iterable[Column], row: Row) -> dict[str, str | None]:
    """The row for people and JSON. A value that the source did not send is left out."""
    return {
        column.name: None if value == NULL else value.decode()
        for column, value in zip(columns, row, strict=True)
        if value != UNCHANGED
    }
