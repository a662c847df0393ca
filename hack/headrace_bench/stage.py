"""A workload's source database, and the template from which each contender's target is made."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from headrace_bench.database import Database
from headrace_bench.workload import Workload
from headrace_lab import Lab

PUBLICATION = "bench"
MARKERS = "CREATE TABLE bench_markers (id bigint PRIMARY KEY)"


@dataclass(frozen=True)
class Backlog:
    """A range of transaction numbers."""

    first: int
    last: int


@dataclass
class Stage:
    lab: Lab
    workload: Workload
    source: Database
    template: Database
    transactions_written: int = 0
    markers_written: int = 0
    _digests: dict[tuple[str, str | None], tuple[Any, ...]] = field(default_factory=dict)

    @property
    def changes_written(self) -> int:
        return self.transactions_written * self.workload.changes_per_transaction

    def write_backlog(self, transactions: int) -> Backlog:
        backlog = Backlog(self.transactions_written + 1, self.transactions_written + transactions)
        loop = f"""
            DO $loop$ DECLARE i bigint; k bigint; BEGIN
                FOR number IN {{first}}..{{last}} LOOP i := number; {self.workload.transaction} COMMIT; END LOOP;
            END $loop$"""
        self.source.run("SET synchronous_commit = off")
        self.source.run(loop, rows=self.workload.rows, first=backlog.first, last=backlog.last)
        self.transactions_written = backlog.last
        self.mark()
        self.source.settle()
        return backlog

    def mark(self) -> int:
        """Commit a marker row, and with it flush all that came before. Return its id."""
        self._digests.clear()
        self.markers_written += 1
        self.source.run("RESET synchronous_commit")
        self.source.run("INSERT INTO bench_markers VALUES ({id})", id=self.markers_written)
        return self.markers_written

    def digest(self, table: str, query: str | None) -> tuple[Any, ...]:
        """The source's digest, computed once for all contenders."""
        if (table, query) not in self._digests:
            self._digests[table, query] = self.source.digest(table, query)
        return self._digests[table, query]


@contextmanager
def staged(lab: Lab, workload: Workload) -> Iterator[Stage]:
    def load(database: Database, rows: int) -> None:
        database.run(f"SET maintenance_work_mem = '512MB'; {MARKERS}; {workload.setup}", rows=rows)
        for step in workload.further_setup:
            database.run(step)
        # Fresh rows lack hint bits, and whoever read them first would pay for setting those.
        database.run("VACUUM (FREEZE, ANALYZE)")

    with Database(lab.source) as source, Database(lab.target) as template:
        with ThreadPoolExecutor() as pool:
            list(pool.map(load, (source, template), (workload.rows, 0 if workload.begins_empty else workload.rows)))
        source.run(f"CREATE PUBLICATION {PUBLICATION} FOR TABLES IN SCHEMA public")
        # Whatever the statistics say of a table that is still growing, the backlog's writer should use its key.
        source.run("SET enable_seqscan = off; SET jit = off")
        yield Stage(lab, workload, source, template)
