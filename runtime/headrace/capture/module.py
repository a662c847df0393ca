"""Capture as a process: one session wires the source to the change topic, and a stopped one still guards the source."""

import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from cryptography.fernet import Fernet
from pydantic_core import to_json

from headrace.capture.commands.routes import CaptureCommands
from headrace.capture.connector import SourceConnector
from headrace.capture.monitor import Monitor
from headrace.capture.publishing.publisher import publication_missing
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.ranges.server import RangeServer
from headrace.capture.ranges.workers import start_workers
from headrace.capture.requests import listen
from headrace.capture.slot import slots
from headrace.capture.slot.replication import PublicationUnseen, open_stream
from headrace.capture.slot.standbys import Confirmer, SlotAdvanceDue
from headrace.capture.startup import Startup, went_back
from headrace.capture.streaming.announcer import Announcer
from headrace.capture.streaming.failures import Failures
from headrace.capture.streaming.framer import Framer
from headrace.capture.streaming.progress import Progress
from headrace.capture.streaming.pump import Pump
from headrace.capture.streaming.transformer import Transformer
from headrace.logs import log
from headrace.module.reporter import Reporter
from headrace.module.supervisor import Interrupted, Supervisor
from headrace.policy.continuity import HistoryDiverged, Replay, source_id
from headrace.policy.errors.exceptions import HeadraceError, Unreachable
from headrace.policy.errors.failed_change import FailedChange
from headrace.policy.errors.handlers import HandlerPolicy
from headrace.spec.handler import Action, Edge
from headrace.spec.module import CaptureConfig
from headrace.stream.reader import FrameReader
from headrace.stream.records import to_kafka
from headrace.stream.sender import Sender
from headrace.stream.topics import Topics
from headrace.stream.writer import FrameWriter
from headrace.threads import background


class Capture:
    def __init__(self, config: CaptureConfig, secrets: Path, reporter: Reporter) -> None:
        self._config = config
        self._reporter = reporter
        self._memory = reporter.state.capture
        self._source = SourceConnector(config, secrets)
        self._supervisor = Supervisor(config, reporter, Edge.SOURCE_CAPTURE, config.source)
        self._startup = Startup(config, self._supervisor)
        self._progress = Progress()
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

        monitor = Monitor(self._source, catalog, self._progress, self._reporter)

        def check() -> None:
            watch.check()
            self._supervisor.check_interrupt()
            if monitor.error:
                raise monitor.error

        def record(failed: FailedChange) -> None:
            key, value, headers = to_kafka(failed, to_json(failed.vector), identity, "", record_limit)
            records.send(names.error_topic, value, key=key, headers=headers)
            if failed.action != Action.CONTINUE:
                records.flush()

        frames, records = (stack.enter_context(closing(Sender(kafka, check))) for _ in range(2))
        checkpoint = start.checkpoint
        writer = FrameWriter(frames, names.topic, config.graph, start.offset, checkpoint, frame_limit)
        policy = HandlerPolicy(config.handlers, config.resume_token, checkpoint.skips)
        identity = source_id(config.graph, checkpoint.source.system_id, checkpoint.source.database_oid)
        failures, framer = Failures(policy, self._reporter, identity, record), Framer(writer, records, policy)
        replay = Replay(start.slot_lsn, checkpoint.lsn, checkpoint.last_commit)
        requests = stack.enter_context(listen(kafka, config))
        self._progress.restart()
        stream = stack.enter_context(open_stream(replication, names.slot, list(catalog.publications)))
        transformer = Transformer(catalog, database, failures, replay)
        pump = Pump(stream, transformer, framer, self._progress, self._reporter)
        announcer = Announcer(framer, transformer, lambda: requests.frame_version)
        tasks = stack.enter_context(start_workers(server, config.copying.parallelism))
        ranges = RangeServer(server, catalog, requests.ranges, tasks, pump, failures, config.copying, self._bounds_key)
        stack.callback(ranges.close)

        announcer.send_whole(catalog.latest, start.gap)
        writer.flush()
        startup.confirm_started()
        monitoring = partial(monitor.run, pump, Confirmer(stream, start.slot_lsn))
        stack.enter_context(background("monitor", monitoring, join=True))
        try:
            while True:
                pump.step(is_awaited=ranges.is_busy)
                if pump.is_past_repeats:
                    self._supervisor.progressed(waiting_for=monitor.standby_obstacle)
                if pump.is_past_repeats and pump.is_between_transactions:
                    if requests.wants_catalog:
                        requests.wants_catalog = False
                        announcer.send_whole(catalog.refresh(database))
                    announcer.send_changes(announced := catalog.latest)
                    ranges.serve(database, announced)
                    pump.send_position(announcer.awaited_lsn)
        except Exception as error:
            if not (isinstance(error, Unreachable) and error.report.edge == Edge.CAPTURE_QUEUE):
                # What came before the failure is delivered, and the appliers let go of what will not be finished.
                monitor.error = None
                with suppress(HeadraceError):
                    framer.abandon_unit()
                    writer.flush()
            self._reporter.behind_since = self._reporter.behind_since or time.time()
            raise

    def _bounds_key(self) -> str:
        self._memory.bounds_key = self._memory.bounds_key or Fernet.generate_key().decode()
        return self._memory.bounds_key

    def _guard_source(self) -> None:
        """A stopped capture still keeps its slot from filling the disk, and its publication from blocking writes."""
        if self._memory.created_for is None:
            return
        name = self._config.names.slot
        with self._source.server.connect() as database:
            # On another server, a slot of this name is someone else's.
            if not (self._memory.source and slots.is_database(database, self._memory.source)):
                return
            self._reporter.figures.retained_wal_bytes = retained = slots.retained_bytes(database, name)
            if retained > self._config.source.slot.max_retained_wal_bytes:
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
