"""The change topic as one JSON object for each change."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Any

from pydantic import Field

from headrace.policy.continuity import Commit
from headrace.rows import Relation, from_copy_text
from headrace.spec.base import Model
from headrace.spec.module import CaptureConfig
from headrace.spec.tables import TableName, TablePattern
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.kafka import Kafka
from headrace.stream.messages import COPY_START, RANGE, RANGE_ROWS, ROWS, SKIPPED, CopyStart, SkippedVector
from headrace.stream.ranges import Range
from headrace.stream.reader import FrameReader
from headrace.stream.records import describe_vector

_OPERATIONS = {pgoutput.INSERT: "INSERT", pgoutput.UPDATE: "UPDATE", pgoutput.DELETE: "DELETE"}


class TailRequest(Model):
    from_beginning: bool = False
    follow: bool = True
    tables: list[str] = Field(default_factory=list)
    limit: int | None = None


def tail(kafka: Kafka, config: CaptureConfig, request: TailRequest) -> Iterator[dict[str, Any] | None]:
    patterns, shown = [TablePattern.parse(name) for name in request.tables], count(1)
    unit: dict[str, Any] = {}
    with kafka.consumer() as consumer:
        reader = FrameReader(kafka, consumer, config.names.topic)
        low, high = reader.watermarks()
        reader.seek(low if request.from_beginning else high)
        while request.follow or reader.offset < high:
            yield None
            frame = reader.read(0.5)
            for table, line in _lines(frame, unit) if frame else ():
                if not patterns or any(pattern.matches(table) for pattern in patterns):
                    yield {**unit, "table": str(table), **line}
                    if next(shown) == request.limit:
                        return


def _lines(frame: Frame, unit: dict[str, Any]) -> Iterator[tuple[TableName, dict[str, Any]]]:
    relations: dict[bytes, Relation] = {}
    unit["offset"] = frame.header.offset
    for message in frame.messages:
        kind, key = message[0], message[1:5]
        if kind == pgoutput.RELATION:
            relations[key] = pgoutput.decode_relation(message)
        elif kind == pgoutput.BEGIN:
            commit = pgoutput.decode_begin(message)
            committed = datetime.fromtimestamp(pgoutput.unix_time(commit), UTC).isoformat()
            unit.update(gradelyId=commit.lsn, transactionId=commit.xid, committedAt=committed)
        elif kind == COPY_START:
            unit.update(_copied_at(CopyStart.model_validate_json(message[1:]).lsn))
        elif kind in _OPERATIONS:
            vector = describe_vector(relations[key], *pgoutput.decode_change(message))
            yield relations[key].table, _line(_OPERATIONS[kind], vector)
        elif kind == ROWS:
            for row in from_copy_text(message[5:], len(relations[key].columns)):
                yield relations[key].table, _line("COPY", describe_vector(relations[key], None, row))
        elif kind == RANGE:
            found = Range.model_validate_json(message[1:])
            unit.update(_copied_at(frame.header.checkpoint.lsn))
            yield from ((it.table, _line("SKIPPED", it.vector)) for it in found.skipped if found.is_copy)
        elif kind == RANGE_ROWS and found.relation and found.is_copy and found.digest is None:
            for row in from_copy_text(message[1:], len(found.relation.columns))[found.removed :]:
                yield found.relation.table, _line("COPY", describe_vector(found.relation, None, row))
        elif kind == pgoutput.TRUNCATE:
            yield from ((relations[it].table, _line("TRUNCATE", {})) for it in pgoutput.truncated_relations(message))
        elif kind == SKIPPED:
            skipped = SkippedVector.model_validate_json(message[1:])
            yield skipped.table, _line("SKIPPED", skipped.vector)


def _copied_at(lsn: int) -> dict[str, Any]:
    return {"gradelyId": Commit.of_copy(lsn).lsn, "transactionId": 0, "committedAt": None}


def _line(operation: str, vector: dict[str, Any]) -> dict[str, Any]:
    return {"operation": operation, "old": vector.get("old"), "new": vector.get("new")}
