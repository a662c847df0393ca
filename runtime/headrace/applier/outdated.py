"""Tells a change that the source has since made obsolete from one that is really at fault.

A backlog holds rows as they were before a migration, which the target may have had too. Such rows are no reason to
abort: their table is resynced from the source as it is now.
"""

from collections.abc import Callable, Iterable

from headrace.applier.kit import Kit
from headrace.applier.rulings import Case
from headrace.applier.source_changes import follow
from headrace.applier.tracking import TableState
from headrace.spec.handler import ErrorType, Subtype
from headrace.spec.tables import TableName
from headrace.stream.messages import Catalog, CopyStart, TableFacts

_CAUSE = "it was altered while changes of it were on their way"


class Outdated:
    def __init__(self, kit: Kit, read_catalog: Callable[[], Catalog | None]) -> None:
        """`read_catalog` gives the source's catalog as it is now, or None if capture does not answer."""
        self._kit = kit
        self._ledger = kit.ledger
        self._read_catalog = read_catalog

    def review_change(self, case: Case) -> Case | None:
        """Returns the case to abort on, or None once a table has been marked for its resync."""
        name, failure = str(case.source), case.failure
        if self._ledger.tables[name].need:
            return None
        if case.relation is None or (latest := self._read_catalog()) is None:
            return case
        state, facts = self._ledger.tables[name], latest.tables.get(name)
        if facts is None:
            is_renamed = any(it.oid == state.facts.oid for it in latest.tables.values())
            return self._resync([name]) if is_renamed or failure.is_of_table else case
        related = self._related(case)
        flowing = [it for table in related for it in self._ledger.feeders(table) if not self._ledger.tables[it].need]
        if obsolete := [it for it in [name, *flowing] if self._has_moved_on(it, case, latest)]:
            return self._resync(obsolete)
        newcomers = (it for other, it in latest.tables.items() if other not in self._ledger.tables)
        if any(self._kit.router.mappings.destination(it.destination) in related for it in newcomers):
            return self._resync([name])
        if not facts.membership or facts.relation(case.source) == case.relation:
            return case
        misfit = self._kit.router.route(facts.relation(case.source), facts=facts).failure
        if misfit:
            return case._replace(failure=misfit) if failure.is_of_table else case
        types = [
            [it[:3] for it in shape.columns if it.name == failure.column]
            for shape in (case.relation, facts.relation(case.source))
        ]
        return self._resync([name]) if failure.is_of_table or types[0] != types[1] else case

    def review_copy(self, start: CopyStart, names: Iterable[str], offset: int) -> bool:
        """Returns whether any table of a failed copy has been altered since, and is now to be copied afresh."""
        latest = self._read_catalog()
        altered = [it for it in names if latest and _definition(latest.tables.get(it)) != _definition(start.tables[it])]
        for name in altered:
            self._ledger.edit(name).require("resync", _CAUSE, after=offset + 1)
        return bool(altered)

    def _resync(self, names: list[str]) -> Case | None:
        for name in names:
            self._ledger.edit(name).require("resync", _CAUSE)
        return None

    def _related(self, case: Case) -> set[TableName]:
        """The tables at the other end of the foreign key that failed."""
        table = self._kit.definitions.get(case.destination)
        rules = table.rules if table else ()
        return {it.other_table for it in rules if it.other_table and it.constraint == case.failure.constraint}

    def _has_moved_on(self, name: str, case: Case, latest: Catalog) -> bool:
        failure, facts = case.failure, latest.tables.get(name)
        if facts is None:
            return any(it.oid == self._ledger.tables[name].facts.oid for it in latest.tables.values())
        state = self._ledger.tables[name].model_copy(deep=True)
        follow(state, facts, latest)
        newer = {name for name, made_by in facts.constraints.items() if (made_by - case.commit.xid) % 2**32 < 2**31}
        # The two sides may name a constraint differently. A resync would settle a clash of keys by overwriting a row.
        may_be_any = failure.subtype in (Subtype.CHECK, Subtype.FK)
        if state.need or failure.constraint in newer or (newer and may_be_any):
            return True
        if failure.is_of_table:
            return False
        return bool(state.source_changes) or (failure.type == ErrorType.CONSTRAINT and self._lost_rows(name, state))

    def _lost_rows(self, name: str, state: TableState) -> bool:
        """Whether rows went with a partition, and so may be in the way on the target or have no place there."""
        log, table = state.partition_log, self._kit.definitions.get(state.destination)
        is_suspect = bool(state.keeps_leftovers or log.suspects or log.strays.keys() - state.facts.partitions.keys())
        return is_suspect and table is not None and not self._kit.router.sharing.is_shared(name, table)


def _definition(facts: TableFacts | None) -> object:
    if facts is None:
        return None
    return facts.oid, facts.columns, facts.types, facts.constraints, facts.partitions.keys()
