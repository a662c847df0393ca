"""Measures copies, resyncs and the audit, as the package's docstring describes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from headrace.spec.handler import Edge
from headrace.stream.kafka import Kafka
from headrace.stream.messages import RANGE
from headrace.stream.ranges import Range
from headrace.stream.reader import FrameReader
from headrace_bench.headrace_run import MODULES, Headrace
from headrace_bench.latency import PingLoad
from headrace_bench.results import Run
from headrace_bench.stage import Stage
from headrace_bench.usage import Meter

RATE = 500
KILLS = 10
AUDIT_SECONDS = 40
THROTTLE = 8 * 2**20
UPDATE = "\\set id random(1, {rows})\nUPDATE accounts SET balance = balance + 1 WHERE id = :id;"
BUSY = (
    "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND backend_type = 'client backend' AND state <> 'idle'"
)
SET_ASIDE = """
    TRUNCATE bench_markers, pings, bystander RESTART IDENTITY; ALTER TABLE public.accounts SET SCHEMA aside;
    ALTER ROLE CURRENT_USER SET search_path = public, aside
"""
ACCOUNTS = "SELECT state FROM grdl.replicated_tables WHERE source_table = 'public.accounts'"


class Sent(NamedTuple):
    """What the change topic holds of ranges."""

    rows: int
    bytes: int
    """Before compression, with the digests."""
    seconds: float
    """From the first to the last."""


@dataclass(frozen=True)
class CopyTrial:
    """Each public method is one run."""

    stage: Stage
    headrace: Headrace
    wait: Callable[[Callable[[], object], Meter | None], float]

    def join(self) -> Run:
        with self._joining() as (load, meter):
            seconds = self.wait(lambda: load.poll() or self._is_copied(), meter)
            usage = meter.finish()
        return Run(load.percentile_ms(99), seconds, usage)

    def kill(self) -> Run:
        rows, began = self.stage.workload.rows, time.perf_counter()
        with self._joining() as (_, meter):
            for number in range(1, KILLS + 1):
                self.wait(partial(self._has_copied, rows * number // (KILLS + 1)), None)
                processes = self.headrace.own_processes().items()
                next(it for it, label in processes if label.endswith(MODULES[number % 2])).kill()
            self.wait(self._is_copied, None)
            usage = meter.finish()
        return Run((self._sent().rows - rows) / KILLS, time.perf_counter() - began, usage)

    def resync(self) -> Run:
        self.wait(self.headrace.is_streaming, None)
        self.headrace.target.run(self.stage.workload.damage, rows=self.stage.workload.rows)
        meter = Meter(self.headrace)
        with self.headrace.command("resync", "--yes", "--wait") as command:
            seconds = self.wait(lambda: command.poll() is not None, meter)
        usage, size = meter.finish(), self.stage.source.value("SELECT sum(octet_length(a::text)) FROM accounts a")
        self.headrace.check()
        return Run(1e6 * self._sent().bytes / size, seconds, usage)

    def throttle(self) -> Run:
        meter = Meter(self.headrace)
        seconds = self.wait(self.headrace.is_streaming, meter)
        usage, sent = meter.finish(), self._sent()
        self.headrace.check()
        return Run(100 * sent.bytes / sent.seconds / THROTTLE, seconds, usage)

    def audit(self) -> Run:
        self.wait(self.headrace.is_streaming, None)
        meter, end = Meter(self.headrace), time.perf_counter() + AUDIT_SECONDS
        samples: list[list[int]] = []

        def sample() -> bool:
            samples.append([it.value(BUSY, self.headrace.role) for it in (self.stage.source, self.headrace.target)])
            return time.perf_counter() > end

        seconds = self.wait(sample, meter)
        return Run(100 * max(map(sum, zip(*samples, strict=True))) / len(samples), seconds, meter.finish())

    @contextmanager
    def _joining(self) -> Iterator[tuple[PingLoad, Meter]]:
        """The table comes into the graph's schema once the load is running."""
        source, headrace = self.stage.source, self.headrace
        self.wait(headrace.is_streaming, None)
        load = PingLoad(self.stage, headrace.target, RATE, UPDATE.format(rows=self.stage.workload.rows))
        with source.server.connect(source.name) as writer, writer.transaction(), load:
            writer.execute("INSERT INTO bystander SELECT count(*) FROM bystander")
            source.run("ALTER TABLE aside.accounts SET SCHEMA public")
            yield load, Meter(headrace)
        self.stage.mark()
        self.wait(headrace.has_caught_up, None)
        headrace.check()

    def _has_copied(self, rows: int) -> bool:
        state = self.headrace.target.value(ACCOUNTS) or {}
        return bool((state.get("fill") or {}).get("rows", 0) > rows)

    def _is_copied(self) -> bool:
        state = self.headrace.target.value(ACCOUNTS)
        return bool(state and not state.get("need"))

    def _sent(self) -> Sent:
        kafka = Kafka({"bootstrap.servers": self.stage.lab.kafka.address}, Edge.QUEUE_APPLIER)
        rows, size, times = 0, 0, []
        with kafka.consumer() as consumer:
            reader = FrameReader(kafka, consumer, self.headrace.role)
            start, end = reader.watermarks()
            reader.seek(start)
            while reader.offset < end and (frame := reader.read(10)):
                for found in (Range.model_validate_json(it[1:]) for it in frame.messages if it[0] == RANGE):
                    rows += found.rows if found.digest is None else 0
                    size += sum(map(len, frame.messages))
                    times.append(reader.record_time)
        return Sent(rows, size, times[-1] - times[0])
