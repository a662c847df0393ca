"""Tells a change that the source has since made obsolete from one that is really at fault.

A backlog holds rows as they were before a migration, which the target may have had too. Such rows are no reason to
abort: their table is resynced from the source as it is now.
"""

from collections.abc import Callable

from headrace.applier.ddl.source_changes import follow, judge_new_columns
from headrace.applier.planning.failures import INCOMPLETE
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.policy.errors.failed_change import FailedChange
from headrace.spec.handler import ErrorType, Subtype
from headrace.spec.tables import TableName
from headrace.stream.messages import Catalog, TableFacts

_CAUSE = "it was altered while changes of it were on their way"


class Outdated:
    def __init__(self, store: MetadataStore, planner: Planner, read_catalog: Callable[[], Catalog | None]) -> None:
        """`read_catalog` gives the source's catalog as it is now, or None if capture does not answer."""
        self._planner = planner
        self._store = store
        self._read_catalog = read_catalog

    def review_change(self, failed: FailedChange) -> FailedChange | None:
        """Returns the change to abort on, or None once a table has been marked for its resync."""
        name, failure = str(failed.source), failed.failure
        if not self._store.tables[name].is_flowing:
            return None
        if failed.relation is None or (latest := self._read_catalog()) is None:
            return failed
        state, facts = self._store.tables[name], latest.tables.get(name)
        if facts is None:
            is_renamed = any(it.oid == state.facts.oid for it in latest.tables.values())
            return self._resync([name]) if is_renamed or failure.is_of_table else failed
        related = self._related(failed)
        flowing = [it for table in related for it in self._store.feeders(table) if self._store.tables[it].is_flowing]
        if obsolete := [it for it in [name, *flowing] if self._has_moved_on(it, failed, latest)]:
            return self._resync(obsolete)
        newcomers = (it for other, it in latest.tables.items() if other not in self._store.tables)
        if any(self._planner.mappings.destination(it.destination) in related for it in newcomers):
            return self._resync([name])
        if not facts.membership or facts.relation(failed.source) == failed.relation:
            return failed
        misfit = self._planner.present_route(name, facts).failure
        if misfit:
            return failed._replace(failure=misfit) if failure.is_of_table else failed
        shapes = failed.relation, facts.relation(failed.source)
        then, now = ([it[:3] for it in shape.columns if it.name == failure.column] for shape in shapes)
        return self._resync([name]) if failure.is_of_table or then != now else failed

    def was_altered(self, name: str) -> bool:
        """Whether the stream has yet to tell of DDL on the table."""
        latest = self._read_catalog()
        return bool(latest and _definition(latest.tables.get(name)) != _definition(self._store.tables[name].facts))

    def _resync(self, names: list[str]) -> FailedChange | None:
        for name in names:
            self._store.edit(name).require("resync", _CAUSE)
        return None

    def _related(self, failed: FailedChange) -> set[TableName]:
        """The tables at the other end of the foreign key that failed."""
        table = self._planner.definitions.get(failed.destination)
        constraints = table.constraints if table else ()
        return {it.other_table for it in constraints if it.other_table and it.name == failed.failure.constraint}

    def _has_moved_on(self, name: str, failed: FailedChange, latest: Catalog) -> bool:
        failure, facts = failed.failure, latest.tables.get(name)
        if facts is None:
            return any(it.oid == self._store.tables[name].facts.oid for it in latest.tables.values())
        state = self._store.tables[name].model_copy(deep=True)
        follow(state, facts, latest)
        if state.new_columns and isinstance(plan := self._planner.present_route(name, state.facts), Plan):
            judge_new_columns(state, plan.bound)
        if failure == INCOMPLETE:
            state.note_absent_row()
        newer = {name for name, made_by in facts.constraints.items() if (made_by - failed.commit.xid) % 2**32 < 2**31}
        # The two sides may name a constraint differently. A resync would settle a clash of keys by overwriting a row.
        may_be_any = failure.subtype in (Subtype.CHECK, Subtype.FK)
        if not state.is_flowing or failure.constraint in newer or (newer and may_be_any):
            return True
        if failure.is_of_table:
            return False
        return bool(state.source_changes) or (failure.type == ErrorType.CONSTRAINT and self._lost_rows(name, state))

    def _lost_rows(self, name: str, state: TableState) -> bool:
        """Whether rows went with a partition, and so may be in the way on the target or have no place there."""
        log, table = state.partition_log, self._planner.definitions.get(state.destination)
        is_suspect = bool(state.keeps_leftovers or log.suspects or log.strays.keys() - state.facts.partitions.keys())
        return is_suspect and table is not None and not self._planner.sharing.is_shared(name, table)


def _definition(facts: TableFacts | None) -> object:
    if facts is None:
        return None
    return facts.oid, facts.columns, facts.types, facts.constraints, facts.partitions.keys()
