"""Puts a chunk's failures before the handlers, in the order in which one transaction at a time would meet them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import groupby
from typing import NamedTuple

from headrace.applier.careful import EVERY_TRY, Failed, Outcome
from headrace.applier.chunks import Chunk, Truncation
from headrace.applier.failures import Failure, bad_formula
from headrace.applier.plans import Route, take_all_apart
from headrace.policy.continuity import Commit
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Judge, Ruling, advice
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.messages import SkippedVector
from headrace.stream.records import ErrorRecord, describe_vector

_REASONS = {
    ErrorType.CONSTRAINT: "ConstraintViolation",
    ErrorType.DML: "ChangeDoesNotFit",
    ErrorType.TRANSFORMATION: "FormulaFailed",
}
_OPERATIONS = {"I": "An INSERT into", "U": "An UPDATE of", "D": "A DELETE from", "T": "A TRUNCATE of"}


class Case(NamedTuple):
    """A failed vector, and what was ruled."""

    commit: Commit
    seq: int
    source: TableName
    destination: TableName
    opcode: str
    vector: dict[str, object]
    failure: Failure
    ruling: Ruling = Ruling(Action.CONTINUE, None)
    from_capture: bool = False

    @property
    def name(self) -> str:
        return f"{self.commit.lsn}:{self.seq}"

    @property
    def summary(self) -> str:
        if self.from_capture:
            return self.failure.summary + "."
        return f"{_OPERATIONS[self.opcode]} {self.destination} failed: {self.failure.summary}."

    def record(self, source_id: int) -> ErrorRecord:
        failure = self.failure
        action = Action.CONTINUE if self.ruling.action == Action.CONTINUE else Action.ABORT
        return ErrorRecord(
            source_id,
            self.commit.lsn,
            self.seq,
            self.commit.xid,
            self.destination,
            self.opcode,
            failure.type,
            failure.subtype,
            failure.sql_state,
            f"{self.summary} {failure.detail}".strip(),
            self.ruling.handler,
            action,
            self.vector,
        )

    def error(self) -> HeadraceError:
        failure = self.failure
        return HeadraceError(
            Edge.APPLIER_TARGET,
            _REASONS[failure.type],
            f"{self.summary} {advice(self.ruling)}",
            failure.type,
            failure.subtype,
            failure.sql_state,
            str(self.destination),
            failure.constraint,
            self.ruling.handler,
            self.name,
        )


class Stop(Exception):
    """A handler, or the lack of one, stops the applier at this vector."""

    def __init__(self, case: Case, transaction: int) -> None:
        self.case = case
        self.transaction = transaction
        """Its place in the chunk."""


class Court:
    def __init__(self, judge: Judge | None, manual_skips: Container[str]) -> None:
        """With no judge every vector is skipped, which lets a repair learn of all that would fail."""
        self.judge = judge
        self._manual_skips = manual_skips

    def hear(self, chunk: Chunk, outcome: Outcome) -> Iterator[Case]:
        """Yields the vectors that are skipped in the end, or raises Stop."""
        by_transaction = defaultdict(list)
        for failed in outcome.failures:
            by_transaction[transaction_of(chunk, failed.at)].append(failed)
        for transaction, failures in sorted(by_transaction.items()):
            tries = final_try(failures)
            counts = self.judge.skips.copy() if self.judge and tries else None
            for attempt in range(tries + 1):
                if self.judge and counts is not None:
                    self.judge.skips = counts.copy()
                cases = [
                    self.rule(describe(chunk, it.at, it.failure), transaction) for it in _met_in(failures, attempt)
                ]
            yield from cases

    def rule(self, case: Case, transaction: int = 0) -> Case:
        if self.judge is None or case.name in self._manual_skips:
            return case
        failure = case.failure
        ruling = self.judge.rule(Edge.APPLIER_TARGET, failure.type, failure.subtype, case.opcode, case.source)
        case = case._replace(ruling=ruling)
        if ruling.action != Action.CONTINUE:
            raise Stop(case, transaction)
        return case


def transaction_of(chunk: Chunk, at: int) -> int:
    return max(0, bisect_right(chunk.starts, at) - 1)


def final_try(failures: list[Failed]) -> int:
    return max((it.attempt + 1 for it in failures if it.blamed), default=0)


def _met_in(failures: list[Failed], attempt: int) -> list[Failed]:
    """A try meets the vectors left out or failing as it goes, and at its end those newly to blame."""
    during = [it for it in failures if (it.attempt < attempt if it.blamed else it.attempt in (attempt, EVERY_TRY))]
    at_end = [it for it in failures if it.blamed and it.attempt == attempt]
    return _one_each(during) + _one_each(at_end)


def _one_each(failures: list[Failed]) -> list[Failed]:
    """In order. A vector to blame for two constraints is held to the foreign key."""
    ordered = sorted(failures, key=lambda it: (it.at, it.failure.sql_state))
    return [next(same) for _, same in groupby(ordered, key=lambda it: it.at)]


def _place(chunk: Chunk, at: int) -> tuple[Commit, int]:
    if chunk.unit:
        return chunk.unit, chunk.vectors_before + at + 1
    transaction = transaction_of(chunk, at)
    return pgoutput.decode_begin(chunk.begins[transaction]), at - chunk.starts[transaction] + 1


def describe(chunk: Chunk, at: int, failure: Failure) -> Case:
    step, payload = chunk.steps[at], chunk.payloads[at]
    if isinstance(step, Truncation):
        route = step.routes[0]
        vector = describe_vector(route.source, None, None) | {"truncated": [str(it.source.table) for it in step.routes]}
    else:
        assert isinstance(step, Route)
        route = step
        vector = step.describe(*take_all_apart([payload])[0])
    return Case(*_place(chunk, at), route.source.table, route.destination, chr(payload[0]), vector, failure)


def from_capture(chunk: Chunk, at: int, marker: SkippedVector, destination: TableName) -> Case:
    failure = bad_formula(marker.sql_state, marker.message)
    ruling = Ruling(Action.CONTINUE, marker.handler)
    return Case(*_place(chunk, at), marker.table, destination, marker.opcode, marker.vector, failure, ruling, True)
