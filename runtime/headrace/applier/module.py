"""An applier as a process: one session wires the change topic to the target, and a stopped one measures its lag."""

import time
from contextlib import ExitStack
from pathlib import Path

from headrace.applier.commands import ApplierCommands
from headrace.applier.errands import Errands
from headrace.applier.feed import Feed
from headrace.applier.recorder import Recorder
from headrace.applier.roster import Roster
from headrace.applier.session import Session
from headrace.applier.target import Target
from headrace.module.reporter import Reporter
from headrace.module.supervisor import Supervisor
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig
from headrace.stream import pgoutput
from headrace.stream.reader import BAD_RECORD, FrameReader
from headrace.stream.sender import open_sender
from headrace.stream.topics import Topics

_CREATION_SECONDS = 10
_MEASURE_SECONDS = 10


class Applier:
    def __init__(self, config: ApplierConfig, secrets: Path, reporter: Reporter) -> None:
        self._config = config
        self._reporter = reporter
        self._target = Target(config, secrets)
        settings = [config.target.connection, config.target.mappings, config.target.options]
        abort = reporter.state.abort
        if abort and abort.error.reason == BAD_RECORD and " has format version " in abort.error.message:
            # Release 0.1.0 took a later frame for a bad one. Its abort ends here, and excuses no record.
            reporter.state.abort = None
        self._supervisor = Supervisor(config, reporter, Edge.APPLIER_TARGET, settings)
        self._errands = Errands()
        self._is_first_session = True
        self._retention_ms = -1
        self._idle_until = 0
        self._excused = 0
        self._measured_at = 0.0
        self.commands = ApplierCommands(self._target, self._supervisor, self._errands).by_name()

    def run(self) -> None:
        self._supervisor.run(self._session, self._measure_lag)

    def _session(self) -> None:
        config, names, supervisor = self._config, self._config.names, self._supervisor
        self._idle_until = 0
        with ExitStack() as stack:
            kit = stack.enter_context(self._target.writing())
            position, kafka = kit.ledger.position, self._target.kafka()
            topics = Topics(kafka)
            needed = [names.topic, names.error_topic, *[names.conflict_topic] * config.target.options.save_to_kafka]
            # Capture makes the topics, at the graph's first start and at a resume.
            while not (position.topic_id or topics.await_creation([*needed, names.control_topic], 1)):
                supervisor.check_interrupt()
            topics.await_creation(needed, _CREATION_SECONDS * self._is_first_session)
            self._is_first_session = False
            watch = stack.enter_context(topics.watch([*needed, names.control_topic]))
            self._retention_ms = topics.limits(names.topic).retention_ms
            limit = min(topics.limits(it).record_bytes for it in needed[1:])
            reader = FrameReader(kafka, stack.enter_context(kafka.consumer()), names.topic)
            if position.topic_id != watch.ids[0]:
                # A new target that is to be copied has no use for what came before.
                starts_at_end = position.topic_id is None and config.target.initial_copy
                kit.ledger.move_to_topic(watch.ids[0])
                position.offset, self._excused = reader.watermarks()[starts_at_end], 0

            def check() -> None:
                watch.check()
                supervisor.check_interrupt()
                self._measure_retention()

            def ask(request: bytes) -> None:
                sender.send(names.control_topic, request, partition=0)
                sender.flush()

            sender = stack.enter_context(open_sender(kafka, check, {"linger.ms": 2, "compression.type": "lz4"}))
            if supervisor.lifted and supervisor.lifted.error.reason == BAD_RECORD:
                self._excused = reader.watermarks()[1]
            feed = Feed(reader, kit.ledger, config.graph, check, self._excused)
            roster = Roster(config, kit, supervisor, self._errands, ask)
            recorder = Recorder(config, kit.ledger, kit.conflicts, sender, limit)
            Session(config, supervisor, kit, feed, roster, recorder, self._errands).run()

    def _measure_retention(self) -> None:
        used = self._reporter.lag_seconds * 100_000 / self._retention_ms if self._retention_ms > 0 else 0
        self._reporter.figures.retention_used_percent = min(100, int(used))

    def _measure_lag(self) -> None:
        """Looks for the oldest transaction that waits, until there is one."""
        self._measure_retention()
        if time.monotonic() - self._measured_at < _MEASURE_SECONDS or (
            self._reporter.behind_since and self._retention_ms > 0
        ):
            return
        self._measured_at, topic, kafka = time.monotonic(), self._config.names.topic, self._target.kafka()
        if not self._idle_until:
            with self._target.reading() as kit:
                self._idle_until = kit.ledger.position.offset
            self._retention_ms = Topics(kafka).limits(topic).retention_ms
        with kafka.consumer() as consumer:
            reader = FrameReader(kafka, consumer, topic)
            reader.seek(self._idle_until)
            while not self._reporter.behind_since and (frame := reader.read(1)):
                if begin := next((it for it in frame.messages if it[0] == pgoutput.BEGIN), None):
                    self._reporter.behind_since = pgoutput.unix_time(pgoutput.decode_begin(begin))
                self._idle_until = frame.header.offset
