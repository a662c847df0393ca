"""CPU time and peak memory of a contender's processes, over one run."""

from contextlib import suppress
from dataclasses import dataclass

import psutil

from headrace_bench.contender import Contender


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_rss_mb: float


@dataclass
class _Reading:
    label: str
    cpu_at_start: float
    cpu: float = 0
    peak_rss: int = 0


class Meter:
    """Sampled, because a process that ends during the run, as a copy worker does, cannot be asked afterwards."""

    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        self._readings: dict[psutil.Process, _Reading] = {}
        self.sample()
        for reading in self._readings.values():
            reading.cpu_at_start = reading.cpu

    def sample(self) -> None:
        for process, label in self._contender.processes().items():
            with suppress(psutil.NoSuchProcess), process.oneshot():
                times, rss = process.cpu_times(), process.memory_info().rss
                reading = self._readings.setdefault(process, _Reading(label, cpu_at_start=0))
                reading.label = label  # a child that was caught before its exec had its parent's
                reading.cpu = times.user + times.system
                reading.peak_rss = max(reading.peak_rss, rss)

    def finish(self) -> dict[str, Usage]:
        """Processes that share a label are added up."""
        self.sample()
        totals: dict[str, Usage] = {}
        for reading in self._readings.values():
            so_far = totals.get(reading.label, Usage(0, 0))
            totals[reading.label] = Usage(
                round(so_far.cpu_seconds + reading.cpu - reading.cpu_at_start, 2),
                round(so_far.peak_rss_mb + reading.peak_rss / 1e6, 1),
            )
        return totals
