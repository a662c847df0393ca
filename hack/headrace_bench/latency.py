"""A steady load of one-row transactions, and how long each takes to show on a target."""

import math
import subprocess
from typing import Self

from headrace_bench.database import Database
from headrace_bench.stage import Stage
from headrace_lab import LabError

RATE = 1000
CLIENTS = 10
PING = "INSERT INTO pings DEFAULT VALUES;\n"
ARRIVALS = "SELECT id, extract(epoch FROM clock_timestamp() - sent_at)::float8 FROM pings WHERE id > %s"


class PingLoad:
    def __init__(self, stage: Stage, target: Database, rate: int = RATE, more: str = "") -> None:
        """`more` is a pgbench script for the rest of each transaction."""
        self._rate = rate
        self._script = f"BEGIN;\n{PING}{more}\nCOMMIT;\n" if more else PING
        self._source = stage.source
        self._target = target
        self._per_client = math.ceil(stage.workload.transactions / CLIENTS)
        self._delays: dict[int, float] = {}
        # Clients commit out of order, so a poll must begin at the lowest id that has not been seen.
        self._seen_up_to: int = self._source.value("SELECT coalesce(max(id), 0) FROM pings")

    def poll(self) -> bool:
        """Note the rows that have arrived, and tell whether all have."""
        if self._pgbench.poll():
            raise LabError(f"pgbench ended with status {self._pgbench.returncode}")
        for number, seconds in self._target.rows(ARRIVALS, self._seen_up_to):
            self._delays.setdefault(number, seconds)
        while self._seen_up_to + 1 in self._delays:
            self._seen_up_to += 1
        return len(self._delays) == self._per_client * CLIENTS

    def percentile_ms(self, percent: int) -> float:
        delays = sorted(self._delays.values())
        return 1000 * delays[math.ceil(len(delays) * percent / 100) - 1]

    def __enter__(self) -> Self:
        load = [f"--rate={self._rate}", f"--client={CLIENTS}", f"--transactions={self._per_client}"]
        uri = self._source.server.uri_for(self._source.name)
        argv = ["pgbench", "--no-vacuum", "--protocol=prepared", "--file=-", *load, uri]
        self._pgbench = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert self._pgbench.stdin
        with self._pgbench.stdin as script:
            script.write(self._script.encode())
        return self

    def __exit__(self, *_: object) -> None:
        self._pgbench.kill()
        self._pgbench.wait()
