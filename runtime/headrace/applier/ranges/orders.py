"""Starts the comparisons that are wanted now: for commands, for copies, and one for each unproved table."""

from graphlib import CycleError, TopologicalSorter

from headrace.applier.jobs import CommandJob, CommandJobs
from headrace.applier.planning.sync_status import SyncStatus
from headrace.applier.ranges.comparer import Comparer
from headrace.applier.ranges.comparison import Comparison, Epoch, Purpose, standing_of
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import Fill, TableState
from headrace.spec.report import CopyProgress


class Orders:
    def __init__(
        self, store: MetadataStore, comparer: Comparer, jobs: CommandJobs, status: SyncStatus, mends: bool
    ) -> None:
        """`mends` holds for the unproved tables."""
        self._mends = mends
        self._store = store
        self._comparer = comparer
        self._jobs = jobs
        self._status = status
        self._copying: dict[str, Comparison] = {}
        self._held: dict[Comparison, list[Comparison]] = {}
        """The copies that wait for others."""
        self._checking: dict[str, Comparison] = {}
        self._tables_copied = self._rows_copied = 0
        self._verifying: dict[CommandJob, list[Comparison]] = {}
        self._proving: dict[str, Comparison] = {}
        self._tried: dict[str, object] = {}
        """How each table stood when its last comparison ended. Only a change is worth another."""

    def follow_jobs(self) -> None:
        for job in self._jobs.open.values():
            if not (job.action or job in self._verifying):
                purpose = Purpose.REPAIR if job.records else Purpose.VERIFY
                names = (it for it in job.tables if it not in job.results)
                # The last to be queued is first in the list, so that those which have ended come off its end.
                self._verifying[job] = [
                    self._start(it, purpose, job.mends, job if job.records else None) for it in names
                ][::-1]
        for job, comparisons in list(self._verifying.items()):
            while comparisons and (comparisons[-1].has_ended or job.done.is_set()):
                comparison = comparisons.pop()
                comparison.is_cancelled = True
                if comparison.result:
                    job.results[comparison.table] = comparison.result
                    job.unmended += [comparison.table] * comparison.needs_resync
                elif comparison.obstacle:
                    job.obstacles[comparison.table] = comparison.obstacle
            if not comparisons:
                del self._verifying[job]
                self._jobs.finish(job)

    def copy_tables(self) -> CopyProgress | None:
        store = self._store
        ended = [self._copying.pop(name) for name, it in list(self._copying.items()) if it.has_ended]
        new = {name: it for name, it in self._status.wanted().items() if name not in self._copying}
        for name, parents in self._parents_first(new):
            self._copying[name] = comparison = self._copy_of(name, new[name])
            self._held[comparison] = [self._copying[it] for it in parents if it in self._copying]
        for comparison in [it for it, parents in self._held.items() if all(parent.has_ended for parent in parents)]:
            del self._held[comparison]
            self._comparer.add(comparison)
        self._checking = {name: it for name, it in self._checking.items() if not it.has_ended}
        for name, state in store.unsettled().items():
            if name not in self._checking and self._status.may_be_checked(state):
                self._checking[name] = self._start(name, Purpose.CONSTRAINTS, False)
                self._checking[name].unchecked = state.unchecked
        if store.position.row_skips and not (self._copying or self._checking):
            store.position.forget_row_skips()
        return self._progress([it for it in ended if not store.tables[it.table].need])

    def _copy_of(self, name: str, state: TableState) -> Comparison:
        """It goes on from where the table's copy has come to."""
        fill = state.fill or Fill()
        comparison = Comparison(name, Purpose.COPY, True, fill.after)
        comparison.epoch = Epoch(state.doubts, []) if state.fill else None
        if fill.after:
            comparison.rows_before, comparison.may_remove = fill.rows, fill.may_remove
        if fill.after and fill.listed_files is not None:
            comparison.unmatched = Unmatched.of_resync(self._store, name)._replace(next_block=None)
            comparison.finds_by_keys, comparison.epoch = True, Epoch(state.doubts, fill.listed_files)
        return comparison

    def _parents_first(self, tables: dict[str, TableState]) -> list[tuple[str, set[str]]]:
        """A first copy waits for the tables that it refers to, so that each row is checked before a reader sees it."""
        parents = {
            name: set(self._status.parents(it)) - {name} if it.need == "copy" and not it.fill else set()
            for name, it in tables.items()
        }
        while True:
            try:
                return [(it, parents[it]) for it in TopologicalSorter(parents).static_order() if it in tables]
            except CycleError as error:
                parent, child = error.args[1][:2]
                parents[child].remove(parent)

    def _progress(self, ended: list[Comparison]) -> CopyProgress | None:
        if not self._copying:
            self._tables_copied = self._rows_copied = 0
            return None
        self._tables_copied += len(ended)
        self._rows_copied += sum(it.progress().rows_done for it in ended)
        under_way = [it.progress() for it in self._copying.values() if it.tally.rows]
        rows = self._rows_copied + sum(it.rows_done for it in under_way)
        # The size of a table is known only from its first range on.
        is_known = len(under_way) == len(self._copying)
        return CopyProgress(
            table=next(iter(self._copying)),
            tables_done=self._tables_copied,
            tables_total=self._tables_copied + len(self._copying),
            rows_done=rows,
            rows_estimated=is_known * (rows + sum(max(0, it.rows_estimated - it.rows_done) for it in under_way)),
        )

    def prove_tables(self) -> None:
        store = self._store
        for name in [name for name, it in self._proving.items() if it.has_ended]:
            comparison = self._proving.pop(name)
            if not comparison.is_cancelled:
                self._tried[name] = comparison.ended_at
        for name, state in store.unsettled().items():
            is_ready = not (state.need or state.is_locked or state.facts.withheld or state.new_columns)
            is_news = name not in self._proving and self._tried.get(name) != standing_of(state)
            if is_ready and is_news and state.open_doubt(name):
                self._proving[name] = self._start(name, Purpose.PROOF, self._mends)

    def _start(self, name: str, purpose: Purpose, mends: bool, job: CommandJob | None = None) -> Comparison:
        self._comparer.add(comparison := Comparison(name, purpose, mends, job=job))
        return comparison
