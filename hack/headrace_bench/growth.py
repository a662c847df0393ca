"""What one piece of work costs at its size, and at ten times that."""

from dataclasses import asdict, dataclass
from statistics import median

from headrace_bench.growth_workloads import Growth
from headrace_bench.headrace_run import MODULES, Headrace
from headrace_bench.results import Series
from headrace_bench.stage import staged
from headrace_bench.trials import Trial
from headrace_lab import Lab

FACTOR = 10
# The labels of a part's processes begin so. The broker and the supervisor are left out, being busy whatever happens.
PARTS = {name: f"headrace {name}" for name in MODULES} | {side: f"{side} " for side in ("source", "target")}


@dataclass(frozen=True)
class Cost:
    size: int
    series: Series

    @property
    def parts(self) -> dict[str, float]:
        """The median CPU seconds of each module, and of its backends on each server. Nothing after a failure."""
        if self.series.failure:
            return {}
        return {part: round(median(self._cpu_by_run(prefix)), 2) for part, prefix in PARTS.items()}

    @property
    def cpu_seconds(self) -> float | None:
        return round(sum(self.parts.values()), 2) if self.parts else None

    def _cpu_by_run(self, prefix: str) -> list[float]:
        runs = (run.processes.items() for run in self.series.runs)
        return [sum(usage.cpu_seconds for label, usage in run if label.startswith(prefix)) for run in runs]


@dataclass(frozen=True)
class GrowthOutcome:
    growth: Growth
    costs: list[Cost]
    """The smaller size first."""

    @property
    def ratio(self) -> float | None:
        small, large = (cost.cpu_seconds for cost in self.costs)
        return large / small if small and large is not None else None

    def as_json(self) -> dict[str, object]:
        return {
            "workload": self.growth.name,
            "summary": self.growth.summary,
            "size_in": self.growth.unit,
            "ratio": self.ratio,
            "sizes": [
                {"size": cost.size, "cpu_seconds": cost.cpu_seconds, "parts": cost.parts} | asdict(cost.series)
                for cost in self.costs
            ],
        }


def measure_growth(lab: Lab, growth: Growth, scale: float, runs: int, patience: float) -> GrowthOutcome:
    def cost_at(size: int) -> Cost:
        with staged(lab, growth.at(size)) as stage:
            (series,) = Trial(stage, runs, patience).run([(Headrace, variant) for variant in stage.workload.variants])
        return Cost(size, series)

    size = max(1, round(growth.size * scale))
    return GrowthOutcome(growth, [cost_at(size), cost_at(size * FACTOR)])
