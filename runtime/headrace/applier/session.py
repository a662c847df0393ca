"""The applier's main loop: take the next unit, or as many whole transactions as have come, and commit them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import structlog

from headrace.applier.chunks import Chunk
from headrace.applier.copying import Copying
from headrace.applier.errands import Errand, Errands
from headrace.applier.feed import Abandoned, Feed, source_replaced
from headrace.applier.recorder import Recorder
from headrace.applier.replaying import replay_records
from headrace.applier.roster import Roster
from headrace.applier.rulings import Case, Court, Stop
from headrace.applier.work import Again, Bench, Lessons, Work
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import HistoryDiverged
from headrace.policy.errors import HeadraceError
from headrace.policy.handlers import Judge
from headrace.spec.handler import Action
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.messages import CATALOG, COPY_START, Catalog, CopyStart
from headrace.stream.pgoutput import BEGIN, RELATION

log = structlog.get_logger()

_BATCH_BYTES = 4 * 2**20
_WAIT_SECONDS = 0.25
_LOOK_SECONDS = 2
_MOST_FAILURES_KEPT = 10_000


@dataclass
class Session:
    config: ApplierConfig
    supervisor: Supervisor
    bench: Bench
    feed: Feed
    roster: Roster
    recorder: Recorder
    errands: Errands
    _lessons: tuple[int, Lessons] = field(default_factory=lambda: (-1, Lessons()))
    _retried: str | None = None
    _looked_at: float = 0

    def run(self) -> None:
        with self._transaction():
            self.roster.follow_mappings()
        self.feed.rewind()
        while True:
            frame = self.feed.next_unit(_WAIT_SECONDS)
            try:
                if frame:
                    self._take(frame)
                if frame or self.feed.is_at_end:
                    self._between_units()
            except Again:
                self._roll_back()
                self.feed.rewind()
            except HistoryDiverged:
                raise source_replaced("SourceWentBack") from None

    def _take(self, frame: Frame) -> None:
        header = frame.header
        if not self.feed.follows_on(header):
            with self._transaction():
                self.roster.heal_gap(header.gap)
                self.feed.jump_to(header)
        self._purge_if_asked()
        first = _first_message(frame)
        if first[0] == CATALOG:
            with self._transaction():
                self.roster.follow_catalog(Catalog.model_validate_json(first[1:]))
                self.feed.passed(frame)
            self._looked_at = 0
            self.roster.ask(frame.next_offset, again=header.opens)
        elif header.ends and first[0] != COPY_START:
            self._take_transactions(frame)
        else:
            self._take_large(frame, first)

    def _take_transactions(self, frame: Frame) -> None:
        feed, chunk, frames, size = self.feed, Chunk(), [], 0
        while True:
            frames.append((len(chunk.starts), frame.header.offset))
            self.bench.router.scan(frame.messages, chunk, feed.replay)
            size += frame.size
            following = feed.next_unit(0) if size < _BATCH_BYTES and not feed.replay else None
            if following and not _continues(frame, following):
                feed.put_back(following)
            if not (following and _continues(frame, following)):
                break
            frame = following
        if chunk.begins:
            self.supervisor.reporter.behind_since = pgoutput.unix_time(pgoutput.decode_begin(chunk.begins[0]))
        work = self._begin(Lessons())
        try:
            work.apply(chunk)
        except Stop as stop:
            self._stop_in_batch(work, chunk, stop, frames)
        feed.passed(frame)
        self._commit(work)

    def _stop_in_batch(self, work: Work, chunk: Chunk, stop: Stop, frames: list[tuple[int, int]]) -> None:
        """Every earlier transaction is committed, and nothing of the failing one."""
        position = self.bench.ledger.position
        work.court, work.lessons.needs_care = self._court(), True
        try:
            work.apply(chunk.before(stop.transaction))
        except Stop:
            raise Again from None
        position.offset = max(offset for first, offset in frames if first <= stop.transaction)
        if stop.transaction and (previous := pgoutput.decode_begin(chunk.begins[stop.transaction - 1])).lsn >= (
            position.lsn or 0
        ):
            position.lsn, position.last_commit = stop.case.commit.lsn, previous
        self._commit(work)
        self._abort(stop.case)

    def _take_large(self, first: Frame, opening: bytes) -> None:
        offset = first.header.offset
        lessons = self._lessons[1] if self._lessons[0] == offset else Lessons()
        self._lessons = (offset, lessons)
        start = CopyStart.model_validate_json(opening[1:]) if opening[0] == COPY_START else None
        frames = self.feed.frames_of(first, self._roll_back)
        try:
            if start:
                self._take_copy(start, offset, frames, lessons)
            else:
                self._take_large_transaction(opening, frames, lessons)
        except Abandoned:
            self._roll_back()
            if start and not start.errand:
                with self._transaction():
                    self.roster.count_unfinished()
                    self.bench.ledger.position.offset = offset + first.header.parts
        except Stop as stop:
            self._roll_back()
            self._abort(stop.case)

    def _take_large_transaction(self, begin: bytes, frames: Iterator[Frame], lessons: Lessons) -> None:
        commit, work, done = pgoutput.decode_begin(begin), self._begin(lessons), 0
        self.supervisor.reporter.behind_since = pgoutput.unix_time(commit)
        repeat = self.feed.replay is not None and self.feed.replay.is_repeat(commit)
        for last, messages in _in_batches(frames):  # noqa: B007
            if not repeat:
                chunk = Chunk(unit=commit, vectors_before=done)
                self.bench.router.scan(messages, chunk, None)
                work.apply(chunk)
                done += len(chunk.steps)
        work.judge_rules()
        self.feed.passed(last)
        self._commit(work)

    def _take_copy(self, start: CopyStart, offset: int, frames: Iterator[Frame], lessons: Lessons) -> None:
        ledger, errand = self.bench.ledger, self.errands.open.get(start.errand or "")
        names = self.roster.takes(start, offset) if start.lsn >= (ledger.position.lsn or 0) else frozenset()
        work = self._begin(lessons)
        if errand:
            errand.results, errand.problem = [], start.refusal or ""
            work.court, lessons.needs_care = Court(None, ()), True
        if names:
            self.supervisor.reporter.behind_since = self.feed.reader.record_time
        copying = Copying(work, start, names, errand, lambda progress: self.supervisor.progressed(not errand, progress))
        try:
            for last, messages in _in_batches(frames):  # noqa: B007
                copying.take(messages)
            copying.finish()
            work.judge_rules()
        except HeadraceError as error:
            if not (errand and error.type and error.sql_state):
                raise
            errand.problem = error.message
            self.errands.finish(errand)
            raise Again from None
        if errand and self._has_failed(errand, work):
            self._roll_back()
            work = self._begin(lessons)
        if names and not errand:
            ledger.position.unfinished_resyncs = 0
        self.feed.passed(last)
        self._commit(work)
        if errand:
            self.errands.finish(errand)

    @staticmethod
    def _has_failed(errand: Errand, work: Work) -> bool:
        """A repair changes nothing unless all of it works."""
        errand.failed = []
        for cases in work.cases.drain():
            errand.problem = cases[0].summary
            errand.failed += [case.vector for case in cases[: max(0, _MOST_FAILURES_KEPT - len(errand.failed))]]
        return bool(errand.problem)

    def _between_units(self) -> None:
        bench, reporter = self.bench, self.supervisor.reporter
        for errand in self.errands.open.values():
            if errand.is_replay:
                work = self._begin(Lessons())
                replay_records(work, errand)
                self._commit(work)
                self.errands.finish(errand)
        if time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._looked_at = time.monotonic()
            self.roster.look_again()
            if bench.ledger.changed:
                self._commit(self._begin(Lessons()))
            bench.report_tables(reporter)
        if self.feed.is_at_end:
            reporter.behind_since = None
        self.roster.ask(self.feed.reader.offset if self.feed.is_at_end else bench.ledger.position.offset)
        if bench.ledger.position.has_catalog:
            self.supervisor.progressed(copying=self.roster.awaits_copy)

    def _purge_if_asked(self) -> None:
        position = self.bench.ledger.position
        if position.resume_token != self.config.resume_token:
            with self._transaction():
                if any(handler.spec.purge_errors for handler in self.config.handlers):
                    self.bench.conflicts.purge()
                position.resume_token = self.config.resume_token

    def _abort(self, case: Case) -> None:
        if case.ruling.action == Action.RETRY and self._retried != case.name:
            log.warning(f"{case.summary} Reading the table's structure again.", handler=case.ruling.handler, attempt=1)
            self._retried = case.name
            self.bench.definitions.forget()
            raise Again
        work = self._begin(Lessons())
        position = self.bench.ledger.position
        position.aborted_at, position.aborted_offset = case.commit.lsn, position.offset
        work.cases.add([case])
        self._commit(work)
        raise case.error()

    def _court(self) -> Court:
        position = self.bench.ledger.position
        return Court(
            Judge(self.config.handlers, self.config.resume_token, position.handler_skips), position.manual_skips
        )

    def _begin(self, lessons: Lessons) -> Work:
        self.bench.database.execute("BEGIN")
        return Work(self.bench, self._court(), lessons)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        work = self._begin(Lessons())
        yield
        self._commit(work)

    def _commit(self, work: Work) -> None:
        bench, position, reporter = self.bench, self.bench.ledger.position, self.supervisor.reporter
        work.check_definitions()
        standing = bool(bench.ledger.changed)
        fired = self.recorder.record(work.cases.drain())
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
        tables_changed = bool(bench.ledger.changed)
        bench.ledger.save()
        bench.database.execute("COMMIT")
        bench.router.used = set()
        reporter.fired.update(fired)
        reporter.vectors += work.vectors
        reporter.figures.absent_updates, reporter.figures.absent_deletes = (
            position.absent_updates,
            position.absent_deletes,
        )
        if standing:
            bench.router.forget()
        if tables_changed:
            bench.report_tables(reporter)

    def _roll_back(self) -> None:
        bench = self.bench
        bench.database.rollback()
        bench.ledger.load()
        bench.router.forget()
        bench.careful.forget()


def _first_message(frame: Frame) -> bytes:
    return next((message for message in frame.messages if message[0] != RELATION), bytes([BEGIN]))


def _continues(frame: Frame, following: Frame) -> bool:
    """Whether the next frame holds whole transactions, and needs no more checking than this."""
    header = following.header
    adjacent = not header.opens and (header.offset, header.writer) == (frame.next_offset, frame.header.writer)
    return adjacent and header.ends and _first_message(following)[0] == BEGIN


def _in_batches(frames: Iterator[Frame]) -> Iterator[tuple[Frame, list[bytes]]]:
    messages: list[bytes] = []
    size = 0
    for frame in frames:
        messages += frame.messages
        size += frame.size
        if size >= _BATCH_BYTES or frame.header.ends:
            yield frame, messages
            messages, size = [], 0
