"""Begins and ends the applier's transactions on the target. Rows, records and position commit together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import structlog

from headrace.applier.blame import Lessons
from headrace.applier.kit import Kit
from headrace.applier.recorder import Recorder
from headrace.applier.rulings import Case, Court
from headrace.applier.work import Again, Work
from headrace.module.reporter import Reporter
from headrace.policy.handlers import Judge
from headrace.spec.handler import Action
from headrace.spec.module import ApplierConfig

log = structlog.get_logger()


class Transactions:
    def __init__(self, config: ApplierConfig, kit: Kit, recorder: Recorder, reporter: Reporter) -> None:
        self._config = config
        self._kit = kit
        self._recorder = recorder
        self._reporter = reporter
        self._retried: str | None = None

    def court(self) -> Court:
        """With the handlers' counts as they were last committed."""
        config, position = self._config, self._kit.ledger.position
        return Court(Judge(config.handlers, config.resume_token, position.handler_skips), position.manual_skips)

    def begin(self, lessons: Lessons | None = None) -> Work:
        self._kit.database.execute("BEGIN")
        self._recorder.discard()
        return Work(self._kit, self.court(), lessons or Lessons(), self._recorder.hold)

    @contextmanager
    def alone(self) -> Iterator[Work]:
        work = self.begin()
        yield work
        self.commit(work)

    def commit(self, work: Work) -> None:
        kit, ledger, reporter = self._kit, self._kit.ledger, self._reporter
        position, standing_changed = ledger.position, bool(ledger.changed)
        work.check_definitions()
        fired = self._recorder.release()
        if work.court.judge:
            position.handler_skips = work.court.judge.to_store(work.court.judge.skips)
        if (
            position.aborted_at
            and position.aborted_at < (position.lsn or 0)
            and position.offset > position.aborted_offset
        ):
            kit.conflicts.close(kit.conflicts.by_abort(position.aborted_at), "applied")
            position.aborted_at, position.manual_skips = None, []
        position.absent_updates += work.absent[False]
        position.absent_deletes += work.absent[True]
        tables_changed = bool(ledger.changed)
        ledger.save()
        kit.database.execute("COMMIT")

        kit.router.used = set()
        if standing_changed:
            kit.router.forget()
        reporter.fired.update(fired)
        reporter.vectors += work.vectors
        reporter.figures.absent_updates = position.absent_updates
        reporter.figures.absent_deletes = position.absent_deletes
        if tables_changed:
            kit.report_tables(reporter)

    def roll_back(self) -> None:
        kit = self._kit
        kit.database.rollback()
        kit.ledger.load()
        kit.router.forget()
        kit.careful.forget()

    def abort(self, case: Case) -> NoReturn:
        """Records the vector and stops, unless its handler asks for one more try."""
        if case.ruling.action == Action.RETRY and self._retried != case.name:
            log.warning(f"{case.summary} Reading the table's structure again.", handler=case.ruling.handler, attempt=1)
            self._retried = case.name
            self._kit.definitions.forget()
            raise Again
        with self.alone() as work:
            position = self._kit.ledger.position
            position.aborted_at, position.aborted_offset = case.commit.lsn, position.offset
            work.record([case])
        raise case.error()
