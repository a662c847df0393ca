"""An applier as a process: one session wires the change topic to the target, and a stopped one measures its lag."""

import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from headrace.applier.commands.routes import applier_commands
from headrace.applier.connector import TargetConnector
from headrace.applier.errors.recorder import Recorder
from headrace.applier.jobs import CommandJobs
from headrace.applier.session import Session
from headrace.applier.state.store import MetadataStore
from headrace.applier.topic.feed import Feed
from headrace.applier.topic.latest_catalog import latest_catalog
from headrace.applier.topic.retention import Retention
from headrace.module.reporter import Reporter
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.reader import BAD_RECORD, FrameReader
from headrace.stream.sender import Sender
from headrace.stream.topics import Topics

_CREATION_SECONDS = 10
_MEASURE_SECONDS = 10
_READ_SECONDS = 2


class Applier:
    def __init__(self, config: ApplierConfig, secrets: Path, reporter: Reporter) -> None:
        self._config = config
        self._reporter = reporter
        self._target = TargetConnector(config, secrets)
        settings = [config.target.connection, config.target.mappings, config.target.options]
        abort = reporter.state.abort
        if abort and abort.error.reason == BAD_RECORD and " has format version " in abort.error.message:
            # Release 0.1.0 took a later frame for a bad one. Its abort ends here, and excuses no record.
            reporter.state.abort = None
        self._supervisor = Supervisor(config, reporter, Edge.APPLIER_TARGET, settings)
        self._jobs = CommandJobs(config.target.name, reporter)
        self._is_first_session = True
        self._retention = Retention(config.names.topic)
        self._store: MetadataStore | None = None
        """The last session's."""
        self._idle_until: int | None = None
        self._stopped_at = 0
        self._excused = 0
        self._measured_at = 0.0
        self.commands = applier_commands(self._target, self._supervisor, self._jobs)

    def run(self) -> None:
        self._supervisor.run(self._session, self._measure_lag)

    def _session(self) -> None:
        config, names, supervisor = self._config, self._config.names, self._supervisor
        self._idle_until = None
        with ExitStack() as stack:
            stack.callback(self._clear_progress)
            self._store = store = stack.enter_context(self._target.writing())
            position, kafka = store.position, self._target.kafka()
            topics = Topics(kafka)
            needed = [names.topic, names.error_topic, *[names.conflict_topic] * config.target.options.save_to_kafka]
            # Capture makes the topics, at the graph's first start and at a resume.
            while not (position.topic_id or topics.await_creation([*needed, names.control_topic], 1)):
                supervisor.check_interrupt()
            topics.await_creation(needed, _CREATION_SECONDS * self._is_first_session)
            self._is_first_session = False
            watch = stack.enter_context(topics.watch([*needed, names.control_topic]))
            topics.limits(names.topic)  # Refuses a topic that is unfit.
            limit = min(topics.limits(it).record_bytes for it in needed[1:])
            reader = FrameReader(kafka, stack.enter_context(kafka.consumer()), names.topic)
            if position.topic_id != watch.ids[0]:
                # A new target that is to be copied has no use for what came before.
                starts_at_end = position.topic_id is None and config.target.initial_copy
                position.start_at(watch.ids[0], reader.watermarks()[starts_at_end])
                self._excused = 0
            stack.enter_context(self._retention.measuring(kafka, topics, lambda: store.position.offset))

            def check() -> None:
                watch.check()
                supervisor.check_interrupt()
                self._report_retention()

            def ask(request: bytes) -> None:
                sender.send(names.control_topic, request, partition=0)
                sender.poll()

            sender = stack.enter_context(closing(Sender(kafka, check, {"linger.ms": 2, "compression.type": "lz4"})))
            if supervisor.lifted and supervisor.lifted.error.reason == BAD_RECORD:
                self._excused = reader.watermarks()[1]
            feed = Feed(reader, store, config.graph, check, self._excused)
            recorder, planner = Recorder(config, store, sender, limit), self._target.planner(store)
            read_catalog = partial(latest_catalog, kafka, names.topic, check)
            Session(
                config, supervisor, store, planner, feed, recorder, self._jobs, ask, read_catalog, self._target.connect
            ).run()

    def _clear_progress(self) -> None:
        figures = self._reporter.figures
        figures.comparing = figures.copying = None
        figures.audit = figures.audit and figures.audit.model_copy(update={"current": None})

    def _report_retention(self) -> None:
        self._reporter.figures.retention_used_percent = self._retention.used_percent(self._reporter.behind_since)

    def _measure_lag(self) -> None:
        """Sizes what waits, and looks for its oldest transaction until there is one."""
        reporter = self._reporter
        self._report_retention()
        if (reporter.is_lag_known or reporter.behind_since) and time.monotonic() - self._measured_at < _MEASURE_SECONDS:
            return
        self._measured_at, topic, kafka = time.monotonic(), self._config.names.topic, self._target.kafka()
        try:
            if self._idle_until is None:
                self._idle_until = self._stopped_at = self._applied_offset()
            self._retention.measure(kafka, Topics(kafka), self._stopped_at)
            self._report_retention()
            if reporter.behind_since:
                return
            with kafka.consumer() as consumer:
                reader, since = FrameReader(kafka, consumer, topic), reporter.behind_since
                end = reader.watermarks()[1]
                reader.seek(self._idle_until)
                while not since and reader.offset < end and (frame := reader.read(_READ_SECONDS)):
                    if begin := next((it for it in frame.messages if it[0] == pgoutput.BEGIN), None):
                        since = pgoutput.unix_time(pgoutput.decode_begin(begin))
                    self._idle_until = frame.header.offset
                reporter.behind_since, reporter.is_lag_known = since, reader.offset >= end
        except HeadraceError:
            reporter.is_lag_known = False
            raise

    def _applied_offset(self) -> int:
        if self._store:
            return self._store.committed.offset
        with self._target.reading() as store:
            return store.position.offset
