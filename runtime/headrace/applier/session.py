"""The applier's main loop: take the next unit, or as many whole transactions as have come, and commit them."""

import time
from collections.abc import Callable
from typing import NoReturn

import psycopg

from headrace.applier.chunks import BATCH_BYTES, Chunk
from headrace.applier.errands import Errands
from headrace.applier.feed import Feed, source_replaced
from headrace.applier.kit import Kit
from headrace.applier.large_units import LargeUnits
from headrace.applier.outdated import Outdated
from headrace.applier.recorder import Recorder
from headrace.applier.roster import Roster
from headrace.applier.rulings import Stop
from headrace.applier.transactions import Transactions
from headrace.applier.work import Again, Work
from headrace.module.supervisor import Supervisor
from headrace.policy.continuity import HistoryDiverged
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.frames import Frame
from headrace.stream.messages import CATALOG, CATALOG_CHANGE, COPY_START, Catalog, CatalogChange
from headrace.stream.pgoutput import BEGIN, RELATION

_WAIT_SECONDS = 0.25
_LOOK_SECONDS = 2
_CATALOGS: dict[int, type[Catalog]] = {CATALOG: Catalog, CATALOG_CHANGE: CatalogChange}


class Session:
    def __init__(
        self,
        config: ApplierConfig,
        supervisor: Supervisor,
        kit: Kit,
        feed: Feed,
        roster: Roster,
        recorder: Recorder,
        errands: Errands,
        read_catalog: Callable[[], Catalog | None],
    ) -> None:
        self._config = config
        self._supervisor = supervisor
        self._kit = kit
        self._feed = feed
        self._roster = roster
        self._errands = errands
        self._transactions = Transactions(config, kit, recorder, supervisor.reporter, Outdated(kit, read_catalog))
        self._large_units = LargeUnits(kit, feed, roster, errands, self._transactions, supervisor)
        self._looked_at = 0.0

    def run(self) -> NoReturn:
        with self._transactions.alone():
            self._roster.follow_mappings()
        self._look()
        self._feed.rewind()
        while True:
            frame = self._feed.next_unit(_WAIT_SECONDS)
            try:
                if frame:
                    self._take(frame)
                if frame or self._feed.is_at_end:
                    self._between_units()
            except Again:
                self._transactions.roll_back()
                self._feed.rewind()
            except psycopg.ProgrammingError:
                # A statement may have named what DDL has since taken away.
                used = [it.destination for it in self._kit.router.used.values()]
                self._kit.database.rollback()
                if not self._kit.definitions.drop_outdated(used):
                    raise
                self._transactions.roll_back()
                self._feed.rewind()
            except HistoryDiverged:
                raise source_replaced("SourceWentBack") from None

    def _take(self, frame: Frame) -> None:
        header = frame.header
        if not self._feed.follows_on(header):
            with self._transactions.alone():
                self._roster.heal_gap(header.gap)
                self._feed.jump_to(header)
        self._purge_if_asked()
        first = _first_message(frame)
        if kind := _CATALOGS.get(first[0]):
            with self._transactions.alone():
                self._roster.follow_catalog(kind.model_validate_json(first[1:]), was_watched=not header.opens)
                self._feed.passed(frame)
            self._look()
            self._roster.ask(frame.next_offset, again=header.opens)
        elif header.ends and first[0] != COPY_START:
            self._take_transactions(frame)
        else:
            if first[0] == COPY_START:
                self._look()
            self._large_units.take(frame, first)

    def _take_transactions(self, frame: Frame) -> None:
        feed, chunk, frames, size = self._feed, Chunk(), [], 0
        while True:
            frames.append((len(chunk.starts), frame))
            self._kit.router.scan(frame.messages, chunk, feed.replay)
            size += frame.size
            following = feed.unit_at_hand() if size < BATCH_BYTES and not feed.replay else None
            if following is None:
                break
            if not _continues(frame, following):
                feed.put_back(following)
                break
            frame = following
        if chunk.begins:
            self._supervisor.reporter.set_lag(pgoutput.unix_time(pgoutput.decode_begin(chunk.begins[0])))
        with self._transactions.alone() as work:
            try:
                work.apply(chunk)
            except Stop as stop:
                self._stop_in_batch(work, chunk, stop, frames)
            feed.passed(frame)

    def _stop_in_batch(self, work: Work, chunk: Chunk, stop: Stop, frames: list[tuple[int, Frame]]) -> NoReturn:
        """Every earlier transaction is committed, and nothing of the failing one."""
        position, earlier = self._kit.ledger.position, chunk.before(stop.transaction)
        work.court, work.lessons.needs_care = self._transactions.court(), True
        try:
            work.apply(earlier)
        except Stop:
            raise Again from None
        *passed, failing = (frame for first, frame in frames if first <= stop.transaction)
        # One with no transaction moves the position too, and the failing frame follows on from there.
        for frame in passed:
            self._feed.passed(frame)
        position.offset = failing.header.offset
        if earlier.begins and (previous := pgoutput.decode_begin(earlier.begins[-1])).lsn >= (position.lsn or 0):
            position.lsn, position.last_commit = stop.case.commit.lsn, previous
        self._transactions.commit(work)
        self._supervisor.reporter.set_lag(pgoutput.unix_time(stop.case.commit))
        self._transactions.abort(stop.case)

    def _between_units(self) -> None:
        kit, feed, reporter = self._kit, self._feed, self._supervisor.reporter
        for errand in self._errands.open.values():
            if errand.action:
                self._look()
                with self._transactions.alone() as work:
                    errand.action(work)
                self._errands.finish(errand)
        if time.monotonic() - self._looked_at > _LOOK_SECONDS or self._roster.is_judgement_due:
            self._look()
        if feed.is_at_end:
            reporter.set_lag(None)
        self._roster.ask(feed.reader.offset if feed.is_at_end else kit.ledger.position.offset)
        if kit.ledger.position.has_catalog:
            self._supervisor.progressed(copying=self._roster.awaits_copy)

    def _look(self) -> None:
        kit, self._looked_at = self._kit, time.monotonic()
        self._roster.look_again()
        if kit.ledger.changed or kit.ledger.is_due:
            self._transactions.commit(self._transactions.begin())
        kit.report_tables(self._supervisor.reporter)

    def _purge_if_asked(self) -> None:
        position = self._kit.ledger.position
        if position.resume_token != self._config.resume_token:
            with self._transactions.alone():
                if any(handler.spec.purge_errors for handler in self._config.handlers):
                    self._kit.conflicts.purge()
                position.resume_token = self._config.resume_token


def _first_message(frame: Frame) -> bytes:
    return next((message for message in frame.messages if message[0] != RELATION), bytes([BEGIN]))


def _continues(frame: Frame, following: Frame) -> bool:
    """Whether the next frame holds whole transactions, and needs no more checking than this."""
    header = following.header
    adjacent = not header.opens and (header.offset, header.writer) == (frame.next_offset, frame.header.writer)
    return adjacent and header.ends and _first_message(following)[0] == BEGIN
