"""PostgreSQL's logical replication messages, protocol version 1, with values as text."""

import struct
from itertools import chain, compress
from typing import Any

import msgpack

from headrace.policy.continuity import Commit
from headrace.rows import NULL, UNCHANGED, Column, Relation, Row
from headrace.spec.tables import TableName

BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRIUDT"
POSTGRES_EPOCH = 946_684_800
_NEW, _TEXT, _NULL = b"Ntn"
_MARKERS = {_NULL: NULL, ord("u"): UNCHANGED}
_AMBIGUOUS_LENGTH = _TEXT << 8
_SHORT_TAGS = [b"t" + length.to_bytes(4) for length in range(256)]
_FULL = ord("f")
_BEGIN = struct.Struct(">xQqI")
_COLUMN_TYPE = struct.Struct(">Ii")
_length_at = struct.Struct(">xI").unpack_from


def decode_begin(message: bytes) -> Commit:
    lsn, time, xid = _BEGIN.unpack(message)
    return Commit(lsn, xid, time)


def commit_end_lsn(message: bytes) -> int:
    return int.from_bytes(message[10:18])


def unix_time(commit: Commit) -> float:
    return commit.time / 1e6 + POSTGRES_EPOCH


def decode_relation(message: bytes) -> Relation:
    schema, name, rest = message[5:].split(b"\0", 2)
    columns, at = [], 3
    for _ in range(int.from_bytes(rest[1:3])):
        end = rest.index(b"\0", at + 1)
        type_oid, modifier = _COLUMN_TYPE.unpack_from(rest, end + 1)
        columns.append(Column(rest[at + 1 : end].decode(), type_oid, modifier, bool(rest[at] & 1)))
        at = end + 1 + _COLUMN_TYPE.size
    table = TableName(schema.decode(), name.decode())
    return Relation(int.from_bytes(message[1:5]), table, rest[0] == _FULL, tuple(columns))


def encode_relation(relation: Relation) -> bytes:
    head = b"R%b%b\0%b\0%b%b" % (
        relation.oid.to_bytes(4),
        relation.table.schema.encode(),
        relation.table.name.encode(),
        b"f" if relation.full_identity else b"d",
        len(relation.columns).to_bytes(2),
    )
    return head + b"".join(
        b"%c%b\0%b" % (column.identity, column.name.encode(), _COLUMN_TYPE.pack(column.type_oid, column.type_modifier))
        for column in relation.columns
    )


def decode_change(message: bytes) -> tuple[Row | None, Row | None]:
    """The old and the new row of an insert, update or delete. An update has an old row only if the source sent one."""
    old = None
    row: Row = []
    width, at, end = message[6] << 8 | message[7], 8, len(message)
    short = end < 256
    while True:
        for _ in range(width):
            kind = message[at]
            if kind == _TEXT:
                start = at + 5
                at = start + (message[at + 4] if short else _length_at(message, at)[0])
                row.append(message[start:at])
            else:
                at += 1
                row.append(NULL if kind == _NULL else UNCHANGED)
        if at >= end:
            return (row, None) if message[0] == DELETE else (old, row)
        old, row = row, []
        at += 3


def decode_changes(messages: list[bytes]) -> list[tuple[Row | None, Row | None]]:
    """The same for many changes of one relation, several times as fast.

    A row is MessagePack but for its tags: a count is an array16, `t` and a length is a bin32, and `n` and `u` are small
    numbers. Text holds no zero byte, so `t` before one is a tag, in any message too short for a length to look like it.
    """
    is_simple = [len(it) < _AMBIGUOUS_LENGTH and (it[5] == _NEW or it[0] == DELETE) for it in messages]
    simple = [it[6:] for it in compress(messages, is_simple)]
    packed = b"\xdc".join([b"", *simple]).replace(b"t\0", b"\xc6\0")
    rows = msgpack.unpackb(b"\xdd" + len(simple).to_bytes(4) + packed)
    if int in set(map(type, chain.from_iterable(rows))):
        rows = [[_MARKERS[it] if it.__class__ is int else it for it in row] for row in rows]
    if len(rows) == len(messages):
        return [(row, None) if it[0] == DELETE else (None, row) for it, row in zip(messages, rows, strict=True)]
    row = iter(rows).__next__
    return [
        decode_change(it) if not unpacked else (row(), None) if it[0] == DELETE else (None, row())
        for it, unpacked in zip(messages, is_simple, strict=True)
    ]


def sorted_by_first_value(changes: list[bytes]) -> list[Any]:
    """By the length and then the text of each change's first value, which puts whole numbers in order.

    They are returned as they came if an update has an old row, and so may change that value.
    """
    if any(change[5] != _NEW and change[0] == UPDATE for change in changes):
        return changes
    if {change[8] for change in changes} != {_TEXT}:
        return changes
    return sorted(changes, key=lambda change: change[9 : 13 + change[12]])


def fill_unchanged(relation: Relation, old: Row, new: Row) -> Row:
    """The new row, with each large value that it leaves out taken from the old row, where that has it."""
    return [
        before if value == UNCHANGED and column.identity else value
        for column, before, value in zip(relation.columns, old, new, strict=True)
    ]


def encode_change(kind: int, relation_id: bytes, old: Row | None, new: Row | None) -> bytes:
    parts = [bytes([kind]), relation_id]
    for tag, row in ((b"K", old), (b"N", new)):
        if row is not None:
            parts += [tag, len(row).to_bytes(2)]
            for value in row:
                if value in (NULL, UNCHANGED):
                    parts.append(b"n" if value == NULL else b"u")
                else:
                    parts += (_SHORT_TAGS[len(value)] if len(value) < 256 else b"t" + len(value).to_bytes(4), value)
    return b"".join(parts)


def truncated_relations(message: bytes) -> list[bytes]:
    return [message[at : at + 4] for at in range(6, len(message), 4)]


def encode_truncate(relation_ids: list[bytes]) -> bytes:
    return b"T" + len(relation_ids).to_bytes(4) + b"\0" + b"".join(relation_ids)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
