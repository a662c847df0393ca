"""What capture does when a formula fails: ask the handlers, write the record, and skip or stop."""

from collections.abc import Callable
from typing import NamedTuple

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed
from headrace.module.reporter import Reporter
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Judge, Ruling, advice
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.stream import messages
from headrace.stream.records import ErrorRecord, describe_vector
from headrace.stream.rows import Row


class Place(NamedTuple):
    gradely_id: int
    seq: int
    xid: int
    name: str
    """Names the vector in a way that holds when it is read again."""


class Failures:
    def __init__(
        self, judge: Judge, reporter: Reporter, source_id: int, publish: Callable[[ErrorRecord], None]
    ) -> None:
        self.source_id = source_id
        self._judge = judge
        self._reporter = reporter
        self._publish = publish

    def skip_or_stop(
        self, error: FormulaFailed, bound: BoundMapping, opcode: str, old: Row | None, new: Row | None, place: Place
    ) -> bytes:
        """Returns the marker that takes the vector's place in the stream."""
        table, type = bound.source.table, ErrorType.TRANSFORMATION
        ruling = Ruling(Action.CONTINUE, None)
        if place.name not in self._reporter.state.capture.skips:
            ruling = self._judge.rule(Edge.CAPTURE_QUEUE, type, None, opcode, table)
        if ruling.handler:
            self._reporter.fired[ruling.handler] += 1
        message = f"A capture formula failed on {table}: {str(error).rstrip('.')}."
        shape = bound.output._replace(table=table)
        vector = describe_vector(shape, old and bound.redact(old), new and bound.redact(new))
        self._publish(
            ErrorRecord(
                self.source_id,
                place.gradely_id,
                place.seq,
                place.xid,
                bound.output.table,
                opcode,
                type,
                None,
                error.sql_state,
                message,
                ruling.handler,
                ruling.action,
                vector,
            )
        )
        if ruling.action != Action.CONTINUE:
            raise HeadraceError(
                Edge.CAPTURE_QUEUE,
                "FormulaFailed",
                f"{message} {advice(ruling)}",
                type,
                sql_state=error.sql_state,
                table=str(table),
                handler=ruling.handler,
                vector=place.name,
            ) from error
        marker = messages.SkippedVector(
            table=table,
            opcode=opcode,
            handler=ruling.handler,
            message=message,
            sql_state=error.sql_state,
            vector=vector,
        )
        return messages.encode(messages.SKIPPED, marker)
