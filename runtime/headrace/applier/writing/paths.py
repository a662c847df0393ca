"""Chooses between the bulk path and the row-by-row path, and undoes a bulk write that went wrong."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import psycopg

from headrace.applier.planning.batches import Batch
from headrace.applier.planning.plans import Plan
from headrace.applier.target.pipeline import NeedsRowByRow
from headrace.applier.target.search_path import users_path
from headrace.applier.writing.bulk.writer import write_in_bulk
from headrace.applier.writing.prediction import FailurePredictor, came_true
from headrace.applier.writing.rowwise.writer import EVERY_TRY, Failed, Outcome, RowByRowWriter
from headrace.module.postgres.compose import copy_in
from headrace.module.postgres.database import Database
from headrace.policy.errors.classify import is_data_error
from headrace.policy.errors.failed_change import Failure

T = TypeVar("T")

_LONGEST_PAUSE = 16


class BatchWriter:
    """Each write starts at a savepoint, to which `undo` goes back."""

    def __init__(self, database: Database) -> None:
        self.row_by_row = RowByRowWriter(database)
        self._database = database
        self._predictor = FailurePredictor(database)
        self._pause = 0
        """How many batches skip the bulk path, because it has just been in vain."""
        self._misses = 0
        self._has_savepoint = False

    def begin_transaction(self) -> None:
        self._has_savepoint = False

    def try_in_bulk(self, batch: Batch, on_users_path: bool, is_allowed: bool) -> Outcome | None:
        if self._pause or not is_allowed:
            self._pause = max(0, self._pause - 1)
            return None
        if outcome := self._attempt(lambda: self._write_in_bulk(batch, on_users_path)):
            self._misses = 0
        else:
            self._pause, self._misses = min(2**self._misses // 2, _LONGEST_PAUSE), min(self._misses + 1, 8)
        return outcome

    def try_copy(self, plan: Plan, text: bytes) -> bool:
        """Passes COPY text on unparsed. None of the constraints that replica mode turns off is checked."""

        def copy() -> int:
            with users_path(self._database, plan.table.runs_users_code):
                return copy_in(self._database, plan.copy_statement, [text])

        return bool(self._attempt(copy))

    def write_row_by_row(self, batch: Batch, on_users_path: bool, left_out: Mapping[int, Failure]) -> Outcome:
        self._mark()
        with users_path(self._database, on_users_path):
            outcome = self.row_by_row.apply(batch, left_out)
        outcome.failures += [Failed(at, EVERY_TRY, False, failure) for at, failure in left_out.items()]
        return outcome

    def learn(self, batch: Batch, outcome: Outcome) -> None:
        if not self._predictor.learn(batch, outcome) or outcome.absent:
            self._pause = max(self._pause, 1)

    def undo(self) -> None:
        self._database.execute("ROLLBACK TO batch", prepare=False)
        self.row_by_row.rolled_back()

    def _write_in_bulk(self, batch: Batch, on_users_path: bool) -> Outcome:
        database, before = self._database, self.row_by_row.vectors
        predicted = self._predictor.predict(batch) if self._predictor.expects_failures else {}
        sound, failing = batch.split(predicted)
        with users_path(database, on_users_path):
            touches, lacking = write_in_bulk(database, self.row_by_row, sound, on_users_path)
            offending = touches.offending(database)
            outcome = self.row_by_row.apply(failing) if predicted else Outcome()
        if (offending and batch.starts) or not came_true(batch, predicted, outcome):
            raise NeedsRowByRow
        outcome.lacking |= lacking
        outcome.offending, outcome.in_bulk = offending, batch.count - (self.row_by_row.vectors - before)
        return outcome

    def _attempt(self, action: Callable[[], T]) -> T | None:
        """Runs the action, and undoes it if the target finds fault with the data."""
        self._mark()
        try:
            return action()
        except (NeedsRowByRow, psycopg.Error) as error:
            # Some releases fail within on a COPY whose WHERE negates an operator, as a check's own text may.
            if isinstance(error, psycopg.Error) and not (is_data_error(error.sqlstate) or error.sqlstate == "XX000"):
                raise
            self.undo()
            return None

    def _mark(self) -> None:
        self._database.execute("RELEASE batch; " * self._has_savepoint + "SAVEPOINT batch", prepare=False)
        self._has_savepoint = True
