"""Capture as a process: one session wires the source to the change topic, and a stopped one still guards the source."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import structlog
from pydantic_core import to_json

from headrace.capture import slots
from headrace.capture.announcer import Announcer
from headrace.capture.catalog import SourceCatalog
from headrace.capture.commands import CaptureCommands
from headrace.capture.copier import Copier
from headrace.capture.failures import Failures
from headrace.capture.framer import Framer
from headrace.capture.progress import Progress
from headrace.capture.publisher import publication_missing
from headrace.capture.pump import Pump
from headrace.capture.replication import PublicationUnseen, open_stream
from headrace.capture.requests import listen
from headrace.capture.source import Source
from headrace.capture.standbys import Confirmer, SlotAdvanceDue, standby_in_the_way
from headrace.capture.startup import Startup, went_back
from headrace.capture.transformer import Transformer
from headrace.module.database import Database
from headrace.module.reporter import Reporter
from headrace.module.supervisor import Interrupted, Supervisor
from headrace.policy.continuity import HistoryDiverged, Replay, source_id
from headrace.policy.errors import HeadraceError, Unreachable
from headrace.policy.handlers import Judge
from headrace.spec.handler import Action, Edge
from headrace.spec.module import CaptureConfig
from headrace.stream.reader import FrameReader
from headrace.stream.records import ErrorRecord, to_kafka
from headrace.stream.sender import open_sender
from headrace.stream.topics import Topics
from headrace.stream.writer import FrameWriter

log = structlog.get_logger()

_SURVEY_SECONDS = 2
_CONFIRM_SECONDS = 0.5


class Capture:
    def __init__(self, config: CaptureConfig, secrets: Path, reporter: Reporter) -> None:
        self._config = config
        self._reporter = reporter
        self._memory = reporter.state.capture
        self._source = Source(config, secrets)
        self._supervisor = Supervisor(config, reporter, Edge.SOURCE_CAPTURE, config.source)
        self._startup = Startup(config, self._supervisor)
        self._progress = Progress()
        self._survey_error: Exception | None = None
        self._catalog: SourceCatalog | None = None
        self.commands = CaptureCommands(self._source, self._supervisor, self._startup, self._progress).by_name()

    def run(self) -> None:
        self._supervisor.run(self._session, self._guard_source)

    def _session(self) -> None:
        try:
            with ExitStack() as stack:
                self._stream(stack)
        except PublicationUnseen:
            self._startup.stuck_by = "PublicationRecreated"
            raise publication_missing(self._config.names.publication) from None
        except SlotAdvanceDue:
            self._startup.may_advance_slot = True
            raise Interrupted from None
        except HistoryDiverged:
            raise went_back() from None

    def _stream(self, stack: ExitStack) -> None:
        config, names, server, startup = self._config, self._config.names, self._source.server, self._startup
        self._survey_error = None
        publisher = self._source.publisher(self._memory)
        database = stack.enter_context(server.connect())
        startup.check_source(database, publisher)
        replication = stack.enter_context(server.connect(replication=True))
        # Making a slot waits for the transactions that are open, however long they take.
        replication.execute("SET lock_timeout = 0")

        kafka = self._source.kafka()
        topics = Topics(kafka)
        watch = stack.enter_context(topics.watch(startup.prepare_topics(topics)))
        with kafka.consumer() as consumer:
            reader = FrameReader(kafka, consumer, names.topic)
            # In this order, so that neither another graph's topic nor the source is altered by a graph that cannot run.
            tail = startup.read_tail(reader)
            if config.queue.topic.managed:
                topics.configure(names.topic, config.queue.topic.config)
            frame_limit, record_limit = (topics.limits(it).record_bytes for it in (names.topic, names.error_topic))
            self._catalog = catalog = SourceCatalog(names, publisher, tail.horizon if tail else 0)
            start = startup.settle(database, replication, catalog, reader, tail)

        def check() -> None:
            watch.check()
            self._supervisor.check_interrupt()
            if self._survey_error:
                raise self._survey_error

        def record(failure: ErrorRecord) -> None:
            key, value, headers = to_kafka(failure, to_json(failure.vector), "", record_limit)
            records.send(names.error_topic, value, key=key, headers=headers)
            if failure.action != Action.CONTINUE:
                records.flush()

        frames, records = (stack.enter_context(open_sender(kafka, check)) for _ in range(2))
        checkpoint = start.checkpoint
        writer = FrameWriter(frames, names.topic, config.graph, start.offset, checkpoint, frame_limit)
        judge = Judge(config.handlers, config.resume_token, checkpoint.skips)
        identity = source_id(config.graph, checkpoint.source.system_id, checkpoint.source.database_oid)
        failures = Failures(judge, self._reporter, identity, record)
        framer, replay = Framer(writer, records, judge), Replay(start.slot_lsn, checkpoint.lsn, checkpoint.last_commit)
        requests = stack.enter_context(listen(kafka, config))
        self._progress.restart()
        pump = Pump(
            server=server,
            supervisor=self._supervisor,
            catalog=catalog,
            stream=stack.enter_context(open_stream(replication, names.slot, list(catalog.publications))),
            replay=replay,
            transformer=Transformer(catalog, failures, replay, lambda: catalog.refresh(database)),
            framer=framer,
            writer=writer,
            announcer=Announcer(framer, writer, requests),
            copier=Copier(framer, publisher.concealment, failures, self._supervisor),
            requests=requests,
            resurvey=lambda: catalog.refresh(database),
            progress=self._progress,
        )
        pump.open(start.gap)
        startup.confirm_started()
        stack.enter_context(self._surveying(catalog, pump, Confirmer(pump.stream, start.slot_lsn)))
        try:
            pump.run()
        except Exception as error:
            if not (isinstance(error, Unreachable) and error.edge == Edge.CAPTURE_QUEUE):
                # What came before the failure is delivered, and the appliers let go of what will not be finished.
                self._survey_error = None
                with suppress(HeadraceError):
                    framer.abandon_unit()
                    writer.flush()
            self._reporter.behind_since = self._reporter.behind_since or time.time()
            raise

    @contextmanager
    def _surveying(self, catalog: SourceCatalog, pump: Pump, confirmer: Confirmer) -> Iterator[None]:
        done = threading.Event()

        def look(database: Database) -> None:
            self._measure_slot(database)
            self._progress.note(catalog.refresh(database))
            # The pump measures the lag too, but not while it waits for a snapshot.
            if not self._reporter.behind_since and (since := self._progress.behind_since(pump.lsn)):
                self._reporter.set_lag(since)
            unsent = self._progress.first_past(pump.lsn)
            is_overdue = unsent is not None and time.time() - unsent[1] > _SURVEY_SECONDS
            pump.standby_obstacle = standby_in_the_way(database, unsent[0]) if unsent and is_overdue else None
            absent = {name: f"{name} does not exist on the source." for name in catalog.absent}
            awaited = catalog.publisher.concealment.awaited
            self._reporter.set_out_of_sync(
                absent | awaited | ({"copy": pump.copy_obstacle} if pump.copy_obstacle else {})
            )

        def survey() -> None:
            try:
                with self._source.server.connect() as database:
                    looked_at = 0.0
                    while not done.is_set():
                        if time.monotonic() - looked_at >= _SURVEY_SECONDS:
                            looked_at = time.monotonic()
                            with suppress(psycopg.errors.LockNotAvailable):
                                look(database)
                        confirmer.confirm(database)
                        done.wait(_CONFIRM_SECONDS)
            except Exception as error:
                if not done.is_set():
                    self._survey_error = error

        thread = threading.Thread(target=survey, name="survey", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _measure_slot(self, database: Database) -> int:
        slot = slots.read_slot(database, self._config.names.slot)
        self._reporter.figures.retained_wal_bytes = retained = slot.retained_bytes if slot else 0
        return retained

    def _guard_source(self) -> None:
        """A stopped capture still keeps its slot from filling the disk, and its publication from blocking writes."""
        if self._memory.created_for is None:
            return
        name = self._config.names.slot
        with self._source.server.connect() as database:
            # On another server, a slot of this name is someone else's.
            if not (self._memory.source and slots.is_database(database, self._memory.source)):
                return
            if self._measure_slot(database) > self._config.source.slot.max_retained_wal_bytes:
                log.warning("the slot holds more than maxRetainedWal, so it is dropped; a resync follows", slot=name)
                slots.free_slot(database, name, self._config.graph)
                self._memory.slot_released = True
                self._reporter.set_out_of_sync(
                    {name: f"Slot {name} passed maxRetainedWal and was dropped; a resync follows."}
                )
                self._reporter.save()
                slots.drop_slot(database, name)
            self._catalog = self._catalog or SourceCatalog(self._config.names, self._source.publisher(self._memory))
            self._catalog.refresh(database)
