"""The row-by-row path: changes one at a time and in order. It alone says which change failed, and why."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import psycopg

from headrace.applier.constraints.constraint import Constraint, Key, to_key
from headrace.applier.planning import failures
from headrace.applier.planning.batches import Batch, Truncation
from headrace.applier.planning.plans import Payload, Plan, Route, take_all_apart
from headrace.applier.writing.rowwise import function
from headrace.applier.writing.rowwise.function import Operation
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.database import Database
from headrace.policy.errors.failed_change import Failure, bad_formula
from headrace.rows import UNCHANGED, to_array_text
from headrace.stream.pgoutput import DELETE, INSERT

_MOST_OPERATIONS_KEPT = 200
EVERY_TRY = -1


class Failed(NamedTuple):
    at: int
    attempt: int
    """Which try of its transaction it failed in."""
    blamed: bool
    failure: Failure


@dataclass
class Outcome:
    failures: list[Failed] = field(default_factory=list)
    absent: list[tuple[int, int]] = field(default_factory=list)
    """The place and the try of each update or delete that found no row."""
    touches: dict[Constraint, list[tuple[Key, int]]] = field(default_factory=lambda: defaultdict(list))
    """Each key with its change's place. Left to the caller only for a batch that is not of whole transactions."""
    left: list[tuple[Constraint, Key]] = field(default_factory=list)
    """Likewise the foreign keys that a row gave up."""
    offending: dict[Constraint, set[Key]] = field(default_factory=dict)
    """Likewise the keys that offend, from the bulk path, which does not know their changes."""
    in_bulk: int = 0
    """How many changes did not go row by row."""
    lacking: set[Plan] = field(default_factory=set)
    """The tables that are being copied, and in which a change found no row."""

    def set_aside_lacking(self, batch: Batch) -> None:
        """Such a change is neither absent nor failed: its row is brought by the copy."""

        def is_expected(at: int) -> bool:
            if isinstance(plan := batch.steps[at], Plan) and plan.may_lack_rows:
                self.lacking.add(plan)
            return plan in self.lacking

        self.absent = [it for it in self.absent if not is_expected(it[0])]
        self.failures = [it for it in self.failures if not (it.failure == failures.INCOMPLETE and is_expected(it.at))]


class RowByRowWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._operations: dict[Operation | Truncation, int] = {}
        self._constraints: list[Constraint] = []
        self._installed = 0
        self.vectors = 0
        """How many it has been given."""

    def rolled_back(self) -> None:
        """The function may have gone with the transaction that made it."""
        self._installed = -1

    def forget(self) -> None:
        self._operations, self._installed = {}, -1

    def apply(self, batch: Batch, left_out: Container[int] = ()) -> Outcome:
        if len(self._operations) > _MOST_OPERATIONS_KEPT:
            self.forget()
        outcome = Outcome()
        places, numbers, offsets = [], [], []
        texts: list[bytes] = []
        for at, step in compress(enumerate(batch.steps), batch.steps):
            if isinstance(step, Route | Truncation) and at not in left_out:
                offset = len(texts) + 1
                done = step.failure or (
                    self._encode(step, batch.payloads[at], texts) if isinstance(step, Plan) else step
                )
                if isinstance(done, Failure):
                    outcome.failures.append(Failed(at, EVERY_TRY, False, done))
                elif not isinstance(done, Route):
                    places.append(at)
                    offsets.append(offset)
                    numbers.append(self._operations.setdefault(done, len(self._operations) + 1))
        self.vectors += len(places)
        if places:
            ends = sorted({len(places), *(bisect_left(places, it) for it in batch.starts)} - {0})
            self._install()
            arguments = [_integers(numbers), _integers(offsets), to_array_text(texts).decode()]
            rows = psycopg.RawCursor(self._database).execute(
                function.CALL, [*arguments, _integers(ends) if batch.starts else None], prepare=False
            )
            for vector, *event in rows.fetchall():
                self._note(outcome, batch, places[vector - 1], *event)
        outcome.set_aside_lacking(batch)
        return outcome

    @staticmethod
    def _encode(plan: Plan, payload: Payload, texts: list[bytes]) -> Operation | Failure:
        try:
            [(old, new)] = plan.mapped(take_all_apart([payload]))
        except FormulaFailed as error:
            return bad_formula(error.sql_state, str(error))
        kind = payload[0]
        key = [] if kind == INSERT else [(old or new or [])[at] for at in plan.key]
        sent = plan.written if new is not None else []
        if new and UNCHANGED in new:
            sent = [at for at in sent if new[at] != UNCHANGED]
        if UNCHANGED in key or (kind == INSERT and len(sent) < len(plan.written)):
            return failures.INCOMPLETE
        if kind != INSERT and not plan.key and not plan.matches_whole_row:
            return failures.misfit("42P10", "the change has no key to find its row by")
        texts += key
        if new and kind != DELETE:
            texts += new if len(sent) == len(new) else [new[at] for at in sent]
        return Operation(plan, kind, tuple(sent))

    def _install(self) -> None:
        if self._installed != len(self._operations):
            plans = dict.fromkeys(it.plan for it in self._operations if isinstance(it, Operation))
            self._constraints = list(dict.fromkeys(constraint for plan in plans for constraint in plan.constraints))
            self._database.execute(
                function.function_source(list(self._operations), self._constraints).as_bytes(self._database)
            )
            self._installed = len(self._operations)

    def _note(
        self, outcome: Outcome, batch: Batch, at: int, attempt: int, event: str, constraint: int, report: Any
    ) -> None:
        if event == function.TOUCHED:
            outcome.touches[self._constraints[constraint - 1]].append((to_key(report), at))
            return
        if event == function.LEFT:
            outcome.left.append((self._constraints[constraint - 1], to_key(report)))
            return
        if event == function.ABSENT:
            outcome.absent.append((at, attempt))
            return
        if event == function.BLAMED:
            failure = failures.broke(self._constraints[constraint - 1])
        elif event == function.INCOMPLETE:
            outcome.absent.append((at, attempt))
            failure = failures.INCOMPLETE
        elif event == function.BAD_FORMULA:
            column = f" (column {report[2]})" if report[2] else ""
            summary = f"a formula's result is not of its column's type{column}"
            failure = bad_formula(report[0], summary, report[3])
        else:
            step = batch.steps[at]
            sql_state, name, column, detail = report
            primary = isinstance(step, Plan) and name in step.table.primary_keys
            failure = failures.refused(sql_state, name, column, detail, primary)
            if isinstance(step, Plan) and column in step.table.columns:
                failure = failures.with_enum_advice(failure, step.table.columns[column].type)
        outcome.failures.append(Failed(at, attempt, event == function.BLAMED, failure))


def _integers(values: list[int]) -> str:
    return "{" + repr(values)[1:-1] + "}"
