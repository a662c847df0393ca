"""The faults of the crash matrix. A hand-over is held still by a link, a lock or a signal, and then the blow falls."""

import shutil
import subprocess
from contextlib import contextmanager

CAPTURE, APPLIER = "capture", "applier/copy"
WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = 'headrace applier'"


class Faults:
    """Each public method is one fault. The pipeline reaches its servers through the three links."""

    def __init__(self, load, source_link, queue_link, target_link):
        self._load, self._pipeline = load, load.pipeline
        self._source_link, self._queue_link, self._target_link = source_link, queue_link, target_link

    def capture_killed_at_any_moment(self):
        self._load.large_next.set()
        self._load.await_written(1)
        self._pipeline.kill(CAPTURE)

    def capture_killed_before_kafka_has_its_frames(self):
        self._kill_unheard(CAPTURE, self._queue_link)

    def capture_killed_before_the_slot_is_confirmed(self):
        self._kill_on_slow_link(CAPTURE, self._source_link)

    def capture_killed_before_kafka_acknowledges(self):
        self._kill_on_slow_link(CAPTURE, self._queue_link)

    def capture_killed_and_its_frames_arrive_late(self):
        self._kill_and_deliver_late(CAPTURE, self._queue_link)

    def capture_frozen_until_replaced(self):
        self._freeze_until_replaced(CAPTURE)

    def applier_killed_at_any_moment(self):
        self._load.await_written(1)
        self._pipeline.kill(APPLIER)

    def applier_killed_between_two_tables(self):
        with self._applier_held_at("tally"):
            self._pipeline.kill(APPLIER)

    def applier_killed_between_data_and_position(self):
        with self._applier_held_at("grdl.positions"):
            self._pipeline.kill(APPLIER)

    def applier_killed_before_the_target_answers(self):
        self._kill_on_slow_link(APPLIER, self._target_link)

    def applier_killed_and_its_statements_arrive_late(self):
        self._kill_and_deliver_late(APPLIER, self._target_link)

    def applier_frozen_until_replaced(self):
        with self._applier_held_at("grdl.positions"):
            self._pipeline.process(APPLIER).suspend()
        self._freeze_until_replaced(APPLIER)

    def source_restarted(self):
        self._pipeline.source.server.restart()

    def source_killed(self):
        self._crash(self._pipeline.source.server)

    def target_restarted(self):
        self._pipeline.target.server.restart()

    def target_killed(self):
        self._crash(self._pipeline.target.server)

    def links_reset(self):
        for link in (self._source_link, self._queue_link, self._target_link):
            link.cut()

    def kafka_restarted(self):
        self._pipeline.kafka.restart()

    def kafka_killed(self):
        self._crash(self._pipeline.kafka)

    def links_drop_packets(self):
        """The old connections never work again, and nothing tells the modules so."""
        for link in (self._source_link, self._queue_link, self._target_link):
            link.black_hole(new_connections=False)
        self._load.await_flowing()
        for link in (self._source_link, self._queue_link, self._target_link):
            link.heal()

    def _crash(self, server):
        server.kill()
        server.start()

    def _kill_unheard(self, module, link):
        link.black_hole()
        self._load.large_next.set()
        self._load.await_written(10)
        self._pipeline.kill(module)
        link.cut()
        link.heal()

    def _kill_on_slow_link(self, module, link):
        link.delay = 0.3
        self._load.large_next.set()
        self._load.await_written(12)
        self._pipeline.kill(module)
        link.cut()
        link.delay = 0

    def _kill_and_deliver_late(self, module, link):
        link.black_hole(new_connections=False)
        self._load.await_written()
        before = self._pipeline.process(module).pid
        self._pipeline.kill(module)
        self._await_successor(module, before)
        link.heal()

    def _await_successor(self, module, before):
        pipeline = self._pipeline
        pipeline.until(lambda: pipeline.process(module).pid != before)
        state = pipeline.module_file(module, "state.json")
        instance = pipeline.process(module).environ()["HEADRACE_INSTANCE"]
        pipeline.until(lambda: instance in (text := state.read_text()) and '"Healthy"' in text, may_abort=False)

    @contextmanager
    def _applier_held_at(self, table):
        target = self._pipeline.target
        with target.connect() as holder, holder.transaction():
            holder.execute(f"RESET ROLE; LOCK {table} IN SHARE MODE")
            self._pipeline.until(lambda: target.admin(WAITING))
            yield

    def _freeze_until_replaced(self, module):
        """As when a node is cut off and its pod is started elsewhere. The one that wakes must give way."""
        pipeline, folder = self._pipeline, self._pipeline.folder / "replacement"
        frozen = pipeline.process(module)
        frozen.suspend()
        folder.mkdir(exist_ok=True)
        command = frozen.cmdline()
        for option in ("--state-file", "--endpoint-file"):
            at = command.index(option) + 1
            command[at] = shutil.copy(command[at], folder)
        with pipeline.log_file.open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log) as replacement:
            try:
                self._load.await_written()
                self._load.await_flowing()
                frozen.resume()
                pipeline.until(lambda: not frozen.is_running())
                # The run now starts a third, to which the replacement gives way in its turn.
                pipeline.until(lambda: replacement.poll() is not None)
            finally:
                replacement.kill()


NAMES = [name for name in vars(Faults) if not name.startswith("_")]
