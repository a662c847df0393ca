"""Begins and ends the applier's transactions on the target. Rows, records and position commit together."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from headrace.applier.commit.transaction import Record, TargetChanged, Transaction
from headrace.applier.ddl.target_watch import TargetWatch
from headrace.applier.errors.decisions import HandlerDecisions
from headrace.applier.errors.recorder import Recorder
from headrace.applier.errors.violations import EarlierTries
from headrace.applier.planning.batches import Batch
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.scanner import Scanner
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.applier.writing.paths import BatchWriter
from headrace.module.reporter import Reporter
from headrace.policy.errors.handlers import HandlerPolicy
from headrace.spec.module import ApplierConfig
from headrace.threads import Pace


class Committer:
    def __init__(
        self, config: ApplierConfig, store: MetadataStore, planner: Planner, recorder: Recorder, reporter: Reporter
    ) -> None:
        self.watch = TargetWatch(store, planner.definitions, planner.mappings)
        self.status = SyncStatus(store, planner)
        self.notice: Callable[[Batch, Iterable[str]], None] = lambda *_: None
        """Is shown each batch of the stream before it is applied, with the tables that it may hold changes of."""
        self._reports, self._has_news = Pace(), False
        self._config = config
        self._store = store
        self._database = store.database
        self._definitions = planner.definitions
        self._sharing = planner.sharing
        self._scanner = Scanner(store, planner, self.watch)
        self._writer = BatchWriter(store.database)
        self._recorder = recorder
        self._reporter = reporter

    def begin(self, earlier: EarlierTries | None = None, report_to: Record | None = None) -> Transaction:
        """With `report_to`, failed changes go there, and to no handler and no record."""
        config, position = self._config, self._store.position
        self._database.execute("BEGIN")
        self._recorder.discard()
        self._writer.begin_transaction()
        policy = HandlerPolicy(config.handlers, config.resume_token, position.handler_skips)
        decisions = HandlerDecisions(policy, position.manual_skips, skips_all=report_to is not None)
        record = report_to or self._recorder.hold
        earlier = earlier or EarlierTries()
        return Transaction(
            self._store, self._sharing, self._scanner, self._writer, decisions, earlier, record, self.notice
        )

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        yield (transaction := self.begin())
        self.commit(transaction)

    def commit(self, transaction: Transaction) -> None:
        store, scanner, reporter = self._store, self._scanner, self._reporter
        position, has_new_states = store.position, store.note_new_states()
        transaction.check_definitions()
        if not self.watch.check_files(scanner.used, transaction.truncated):
            raise TargetChanged
        self._database.working_on = ()
        fired = self._recorder.release()
        position.count_changes(transaction.decisions.counts_to_store, transaction.absent)
        if aborted_at := position.pop_passed_abort():
            ConflictTable(store).close(ConflictTable.by_abort(aborted_at), "applied")
        has_news = bool(store.changed)
        store.save()
        ended = self._database.execute("COMMIT; SELECT pg_current_snapshot()::text", prepare=False)
        ended.nextset()

        store.note_commit()
        self.watch.note_commit((it.destination for it in scanner.used.values()), ended.fetchall()[0][0])
        scanner.end_transaction()
        if has_new_states:
            scanner.forget()
        reporter.fired.update(fired)
        reporter.vectors += transaction.vectors
        reporter.applied.update(transaction.paths)
        reporter.figures.absent_updates = position.absent_updates
        reporter.figures.absent_deletes = position.absent_deletes
        self._has_news |= has_news
        self.report_news()

    def report_news(self) -> None:
        if self._has_news and self._reports.is_due:
            with self._reports.timed():
                self.status.report(self._reporter)
            self._has_news = False

    def roll_back(self) -> None:
        self._database.rollback()
        self._database.working_on = ()
        self.watch.distrust(self._store.reload())
        self._scanner.end_transaction()
        self._scanner.forget()
        self._writer.row_by_row.forget()

    def was_ddl_the_cause(self) -> bool:
        """After a statement's error: whether it may have named what DDL has since taken away."""
        self._database.rollback()
        return self._definitions.drop_outdated(it.destination for it in self._scanner.used.values())

    def look_at_target(self) -> None:
        """Between transactions."""
        self._store.prove_position()
        if self.watch.look():
            self._scanner.forget()
        self.status.forget()
