"""What capture does when a formula fails: ask the handlers, write the record, and skip or stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed
from headrace.module.reporter import Reporter
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import FailedChange, bad_formula, row_name
from headrace.policy.errors.handlers import Decision, HandlerPolicy
from headrace.rows import Row, to_copy_text
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.stream.messages import SkippedVector
from headrace.stream.records import describe_vector

_MOST_REMEMBERED = 100_000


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

    def __post_init__(self) -> None:
        self._copied = 0
        self._decided: set[str] = set()

    def of_rows(
        self, failed: list[tuple[FormulaFailed, Row]], bound: BoundMapping, commit: Commit | None
    ) -> list[SkippedVector]:
        """For a range. A row may be read again, or for another target, and the handlers hear of it only once."""
        markers, names = [], [row_name(self.source_id, to_copy_text([row])) for _, row in failed]
        for (error, row), name in zip(failed, names, strict=True):
            self._copied += 1
            place = Place(commit, self._copied, name) if commit and name not in self._decided else None
            markers.append(self.skip_or_stop(error, bound, "I", None, row, place))
        if commit and len(self._decided) < _MOST_REMEMBERED:
            self._decided.update(names)
        return markers

    def skip_or_stop(
        self, error: FormulaFailed, bound: BoundMapping, opcode: str, old: Row | None, new: Row | None, at: Place | None
    ) -> SkippedVector:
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
        return SkippedVector(**marker, handler=decision.handler, message=f"{failure.summary}.")
