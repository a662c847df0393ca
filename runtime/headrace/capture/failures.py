"""What capture does when a formula fails: ask the handlers, write the record, and skip or stop."""

from collections.abc import Callable
from typing import NamedTuple

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed
from headrace.module.reporter import Reporter
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Judge, Ruling, advice
from headrace.rows import Row
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.spec.tables import TableName
from headrace.stream import messages
from headrace.stream.records import ErrorRecord, describe_vector


class Place(NamedTuple):
    gradely_id: int
    seq: int
    xid: int
    name: str
    """Names the change in a way that holds when it is read again."""


class Failures:
    def __init__(
        self, judge: Judge, reporter: Reporter, source_id: int, publish: Callable[[ErrorRecord], None]
    ) -> None:
        self.source_id = source_id
        self._judge = judge
        self._reporter = reporter
        self._publish = publish

    def skip_or_stop(
        self,
        error: FormulaFailed,
        bound: BoundMapping,
        opcode: str,
        old: Row | None,
        new: Row | None,
        place: Place | None,
    ) -> bytes:
        """Returns the marker that takes the change's place in the stream.

        A row that a command reads has no place: the command reports it, and no handler hears of it.
        """
        table = bound.source.table
        shape = bound.output._replace(table=table)
        marker = messages.SkippedVector(
            table=table,
            opcode=opcode,
            handler=None,
            message=f"A capture formula failed on {table}: {str(error).rstrip('.')}.",
            sql_state=error.sql_state,
            vector=describe_vector(shape, old and bound.redact(old), new and bound.redact(new)),
        )
        if place:
            marker.handler = self._rule(marker, bound.output.table, place)
        return messages.encode(messages.SKIPPED, marker)

    def _rule(self, failed: messages.SkippedVector, destination: TableName, place: Place) -> str | None:
        """Records the change, and returns the handler that skips it."""
        type, ruling = ErrorType.TRANSFORMATION, Ruling(Action.CONTINUE, None)
        if place.name not in self._reporter.state.capture.skips:
            ruling = self._judge.rule(Edge.CAPTURE_QUEUE, type, None, failed.opcode, failed.table)
        if ruling.handler:
            self._reporter.fired[ruling.handler] += 1
        where = (self.source_id, place.gradely_id, place.seq, place.xid, destination)
        what = (failed.opcode, type, None, failed.sql_state, failed.message)
        self._publish(ErrorRecord(*where, *what, ruling.handler, ruling.action, failed.vector))
        if ruling.action != Action.CONTINUE:
            raise HeadraceError(
                Edge.CAPTURE_QUEUE,
                "FormulaFailed",
                f"{failed.message} {advice(ruling)}",
                type,
                sql_state=failed.sql_state,
                table=str(failed.table),
                handler=ruling.handler,
                vector=place.name,
            )
        return ruling.handler
