"""Checks the constraints at the end of a unit that is too large for one batch, and finds the changes to leave out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from headrace.applier.constraints.constraint import ALL_ROWS, Constraint, Key
from headrace.applier.errors.decisions import HandlerDecisions, StopAtChange, describe
from headrace.applier.planning.batches import Batch, Truncation
from headrace.applier.planning.failures import broke
from headrace.applier.planning.plans import Plan
from headrace.applier.writing.rowwise.function import PATIENT_TRIES
from headrace.applier.writing.rowwise.writer import Outcome
from headrace.module.postgres.database import Database
from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import Failure
from headrace.policy.errors.handlers import Decision
from headrace.spec.handler import Action
from headrace.spec.tables import TableName
from headrace.spool import Spool

_FEW_KEYS = 10_000
_MOST_LEFT = 200_000


class RetryUnit(Exception):
    """The unit is to be applied anew, with what its EarlierTries now hold."""


class Touch(NamedTuple):
    key: Key
    seq: int = 0
    """0 if the change is not known, as on the bulk path."""
    opcode: str = ""
    table: TableName = TableName("", "")


@dataclass
class EarlierTries:
    """What earlier tries have shown about one unit."""

    needs_row_by_row: bool = False
    count: int = 0
    stop_at: tuple[int, Decision] | None = None
    """The change at which the next try is to stop; this one no longer had its values for the record."""
    _failures: list[Failure] = field(default_factory=list)
    _blamed: bytearray = field(default_factory=bytearray)
    """A byte for each change, so that millions can be left out."""

    def blame(self, seq: int, failure: Failure) -> None:
        if failure not in self._failures:
            self._failures.append(failure)
        self._blamed.extend(bytes(max(0, seq - len(self._blamed))))
        self._blamed[seq - 1] = min(self._failures.index(failure) + 1, 255)

    def stop_if_due(self, batch: Batch) -> None:
        if self.stop_at and 0 <= (at := self.stop_at[0] - batch.vectors_before - 1) < len(batch.steps):
            raise StopAtChange(describe(batch, at, self.left_out(batch)[at], self.stop_at[1]), 0)

    def left_out(self, batch: Batch) -> dict[int, Failure]:
        marks = self._blamed[batch.vectors_before : batch.vectors_before + len(batch.steps)]
        return {at: self._failures[mark - 1] for at, mark in enumerate(marks) if mark}


class OpenViolations:
    """Keys that offended when their batch ended, and that a later batch may yet cure."""

    def __init__(self, database: Database, earlier: EarlierTries, decisions: HandlerDecisions) -> None:
        self._database = database
        self._earlier = earlier
        self._decisions = decisions
        self._constraints: list[Constraint] = []
        self._spool: Spool[tuple[int, list[Touch]]] = Spool()
        self._count = 0
        self._left: set[int] | None = set()
        """Hashes of the foreign keys that a row gave up. None if that may be any."""

    def add(self, constraint: Constraint, touches: list[Touch]) -> None:
        if touches and constraint not in self._constraints:
            self._constraints.append(constraint)
        if touches:
            self._spool.add((self._constraints.index(constraint), touches))
        self._count += len(touches)

    def note(self, batch: Batch, outcome: Outcome) -> None:
        """Keeps what the row-by-row path touched and left offending."""
        if self._left is None or len(self._left) > _MOST_LEFT or any(isinstance(it, Truncation) for it in batch.steps):
            self._left = None
        else:
            self._left.update(hash((constraint.oid, key)) for constraint, key in outcome.left)
        for constraint, touched in outcome.touches.items():
            offending = constraint.offending(self._database, list({key for key, _ in touched}))
            touches = [
                Touch(key, batch.vectors_before + at + 1, chr(batch.payloads[at][0]), step.source.table)
                for key, at in touched
                if key in offending and isinstance(step := batch.steps[at], Plan)
            ]
            self.add(constraint, touches)

    def settle(self, unit: Commit) -> Constraint | None:
        """Raises RetryUnit until no change offends. Returns a constraint that is broken with no change to blame."""
        earlier, unexplained, blamed = self._earlier, None, 0
        for touch, constraint in self._to_blame():
            if not earlier.needs_row_by_row:
                earlier.needs_row_by_row = True
                raise RetryUnit
            if not touch.seq:
                unexplained = constraint
            elif touch.seq != blamed:
                blamed, failure = touch.seq, broke(constraint)
                earlier.blame(blamed, failure)
                decision = self._decisions.decide(unit, blamed, failure, touch.opcode, touch.table)
                if decision.action != Action.CONTINUE:
                    earlier.stop_at = blamed, decision
                    raise RetryUnit
        if blamed:
            earlier.count += 1
            raise RetryUnit
        return unexplained

    def _to_blame(self) -> Iterator[tuple[Touch, Constraint]]:
        """The last change to touch each key that still offends.

        A missing parent's children would each be blamed in turn, a try apiece. Where that would be many tries they are
        all given at once.
        """
        earlier = self._earlier
        all_at_once = earlier.count >= PATIENT_TRIES or self._count > _FEW_KEYS
        lost_parents = {it.oid for it in self._constraints if not it.on_new_rows}
        groups: dict[str, list[tuple[Touch, Constraint, int]]] = defaultdict(list)
        for touch, constraint, group, blamable in self._still_offending(self._database, earlier.needs_row_by_row):
            if not earlier.needs_row_by_row or (
                all_at_once and blamable == ALL_ROWS and constraint.oid not in lost_parents
            ):
                yield touch, constraint
            else:
                groups[group].append((touch, constraint, blamable if all_at_once else 1))
                if len(groups[group]) > 2 * _FEW_KEYS:
                    groups[group] = _latest_first(groups[group])[:_FEW_KEYS]
        blamed = []
        for touches in map(_latest_first, groups.values()):
            most = accumulate((blamable for _, _, blamable in touches), min)
            blamed += [it[:2] for nth, (it, limit) in enumerate(zip(touches, most, strict=True)) if nth < limit]
        yield from sorted(blamed, key=lambda it: (it[0].seq, it[1].sql_state))

    def _still_offending(self, database: Database, knows_left: bool) -> Iterator[tuple[Touch, Constraint, str, int]]:
        for number, touches in self._spool.drain():
            constraint, keys = self._constraints[number], list({it.key for it in touches})
            if knows_left:
                left = [self._left is None or hash((constraint.oid, it)) in self._left for it in keys]
                standing = constraint.standing(database, keys, left)
            else:
                standing = dict.fromkeys(constraint.offending(database, keys), ("", 1))
            yield from ((it, constraint, *standing[it.key]) for it in touches if it.key in standing)


def _latest_first(touches: list[tuple[Touch, Constraint, int]]) -> list[tuple[Touch, Constraint, int]]:
    return sorted(touches, key=lambda it: it[0].seq, reverse=True)
