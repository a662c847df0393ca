"""Puts a chunk's failures before the handlers, in the order in which one transaction at a time would meet them."""

from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import groupby
from typing import NamedTuple, cast

from headrace.applier.careful import EVERY_TRY, Failed, Outcome
from headrace.applier.chunks import Chunk, Truncation
from headrace.applier.failures import Failure, bad_formula
from headrace.applier.plans import Route, take_all_apart
from headrace.policy.continuity import Commit
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Judge, Ruling, advice
from headrace.rows import Relation
from headrace.spec.handler import Action, Edge, ErrorType
from headrace.spec.tables import TableName
from headrace.stream.messages import SkippedVector
from headrace.stream.records import ErrorRecord, describe_vector

_REASONS = {
    ErrorType.CONSTRAINT: "ConstraintViolation",
    ErrorType.DML: "ChangeDoesNotFit",
    ErrorType.TRANSFORMATION: "FormulaFailed",
}
_OPERATIONS = {"I": "An INSERT into", "U": "An UPDATE of", "D": "A DELETE from", "T": "A TRUNCATE of"}


class Case(NamedTuple):
    """A failed change, and what was ruled."""

    commit: Commit
    seq: int
    source: TableName
    destination: TableName
    opcode: str
    vector: dict[str, object]
    failure: Failure
    ruling: Ruling
    relation: Relation | None = None
    """None for one that capture skipped."""

    @property
    def from_capture(self) -> bool:
        return self.relation is None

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
            f"{self.summary} {advice(self.ruling, may_skip=not failure.is_of_table)}",
            failure.type,
            failure.subtype,
            failure.sql_state,
            str(self.destination),
            failure.constraint,
            self.ruling.handler,
            self.name,
        )


class Stop(Exception):
    """A handler, or the lack of one, stops the applier at this change."""

    def __init__(self, case: Case, transaction: int) -> None:
        self.case = case
        self.transaction = transaction
        """Its place in the chunk."""


class Court:
    def __init__(self, judge: Judge | None, manual_skips: Container[str]) -> None:
        """With no judge every change is skipped, which lets a repair learn of all that would fail."""
        self.judge = judge
        self._manual_skips = manual_skips

    def hear(self, chunk: Chunk, outcome: Outcome) -> Iterator[tuple[Failed, Ruling]]:
        """Yields the changes that are skipped in the end, or raises Stop."""
        by_transaction = defaultdict(list)
        for failed in outcome.failures:
            by_transaction[chunk.transaction_of(failed.at)].append(failed)
        for transaction, failures in sorted(by_transaction.items()):
            tries = final_try(failures)
            counts = self.judge.skips.copy() if self.judge and tries else None
            for attempt in range(tries + 1):
                if self.judge and counts is not None:
                    self.judge.skips = counts.copy()
                heard = [(it, self._skip_or_stop(chunk, it, transaction)) for it in _met_in(failures, attempt)]
            yield from heard

    def rule(self, commit: Commit, seq: int, failure: Failure, opcode: str, table: TableName) -> Ruling:
        if self.judge is None or (self._manual_skips and f"{commit.lsn}:{seq}" in self._manual_skips):
            return Ruling(Action.CONTINUE, None)
        return self.judge.rule(Edge.APPLIER_TARGET, failure.type, failure.subtype, opcode, table)

    def _skip_or_stop(self, chunk: Chunk, failed: Failed, transaction: int) -> Ruling:
        at = failed.at
        ruling = self.rule(*chunk.place(at), failed.failure, chr(chunk.payloads[at][0]), _route(chunk, at).source.table)
        if ruling.action != Action.CONTINUE:
            raise Stop(describe(chunk, at, failed.failure, ruling), transaction)
        return ruling


def final_try(failures: list[Failed]) -> int:
    return max((it.attempt + 1 for it in failures if it.blamed), default=0)


def _met_in(failures: list[Failed], attempt: int) -> list[Failed]:
    """A try meets the changes left out or failing as it goes, and at its end those newly to blame."""
    during = [it for it in failures if (it.attempt < attempt if it.blamed else it.attempt in (attempt, EVERY_TRY))]
    at_end = [it for it in failures if it.blamed and it.attempt == attempt]
    return _one_each(during) + _one_each(at_end)


def _one_each(failures: list[Failed]) -> list[Failed]:
    """In order. A change to blame for two constraints is held to the foreign key."""
    ordered = sorted(failures, key=lambda it: (it.at, it.failure.sql_state))
    return [next(same) for _, same in groupby(ordered, key=lambda it: it.at)]


def _route(chunk: Chunk, at: int) -> Route:
    step = chunk.steps[at]
    return step.routes[0] if isinstance(step, Truncation) else cast(Route, step)


def describe(chunk: Chunk, at: int, failure: Failure, ruling: Ruling) -> Case:
    step, route, payload = chunk.steps[at], _route(chunk, at), chunk.payloads[at]
    if isinstance(step, Truncation):
        vector = describe_vector(route.source, None, None) | {"truncated": [str(it.source.table) for it in step.routes]}
    else:
        vector = route.describe(*take_all_apart([payload])[0])
    source, opcode = route.source, chr(payload[0])
    return Case(*chunk.place(at), source.table, route.destination, opcode, vector, failure, ruling, source)


def from_capture(chunk: Chunk, at: int, marker: SkippedVector, destination: TableName) -> Case:
    failure = bad_formula(marker.sql_state, marker.message)
    ruling = Ruling(Action.CONTINUE, marker.handler)
    return Case(*chunk.place(at), marker.table, destination, marker.opcode, marker.vector, failure, ruling)
