"""The record of a change that failed, and its form in the error and conflict topics."""

from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from headrace.rows import Relation, Row, to_named
from headrace.spec.handler import Action, ErrorType, Subtype
from headrace.spec.tables import TableName

_VALUE_CHARACTERS = 128
_HEADER_ROOM = 4_096
MOST_RECORD_BYTES = 900_000


KafkaRecord = tuple[str, bytes, list[tuple[str, bytes]]]
"""Key, value and headers."""


class ErrorRecord(NamedTuple):
    source_id: int
    gradely_id: int
    seq: int
    xid: int
    table: TableName
    """The table that the change was bound for."""
    opcode: str
    type: ErrorType
    subtype: Subtype | None
    sql_state: str
    message: str
    handler: str | None
    action: Action
    vector: dict[str, Any]


def describe_vector(relation: Relation, old: Row | None, new: Row | None) -> dict[str, Any]:
    """The change as the conflict table keeps it."""
    key = [column.name for column in relation.columns if column.identity]
    vector: dict[str, Any] = {"table": str(relation.table), "key": key, "fullIdentity": relation.full_identity}
    if old is not None:
        carried = {column.name for column in relation.columns if column.identity or column.follows_key}
        vector["old"] = {name: value for name, value in to_named(relation.columns, old).items() if name in carried}
    if new is not None:
        vector["new"] = to_named(relation.columns, new)
    return vector


def to_kafka(record: ErrorRecord, vector: bytes, target: str, limit: int) -> KafkaRecord:
    """`vector` is the record's own, as JSON."""
    row: dict[str, str | None] = record.vector.get("new") or record.vector.get("old") or {}
    value = to_json(
        {
            "gradely_id": record.gradely_id,
            "source_id": record.source_id,
            "opcode": "D" if record.opcode == "T" else record.opcode,
            "exception": {"sql_state": record.sql_state, "vendor_code": 0},
            "vector": {name: text[:_VALUE_CHARACTERS] for name, text in row.items() if text is not None},
        }
    )
    headers = _common_headers(record.table, target, record.type, record.subtype, record.handler, record.action)
    if len(vector) > min(limit, MOST_RECORD_BYTES) - len(value) - _HEADER_ROOM:
        key = {name: text and text[:_VALUE_CHARACTERS] for name, text in row.items() if name in record.vector["key"]}
        headers = [*headers, ("key", to_json(key)), ("truncated", b"true")]
    else:
        headers = [*headers, ("vector", vector)]
    return f"{record.source_id}:{record.gradely_id}:{record.seq}:{target}", value, headers


@lru_cache
def _common_headers(*values: object) -> list[tuple[str, bytes]]:
    names = ("table", "target", "error_type", "error_subtype", "handler", "action")
    return [(name, str(value or "").encode()) for name, value in zip(names, values, strict=True)]
