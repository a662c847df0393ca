"""What capture does when a formula fails: ask the handlers, write the record, and skip or stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed
from headrace.module.reporter import Reporter
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import FailedChange, bad_formula
from headrace.policy.errors.handlers import Decision, HandlerPolicy
from headrace.rows import Row
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.stream.messages import SKIPPED, SkippedVector, encode
from headrace.stream.records import describe_vector


class Place(NamedTuple):
    commit: Commit
    seq: int
    name: str
    """Names the change in a way that holds when it is read again."""


@dataclass
class Failures:
    _policy: HandlerPolicy
    _reporter: Reporter
    source_id: int
    _record: Callable[[FailedChange], None]

    def skip_or_stop(
        self, error: FormulaFailed, bound: BoundMapping, opcode: str, old: Row | None, new: Row | None, at: Place | None
    ) -> bytes:
        """Returns the marker that takes the change's place in the stream.

        A row that a command reads has no place: the command reports it, and no handler hears of it.
        """
        table, decision = bound.source.table, Decision(Action.CONTINUE, None)
        vector = describe_vector(
            bound.output._replace(table=table), old and bound.redact(old), new and bound.redact(new)
        )
        failure = bad_formula(error.sql_state, f"A capture formula failed on {table}: {error}")
        if at and at.name not in self._reporter.state.capture.skips:
            decision = self._policy.decide(Edge.CAPTURE_QUEUE, ErrorType.TRANSFORMATION, None, opcode, table)
        if decision.handler:
            self._reporter.fired[decision.handler] += 1
        if at:
            self._record(
                failed := FailedChange(at.commit, at.seq, table, bound.output.table, opcode, vector, failure, decision)
            )
            if decision.action != Action.CONTINUE:
                raise failed.error(at.name)
        marker = {"table": table, "opcode": opcode, "vector": vector, "sql_state": error.sql_state}
        return encode(SKIPPED, SkippedVector(**marker, handler=decision.handler, message=f"{failure.summary}."))
