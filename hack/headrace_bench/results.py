"""The figures, and their summaries."""

from dataclasses import asdict, dataclass, field
from statistics import median

from headrace_bench.usage import Usage
from headrace_bench.workload import Method, Workload

UNITS: dict[Method, str] = {
    "drain": "changes/s",
    "copy": "rows/s",
    "verify": "rows/s",
    "join": "ms at p99",
    "kill": "rows sent twice, for each kill",
    "resync": "bytes through Kafka in a million",
    "throttle": "% of the limit",
    "audit": "% of a connection",
    "latency": "ms at p99",
    "idle": "% of a core",
    "churn": "% of a core",
}


@dataclass(frozen=True)
class Run:
    value: float
    seconds: float
    processes: dict[str, Usage]


@dataclass
class Series:
    """One contender's runs. After a failure it has no figure, whatever earlier runs gave."""

    contender: str
    runs: list[Run] = field(default_factory=list)
    failure: str | None = None

    @property
    def values(self) -> list[float]:
        return [] if self.failure else sorted(run.value for run in self.runs)

    def usage(self) -> dict[str, Usage]:
        """For each process, the median of its CPU time and the highest of its peaks."""
        readings: dict[str, list[Usage]] = {}
        for run in self.runs:
            for label, usage in run.processes.items():
                readings.setdefault(label, []).append(usage)
        return {
            label: Usage(median(usage.cpu_seconds for usage in usages), max(usage.peak_rss_mb for usage in usages))
            for label, usages in readings.items()
        }


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    series: list[Series]

    @property
    def unit(self) -> str:
        return UNITS[self.workload.method]

    def relative(self, series: Series) -> float | None:
        """The median against the subscription's or, where there is none, against the first contender's."""
        baseline = next((other for other in self.series if other.contender == "native"), self.series[0])
        if len(self.series) > 1 and series.values and baseline.values and median(baseline.values):
            return median(series.values) / median(baseline.values)
        return None

    def as_json(self) -> dict[str, object]:
        workload = self.workload
        return {
            "workload": workload.name,
            "summary": workload.summary,
            "unit": self.unit,
            "rows": workload.rows,
            "changes": workload.transactions * workload.changes_per_transaction,
            "contenders": [
                {"median": median(series.values) if series.values else None, "relative": self.relative(series)}
                | asdict(series)
                for series in self.series
            ],
        }


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
