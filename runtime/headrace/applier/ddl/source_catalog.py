"""Keeps the tables' states in step with the source's catalog, as the stream brings it, and with the mappings."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from headrace.applier.ddl.source_changes import follow, judge_new_columns
from headrace.applier.ddl.target_watch import TargetWatch
from headrace.applier.state.masking import recipes_of
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import EVERY_COLUMN, TableState
from headrace.applier.target.catalog import Definitions
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.stream.messages import Catalog, CatalogChange, TableFacts


@dataclass
class CatalogFollower:
    _store: MetadataStore
    _definitions: Definitions
    _mappings: Mappings
    _watch: TargetWatch
    _initial_copy: bool

    def follow_mappings(self) -> None:
        for name, state in self._store.tables.items():
            if state.was_not_copied is None and state.joined and not self._initial_copy:
                self._store.edit(name).was_not_copied = True
            self._note_recipes(name)
            self._place(name)

    def follow_catalog(self, catalog: Catalog, was_watched: bool) -> list[str]:
        """Returns the tables of which it shows changes to be missing."""
        store, gaps = self._store, []
        if isinstance(catalog, CatalogChange) and not store.position.has_catalog:
            return []
        # Before the others, whose facts still tell what a new table used to be.
        self._admit({name: it for name, it in catalog.tables.items() if name not in store.tables})
        for name, facts in catalog.tables.items():
            state = store.tables[name]
            if state.facts != facts or state.gone or state.is_locked:
                gaps += [name] * follow(store.edit(name), facts, catalog, was_watched)
                self._place(name)
                self._note_recipes(name)
                self._watch.forget_unsent_columns(state)
        for name in catalog.gone if isinstance(catalog, CatalogChange) else store.tables.keys() - catalog.tables.keys():
            if name in store.tables and not store.tables[name].gone:
                store.edit(name).gone = True
                store.edit(name).stop_fill()
        for name, state in store.unsettled().items():
            if state.partition_log.strays and not state.is_locked:
                store.edit(name).partition_log.look_for_strays(catalog)
        store.position.note_catalog()
        return gaps

    def review_pending(self) -> None:
        """Settles what had to wait until the stream had come as far as the catalog that told of it."""
        lsn = self._store.position.applied_lsn
        for name, state in self._store.unsettled().items():
            if state.partition_log.is_due(lsn):
                self._store.edit(name).judge_partitions(lsn)
            is_due = state.new_columns and not state.need and state.columns_added_at <= lsn
            if is_due and judge_new_columns(state, self._bind(state)):
                self._store.edit(name)

    @property
    def is_review_due(self) -> bool:
        lsn = self._store.position.applied_lsn
        return any(
            (0 < it.columns_added_at <= lsn and not it.need) or it.partition_log.is_due(lsn)
            for it in self._store.unsettled().values()
        )

    def _admit(self, tables: Mapping[str, TableFacts]) -> None:
        store, mappings = self._store, self._mappings
        later = store.position.has_catalog
        known = store.tables.items() if tables else ()
        former = {oid: name for name, it in known if it.joined for oid in (it.facts.oid, *it.facts.partitions)}
        uncopied = []
        for name, facts in tables.items():
            state = TableState(
                facts=facts,
                destination=mappings.destination(facts.destination),
                mapping=mappings.fingerprint(facts.destination),
                need="copy",
                may_wait=later and facts.by_pattern,
            )
            if facts.oid in former:
                _inherit(state, former[facts.oid], store.tables[former[facts.oid]])
            elif not later and not self._initial_copy and facts.membership:
                state.need, state.joined, state.was_not_copied = None, True, True
                uncopied.append((state, self._definitions.get(state.destination)))
            store.put(name, state)
            self._note_recipes(name)
        for state, table in uncopied:
            # Rolled back, so that the locks on thousands of tables do not add up.
            with store.database.transaction(force_rollback=True):
                state.had_own_rows = bool(table and table.has_rows(store.database))
        self._watch.distrust(tables)

    def _note_recipes(self, name: str) -> None:
        """A table that waits for a resync keeps those of the values that it still holds."""
        state, mappings = self._store.tables[name], self._mappings
        mapping = mappings.fingerprint(state.facts.destination)
        if mapping and state.facts.by_name.keys() - state.seen_columns:
            self._store.edit(name).seen_columns = sorted({*state.seen_columns, *state.facts.by_name})
        is_current = state.mapping == mapping
        if state.joined and (state.recipes is None or (is_current and not state.need)):
            recipes = recipes_of(state.facts, self._bind(state) if is_current else None)
            # While a mapping waits for a column, a new one may be the very column, under another name.
            is_waiting = mappings.absent_columns(state.facts.destination, state.facts.by_name)
            if recipes != state.recipes and not (is_waiting and state.recipes is not None):
                self._store.edit(name).recipes = recipes

    def _bind(self, state: TableState) -> BoundMapping | None:
        with suppress(MappingMismatch):
            return self._mappings.bind_present(state.facts.relation(state.facts.destination))
        return None

    def _place(self, name: str) -> None:
        """An edit of either side's mappings resyncs the table, wherever it now goes."""
        mappings, state = self._mappings, self._store.tables[name]
        destination = mappings.destination(state.facts.destination)
        mapping = mappings.fingerprint(state.facts.destination)
        if (destination, mapping) != (state.destination, state.mapping):
            if destination != state.destination:
                state.joined, state.target, state.recipes = False, None, None
            state.destination, state.mapping = destination, mapping
            state.require_for_columns({EVERY_COLUMN: "was mapped anew"}, "its mapping was edited")
            self._store.put(name, state)
            self._watch.distrust([name])


def _inherit(state: TableState, name: str, former: TableState) -> None:
    """It was renamed or detached, and the target's table may have been too, rows and all."""
    is_renamed = former.facts.oid == state.facts.oid
    state.require("resync", f"it was {'renamed' if is_renamed else 'detached'} on the source")
    state.need, state.missed_removals, state.detached_from = "resync", True, None if is_renamed else name
    if former.target and not former.had_own_rows:
        target = former.target
        state.inherited = [target.oid] if is_renamed else [*target.partitions, *target.former_partitions]
    if is_renamed:
        state.leftovers, state.keeps_leftovers = former.leftovers, former.keeps_leftovers
