"""The record of a change that failed, and its form in the error and conflict topics."""

from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from headrace.policy.errors.failed_change import FailedChange
from headrace.rows import Relation, Row, to_named

_VALUE_CHARACTERS = 128
_HEADER_ROOM = 4_096
MOST_RECORD_BYTES = 900_000


KafkaRecord = tuple[str, bytes, list[tuple[str, bytes]]]
"""Key, value and headers."""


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


def to_kafka(failed: FailedChange, vector: bytes, source_id: int, target: str, limit: int) -> KafkaRecord:
    """`vector` is the change's own, as JSON."""
    row: dict[str, str | None] = failed.vector.get("new") or failed.vector.get("old") or {}
    failure, handler = failed.failure, failed.decision.handler
    value = to_json(
        {
            "gradely_id": failed.commit.lsn,
            "source_id": source_id,
            "opcode": "D" if failed.opcode == "T" else failed.opcode,
            "exception": {"sql_state": failure.sql_state, "vendor_code": 0},
            "vector": {name: text[:_VALUE_CHARACTERS] for name, text in row.items() if text is not None},
        }
    )
    headers = _common_headers(failed.destination, target, failure.type, failure.subtype, handler, failed.action)
    if len(vector) > min(limit, MOST_RECORD_BYTES) - len(value) - _HEADER_ROOM:
        key = {name: text and text[:_VALUE_CHARACTERS] for name, text in row.items() if name in failed.vector["key"]}
        headers = [*headers, ("key", to_json(key)), ("truncated", b"true")]
    else:
        headers = [*headers, ("vector", vector)]
    return f"{source_id}:{failed.name}:{target}", value, headers


@lru_cache
def _common_headers(*values: object) -> list[tuple[str, bytes]]:
    names = ("table", "target", "error_type", "error_subtype", "handler", "action")
    return [(name, str(value or "").encode()) for name, value in zip(names, values, strict=True)]
