"""Sends statements without waiting for them, so that the target works while the next rows are made ready."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg

from headrace.module.postgres.compose import run_on_columns
from headrace.module.postgres.database import Database

Cursor = psycopg.Cursor[tuple[Any, ...]] | psycopg.RawCursor[tuple[Any, ...]]


class NeedsRowByRow(Exception):
    """Something did not go as it would on a sound target, so the row-by-row path must decide."""


class StatementPipeline:
    """A connection cannot run a COPY in a pipeline, so it is in one or the other, and settles when it changes over."""

    def __init__(self, database: Database, is_on_users_path: bool) -> None:
        self.database = database
        self.is_on_users_path = is_on_users_path
        self.open = ExitStack()
        self._copying: tuple[bytes, psycopg.Copy] | None = None
        self._is_piping = False
        self._checks: list[Callable[[], object]] = []

    def run(
        self,
        statement: bytes,
        columns: Iterable[Sequence[bytes]] = (),
        rows: int | None = None,
        then: Callable[[Cursor], object] | None = None,
        prepare: bool | None = None,
    ) -> None:
        """Expects the statement to touch `rows` rows. `then` is given its result once that has come."""
        if not self._is_piping:
            self.settle()
            self.open.enter_context(self.database.pipeline())
            self._is_piping = True
        cursor = run_on_columns(self.database, statement, columns, prepare)
        self._expect(cursor, rows)
        if then:
            self._checks.append(lambda: then(cursor))

    def copy(self, statement: bytes, text: bytes, rows: int | None = None) -> None:
        """Goes on with the COPY that is open, if it is the same one. `rows` is for all of it."""
        if not (self._copying and self._copying[0] == statement):
            self.settle()
            cursor = self.database.cursor()
            self._copying = statement, self.open.enter_context(cursor.copy(statement))
            self._expect(cursor, rows)
        self._copying[1].write(text)

    def settle(self) -> None:
        """Waits for all that was sent, and raises if any of it went wrong."""
        checks, self._checks, self._copying, self._is_piping = self._checks, [], None, False
        self.open.close()
        for check in checks:
            check()

    def _expect(self, cursor: Cursor, rows: int | None) -> None:
        def check() -> None:
            if cursor.rowcount != rows:
                raise NeedsRowByRow

        if rows is not None:
            self._checks.append(check)


@contextmanager
def open_pipeline(database: Database, is_on_users_path: bool = False) -> Iterator[StatementPipeline]:
    pipeline = StatementPipeline(database, is_on_users_path)
    with pipeline.open:
        yield pipeline
        pipeline.settle()
