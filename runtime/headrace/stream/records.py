"""The record of a vector that failed, and its form in the error and conflict topics."""

from typing import Any, NamedTuple

from pydantic_core import to_json

from headrace.spec.handler import Action, ErrorType, Subtype
from headrace.spec.tables import TableName
from headrace.stream.rows import Relation, Row, to_named
from headrace.stream.sender import Sender

_VALUE_CHARACTERS = 128
_HEADER_ROOM = 4_096
MOST_RECORD_BYTES = 900_000


class ErrorRecord(NamedTuple):
    source_id: int
    gradely_id: int
    seq: int
    xid: int
    table: TableName
    """The table that the vector was bound for."""
    opcode: str
    type: ErrorType
    subtype: Subtype | None
    sql_state: str
    message: str
    handler: str | None
    action: Action
    vector: dict[str, Any]


def describe_vector(relation: Relation, old: Row | None, new: Row | None) -> dict[str, Any]:
    """The vector as the conflict table keeps it."""
    key = [column.name for column in relation.columns if column.identity]
    vector: dict[str, Any] = {"table": str(relation.table), "key": key, "fullIdentity": relation.full_identity}
    if old is not None:
        vector["old"] = {name: value for name, value in to_named(relation.columns, old).items() if name in key}
    if new is not None:
        vector["new"] = to_named(relation.columns, new)
    return vector


def publish(sender: Sender, topic: str, record: ErrorRecord, target: str, limit: int) -> None:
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
    headers: dict[str, str | bytes] = {
        "table": str(record.table),
        "target": target,
        "error_type": record.type,
        "error_subtype": record.subtype or "",
        "handler": record.handler or "",
        "action": record.action,
    }
    vector = to_json(record.vector)
    room = min(limit, MOST_RECORD_BYTES) - len(value) - _HEADER_ROOM
    if len(vector) > room:
        key = {name: text and text[:_VALUE_CHARACTERS] for name, text in row.items() if name in record.vector["key"]}
        headers |= {"key": to_json(key), "truncated": "true"}
    else:
        headers["vector"] = vector
    name = f"{record.source_id}:{record.gradely_id}:{record.seq}:{target}"
    sender.send(topic, value, key=name, headers=headers)
