"""The applier's main loop: take the next unit, or as many whole transactions as have come, and commit them."""

import time
from collections.abc import Callable
from typing import NoReturn

import psycopg

from headrace.applier.commit.aborts import AbortAverted, Aborts
from headrace.applier.commit.committer import Committer
from headrace.applier.commit.transaction import TargetChanged, Transaction
from headrace.applier.ddl.source_catalog import CatalogFollower
from headrace.applier.errors.decisions import StopAtChange
from headrace.applier.errors.outdated import Outdated
from headrace.applier.errors.recorder import Recorder
from headrace.applier.jobs import CommandJobs
from headrace.applier.large_units import LargeUnits
from headrace.applier.planning.batches import BATCH_BYTES, Batch
from headrace.applier.planning.planner import Planner
from headrace.applier.ranges.answers import Answers
from headrace.applier.ranges.attempts import Attempts
from headrace.applier.ranges.audit import Audit
from headrace.applier.ranges.comparer import Comparer
from headrace.applier.ranges.orders import Orders
from headrace.applier.ranges.pieces import Connect
from headrace.applier.ranges.steps import Steps
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.store import MetadataStore
from headrace.applier.topic.feed import Feed, source_replaced
from headrace.applier.topic.gaps import Gaps
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import HistoryDiverged
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.frames import VERSION, Frame
from headrace.stream.messages import (
    CATALOG,
    CATALOG_CHANGE,
    COPY_START,
    RANGE,
    Catalog,
    CatalogChange,
    CatalogRequest,
    CopyStart,
)
from headrace.stream.pgoutput import BEGIN, RELATION
from headrace.threads import Pace

_WAIT_SECONDS = 0.25
_LOOK_SECONDS = 2
_CATALOGS: dict[int, type[Catalog]] = {CATALOG: Catalog, CATALOG_CHANGE: CatalogChange}


class Session:
    def __init__(
        self,
        config: ApplierConfig,
        supervisor: Supervisor,
        store: MetadataStore,
        planner: Planner,
        feed: Feed,
        recorder: Recorder,
        jobs: CommandJobs,
        send_request: Callable[[bytes], None],
        read_catalog: Callable[[Callable[[], None]], Catalog | None],
        connect: Connect,
    ) -> None:
        """`read_catalog` is given the way to ask capture for it."""
        self._config = config
        self._supervisor = supervisor
        self._store = store
        self._feed = feed
        self._jobs = jobs
        self._committer = committer = Committer(config, store, planner, recorder, supervisor.reporter)
        self._send_request = send_request
        self._gaps = Gaps(config.names.topic, store, committer.status, supervisor, jobs)
        definitions, initial_copy = planner.definitions, config.target.initial_copy
        self._follower = CatalogFollower(store, definitions, planner.mappings, committer.watch, initial_copy)
        outdated = Outdated(store, planner, lambda: read_catalog(self._ask_for_catalog))
        self._aborts = Aborts(store, committer, outdated, definitions.forget)
        self._large_units = LargeUnits(feed, committer, self._aborts, supervisor)
        attempts = Attempts(config, store, committer, self._aborts)
        steps = Steps(
            store, planner, committer, attempts, Answers(store, committer, attempts, supervisor.reporter, connect)
        )
        self._comparer = Comparer(config.graph, store, committer, steps, supervisor.reporter, send_request)
        self._orders = Orders(store, self._comparer, jobs, committer.status, config.audit.repair)
        self._audit = Audit(config, store, self._comparer, supervisor.reporter)
        self._housekeeping = Pace()
        self._looked_at = self._asked_at = 0.0

    def run(self) -> NoReturn:
        with self._committer.transaction():
            self._follower.follow_mappings()
        self._look()
        self._orders.copy_tables()
        self._ask_for_catalog()
        while True:
            self._feed.rewind()
            try:
                self._stream()
            except (TargetChanged, AbortAverted):
                pass
            except psycopg.ProgrammingError:
                if not self._committer.was_ddl_the_cause():
                    raise
            except HistoryDiverged:
                raise source_replaced("SourceWentBack") from None
            self._committer.roll_back()

    def _stream(self) -> None:
        while True:
            if frame := self._feed.next_unit(0 if self._comparer.has_work else _WAIT_SECONDS):
                self._take(frame)
            if frame or self._feed.is_at_end:
                self._between_units()

    def _take(self, frame: Frame) -> None:
        header, first = frame.header, _first_message(frame)
        if not self._feed.follows_on(header):
            with self._committer.transaction():
                self._gaps.heal_stream(header.gap)
                self._store.position.jump_to(header.follows)
            self._comparer.ask_anew()
        elif header.opens:
            self._comparer.ask_again()
        self._purge_if_asked()
        if kind := _CATALOGS.get(first[0]):
            self._take_catalog(frame, kind.model_validate_json(first[1:]))
        elif first[0] == COPY_START:
            self._look()
            start = CopyStart.model_validate_json(first[1:])
            self._large_units.take_released_copy(frame, start, self._store.position.applied_lsn)
        elif first[0] == RANGE:
            self._take_range(frame)
        elif header.ends:
            self._take_transactions(frame)
        else:
            self._large_units.take_transaction(frame, pgoutput.decode_begin(first))

    def _take_range(self, frame: Frame) -> None:
        """The position moves on with the range's own commit, if it has one."""
        is_in_place = frame.header.checkpoint.lsn == self._store.position.applied_lsn
        self._feed.passed(frame)
        self._comparer.take(frame, is_in_place)
        if self._store.committed.offset != frame.next_offset:
            with self._committer.transaction():
                self._feed.passed(frame)

    def _take_catalog(self, frame: Frame, catalog: Catalog) -> None:
        with self._committer.transaction():
            if gaps := self._follower.follow_catalog(catalog, was_watched=not frame.header.opens):
                self._gaps.heal_table(gaps[0])
            self._feed.passed(frame)
        self._look()
        if frame.header.opens:
            # A capture that has just started does not know which frames this applier reads.
            self._ask_for_catalog()

    def _take_transactions(self, frame: Frame) -> None:
        feed, batch, frames, size = self._feed, Batch(), [], 0
        transaction = self._committer.begin()
        while True:
            frames.append((len(batch.starts), frame))
            transaction.scan(frame.messages, batch, feed.replay)
            size += frame.size
            following = feed.unit_at_hand() if size < BATCH_BYTES and not feed.replay else None
            if following is None:
                break
            if not _continues(frame, following):
                feed.put_back(following)
                break
            frame = following
        if batch.begins:
            self._supervisor.reporter.set_lag(pgoutput.unix_time(pgoutput.decode_begin(batch.begins[0])))
        try:
            transaction.apply(batch)
        except StopAtChange as stop:
            self._stop_in_batch(transaction, batch, stop, [it for first, it in frames if first <= stop.transaction])
        feed.passed(frame)
        self._committer.commit(transaction)

    def _stop_in_batch(
        self, transaction: Transaction, batch: Batch, stop: StopAtChange, frames: list[Frame]
    ) -> NoReturn:
        """Every earlier transaction is committed, and nothing of the failing one, which is in the last of `frames`."""
        position, earlier = self._store.position, batch.before(stop.transaction)
        try:
            transaction.apply(earlier, row_by_row=True)
        except StopAtChange:
            raise TargetChanged from None
        # One with no transaction moves the position too, and the failing frame follows on from there.
        for frame in frames[:-1]:
            self._feed.passed(frame)
        previous = pgoutput.decode_begin(earlier.begins[-1]) if earlier.begins else None
        is_new = previous and previous.lsn >= position.applied_lsn
        position.advance(frames[-1].header.offset, stop.failed.commit.lsn, previous if is_new else None)
        self._committer.commit(transaction)
        self._supervisor.reporter.set_lag(pgoutput.unix_time(stop.failed.commit))
        self._aborts.abort(stop.failed)

    def _between_units(self) -> None:
        feed = self._feed
        for job in self._jobs.open.values():
            if job.action:
                self._look()
                with self._committer.transaction() as transaction:
                    job.action(transaction)
                self._jobs.finish(job)
        is_due = self._housekeeping.is_due
        if time.monotonic() - self._looked_at > _LOOK_SECONDS or (is_due and self._follower.is_review_due):
            self._look()
        if feed.is_at_end:
            self._supervisor.reporter.set_lag(None)
        self._comparer.step()
        self._orders.follow_jobs()
        self._audit.step()
        self._committer.report_news()
        if is_due:
            with self._housekeeping.timed():
                progress = self._orders.copy_tables()
                if self._store.position.has_catalog:
                    self._supervisor.progressed(self._committer.status.is_copying, progress)
                elif time.monotonic() - self._asked_at > _LOOK_SECONDS:
                    self._ask_for_catalog()

    def _look(self) -> None:
        committer, self._looked_at = self._committer, time.monotonic()
        committer.look_at_target()
        self._follower.review_pending()
        if self._store.changed or self._store.is_due:
            committer.commit(committer.begin())
        committer.status.report(self._supervisor.reporter)
        self._orders.prove_tables()

    def _ask_for_catalog(self) -> None:
        request = CatalogRequest(graph=self._config.graph, target=self._config.target.name, reads=VERSION)
        self._send_request(request.model_dump_json().encode())
        self._asked_at = time.monotonic()

    def _purge_if_asked(self) -> None:
        if self._store.position.resume_token != self._config.resume_token:
            with self._committer.transaction():
                if any(handler.spec.purge_errors for handler in self._config.handlers):
                    ConflictTable(self._store).purge()
                self._store.position.note_purge(self._config.resume_token)


def _first_message(frame: Frame) -> bytes:
    return next((message for message in frame.messages if message[0] != RELATION), bytes([BEGIN]))


def _continues(frame: Frame, following: Frame) -> bool:
    """Whether the next frame holds whole transactions, and needs no more checking than this."""
    is_whole = following.header.ends and _first_message(following)[0] == BEGIN
    return is_whole and frame.is_followed_by(following) and not following.header.opens
