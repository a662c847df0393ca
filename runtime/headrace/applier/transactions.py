"""Begins and ends the applier's transactions on the target. Rows, records and position commit together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import structlog

from headrace.applier.blame import Lessons
from headrace.applier.kit import Kit
from headrace.applier.outdated import Outdated
from headrace.applier.recorder import Recorder
from headrace.applier.rulings import Case, Court
from headrace.applier.work import Again, Work
from headrace.module.reporter import Reporter
from headrace.policy.handlers import Judge
from headrace.spec.handler import Action
from headrace.spec.module import ApplierConfig
from headrace.stream.messages import CopyStart

log = structlog.get_logger()


class Transactions:
    def __init__(
        self, config: ApplierConfig, kit: Kit, recorder: Recorder, reporter: Reporter, outdated: Outdated
    ) -> None:
        self._config = config
        self._kit = kit
        self._recorder = recorder
        self._reporter = reporter
        self._outdated = outdated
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
        if not kit.watch.check_files(kit.router.used, work.truncated):
            raise Again
        kit.database.working_on = ()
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
        ended = kit.database.execute("COMMIT; SELECT pg_current_snapshot()::text", prepare=False)
        ended.nextset()

        ledger.note_commit()
        kit.watch.note_commit((it.destination for it in kit.router.used.values()), ended.fetchall()[0][0])
        kit.router.end_transaction()
        if standing_changed:
            kit.router.forget()
        reporter.fired.update(fired)
        reporter.vectors += work.vectors
        reporter.applied.update(work.paths)
        reporter.figures.absent_updates = position.absent_updates
        reporter.figures.absent_deletes = position.absent_deletes
        if tables_changed:
            kit.report_tables(reporter)

    def roll_back(self) -> None:
        kit = self._kit
        kit.database.rollback()
        kit.database.working_on = ()
        kit.watch.distrust(kit.ledger.reload())
        kit.router.end_transaction()
        kit.router.forget()
        kit.careful.forget()

    def abort(self, case: Case) -> NoReturn:
        """Records the change and stops, unless a resync takes its place."""
        standing = self._outdated.review_change(case)
        if standing is None:
            log.warning(f"{case.summary} The source's table has changed since, so a resync takes the change's place.")
            self._start_over()
        self.record_abort(standing)

    def spare_outdated_copy(self, start: CopyStart, names: frozenset[str], offset: int) -> None:
        """Returns unless a table of the failed copy has been altered since."""
        if self._outdated.review_copy(start, names, offset):
            self._start_over()

    def _start_over(self) -> NoReturn:
        self.commit(self.begin())
        raise Again

    def record_abort(self, case: Case) -> NoReturn:
        """Stops, unless the change's handler asks for one more try."""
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
