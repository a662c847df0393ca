"""Begins and ends the applier's transactions on the target. Rows, records and position commit together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import structlog

from headrace.applier.blame import Lessons
from headrace.applier.recorder import Recorder
from headrace.applier.rulings import Case, Court
from headrace.applier.work import Again, Bench, Work
from headrace.module.reporter import Reporter
from headrace.policy.handlers import Judge
from headrace.spec.handler import Action
from headrace.spec.module import ApplierConfig

log = structlog.get_logger()


class Transactions:
    def __init__(self, config: ApplierConfig, bench: Bench, recorder: Recorder, reporter: Reporter) -> None:
        self._config = config
        self._bench = bench
        self._recorder = recorder
        self._reporter = reporter
        self._retried: str | None = None

    def court(self) -> Court:
        """With the handlers' counts as they were last committed."""
        config, position = self._config, self._bench.ledger.position
        return Court(Judge(config.handlers, config.resume_token, position.handler_skips), position.manual_skips)

    def begin(self, lessons: Lessons | None = None) -> Work:
        self._bench.database.execute("BEGIN")
        return Work(self._bench, self.court(), lessons or Lessons())

    @contextmanager
    def alone(self) -> Iterator[Work]:
        work = self.begin()
        yield work
        self.commit(work)

    def commit(self, work: Work) -> None:
        bench, ledger, reporter = self._bench, self._bench.ledger, self._reporter
        position, standing_changed = ledger.position, bool(ledger.changed)
        work.check_definitions()
        fired = self._recorder.record(work.cases.drain())
        if work.court.judge:
            position.handler_skips = work.court.judge.to_store(work.court.judge.skips)
        if (
            position.aborted_at
            and position.aborted_at < (position.lsn or 0)
            and position.offset > position.aborted_offset
        ):
            bench.conflicts.close(bench.conflicts.by_abort(position.aborted_at), "applied")
            position.aborted_at, position.manual_skips = None, []
        position.absent_updates += work.absent[False]
        position.absent_deletes += work.absent[True]
        tables_changed = bool(ledger.changed)
        ledger.save()
        bench.database.execute("COMMIT")

        bench.router.used = set()
        if standing_changed:
            bench.router.forget()
        reporter.fired.update(fired)
        reporter.vectors += work.vectors
        reporter.figures.absent_updates = position.absent_updates
        reporter.figures.absent_deletes = position.absent_deletes
        if tables_changed:
            bench.report_tables(reporter)

    def roll_back(self) -> None:
        bench = self._bench
        bench.database.rollback()
        bench.ledger.load()
        bench.router.forget()
        bench.careful.forget()

    def abort(self, case: Case) -> NoReturn:
        """Records the vector and stops, unless its handler asks for one more try."""
        if case.ruling.action == Action.RETRY and self._retried != case.name:
            log.warning(f"{case.summary} Reading the table's structure again.", handler=case.ruling.handler, attempt=1)
            self._retried = case.name
            self._bench.definitions.forget()
            raise Again
        with self.alone() as work:
            position = self._bench.ledger.position
            position.aborted_at, position.aborted_offset = case.commit.lsn, position.offset
            work.cases.add([case])
        raise case.error()
