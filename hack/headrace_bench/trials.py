"""Timing the contenders, in each of the ways that the package's docstring describes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from headrace_bench.contender import Contender, ContenderError
from headrace_bench.copy_trials import SET_ASIDE, CopyTrial
from headrace_bench.headrace_run import Headrace
from headrace_bench.latency import PingLoad
from headrace_bench.results import Run, Series
from headrace_bench.stage import Backlog, Stage
from headrace_bench.usage import Meter
from headrace_bench.workload import Variant
from headrace_lab import LabError, wait_until
from headrace_lab.programs import announce

Entrant = tuple[Callable[[Stage, Variant], Contender], Variant]

POLL_SECONDS = 0.005
COPY_POLL_SECONDS = 0.02
SAMPLE_SECONDS = 0.1
IDLE_SECONDS = 5
CHURN_SECONDS = 10
WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Trial:
    stage: Stage
    runs: int
    patience: float
    """Seconds after which a contender is given up on."""

    def run(self, entrants: Sequence[Entrant]) -> list[Series]:
        lineup = [(kind(self.stage, variant), Series(variant.name)) for kind, variant in entrants]
        if self.stage.workload.method == "drain":
            self._drain_in_turn(lineup)
        else:
            methods = {"copy": self._copy, "latency": self._latency, "idle": self._idle, "churn": self._churn}
            measure = (methods | {"verify": self._verify}).get(self.stage.workload.method, self._beside_stream)
            for contender, series in lineup:
                with _failure_noted(series):
                    series.runs.extend(measure(contender))
        return [series for _, series in lineup]

    def _drain_in_turn(self, lineup: Sequence[tuple[Contender, Series]]) -> None:
        def each(step: Callable[[Contender, Series], object]) -> None:
            for contender, series in lineup:
                if not series.failure:
                    with _failure_noted(series):
                        step(contender, series)
                    if series.failure:
                        contender.withdraw()  # or it would take CPU from the others

        transactions = self.stage.workload.transactions
        with ExitStack() as running:
            each(lambda contender, _: running.enter_context(contender))
            for contender, _ in lineup:
                running.callback(contender.release)  # all of them, before the first target is dropped
            each(lambda contender, _: self._await(contender, contender.is_streaming))
            for size in (max(1, round(transactions * WARM_UP_SHARE)), *[transactions] * self.runs):
                each(lambda contender, _: contender.hold())
                if any(not series.failure for _, series in lineup):
                    each(partial(self._drain, self.stage.write_backlog(size)))
        for _, series in lineup:
            del series.runs[:1]  # the warm-up

    def _drain(self, backlog: Backlog, contender: Contender, series: Series) -> None:
        contender.prepare_for(backlog)
        meter, walsenders = Meter(contender), contender.walsenders()
        contender.release()
        seconds = self._await(contender, contender.has_caught_up, meter)
        if not walsenders <= contender.walsenders():
            raise ContenderError("it was held past its own time-out and had to reconnect; lower --scale")
        changes = (backlog.last - backlog.first + 1) * self.stage.workload.changes_per_transaction
        series.runs.append(Run(changes / seconds, seconds, meter.finish()))
        contender.check()

    def _copy(self, contender: Contender) -> Iterator[Run]:
        rows, source = self.stage.workload.rows, self.stage.source
        for _ in range(self.runs):
            source.settle()
            with contender:
                self._await(contender, lambda: source.rows("SELECT slot_name FROM pg_replication_slots"))
                meter = Meter(contender)
                last_row = partial(contender.target.value, "SELECT id FROM accounts WHERE id = %s", rows)
                seconds = self._await(contender, last_row, meter)
                usage = meter.finish()
                contender.check()
            yield Run(rows / seconds, seconds, usage)

    def _verify(self, contender: Contender) -> Iterator[Run]:
        assert isinstance(contender, Headrace)
        with contender:
            self._await(contender, contender.is_streaming)
            self._catch_up(contender)
            for _ in range(self.runs):
                contender.target.run(self.stage.workload.damage, rows=self.stage.workload.rows)
                meter = Meter(contender)
                with contender.command("verify", "--repair", "--yes") as command:
                    seconds = self._await(contender, lambda: command.poll() is not None, meter)
                usage = meter.finish()
                contender.check()
                yield Run(self.stage.workload.rows / seconds, seconds, usage)

    def _beside_stream(self, contender: Contender) -> Iterator[Run]:
        assert isinstance(contender, Headrace)
        method = self.stage.workload.method
        for _ in range(self.runs):
            self.stage.source.run(SET_ASIDE * (method in ("join", "kill")))
            with contender:
                yield getattr(
                    CopyTrial(self.stage, contender, partial(self._await, contender, interval=COPY_POLL_SECONDS)),
                    method,
                )()

    def _latency(self, contender: Contender) -> Iterator[Run]:
        with self._streaming(contender):
            for _ in range(self.runs):
                meter = Meter(contender)
                with PingLoad(self.stage, contender.target) as load:
                    seconds = self._await(contender, load.poll, meter, interval=0.002)
                usage = meter.finish()
                self._catch_up(contender)
                yield Run(load.percentile_ms(99), seconds, usage)

    def _idle(self, contender: Contender) -> Iterator[Run]:
        with self._streaming(contender):
            for _ in range(self.runs):
                meter = Meter(contender)
                time.sleep(IDLE_SECONDS)  # the window being measured
                usage = meter.finish()
                own = contender.own_processes().values() or usage
                yield Run(100 * max(usage[label].cpu_seconds for label in own) / IDLE_SECONDS, IDLE_SECONDS, usage)
            self._catch_up(contender)

    def _churn(self, contender: Contender) -> Iterator[Run]:
        def window() -> Run:
            meter = Meter(contender)
            for _ in range(CHURN_SECONDS):
                self.stage.source.run(self.stage.workload.churn)
                time.sleep(1)  # the pace being measured
                meter.sample()
            usage = meter.finish()
            busiest = max(usage[label].cpu_seconds for label in contender.own_processes().values())
            return Run(100 * busiest / CHURN_SECONDS, CHURN_SECONDS, usage)

        with contender:
            self._await(contender, contender.is_streaming)
            self.stage.mark()
            self._await(contender, contender.has_caught_up)
            window()  # to settle
            for _ in range(self.runs):
                yield window()
            self.stage.write_backlog(self.stage.workload.transactions)
            self._catch_up(contender)

    @contextmanager
    def _streaming(self, contender: Contender) -> Iterator[None]:
        # The rows of the contender before are not in this one's stream.
        self.stage.source.run("TRUNCATE bench_markers, pings RESTART IDENTITY")
        with contender:
            self._await(contender, contender.is_streaming)
            self._catch_up(contender)
            yield

    def _catch_up(self, contender: Contender) -> None:
        self.stage.mark()
        self._await(contender, contender.has_caught_up)
        contender.check()

    def _await(
        self,
        contender: Contender,
        done: Callable[[], object],
        meter: Meter | None = None,
        interval: float = POLL_SECONDS,
    ) -> float:
        """Return the seconds that it took."""
        started = next_sample = time.perf_counter()

        def poll() -> object:
            nonlocal next_sample
            if finished := done():
                return finished
            if time.perf_counter() >= next_sample:
                contender.raise_if_stopped()
                if meter:
                    meter.sample()
                next_sample = time.perf_counter() + SAMPLE_SECONDS
            return None

        wait_until(poll, contender.name, self.patience, interval)
        return time.perf_counter() - started


@contextmanager
def _failure_noted(series: Series) -> Iterator[None]:
    """One contender's failure costs the others nothing."""
    try:
        yield
    except LabError as error:
        series.failure = str(error)
        announce(f"{series.contender} failed: {error}")
