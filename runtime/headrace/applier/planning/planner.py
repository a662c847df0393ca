"""Decides how the changes of a relation are written to the target, or why none of them can be."""

from collections.abc import Collection

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.planning.failures import misfit
from headrace.applier.planning.plans import Plan, Route, find_misfit
from headrace.applier.planning.sharing import Sharing
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.catalog import Definitions
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.rows import Relation
from headrace.spec.tables import TableName
from headrace.stream.messages import TableFacts

Tables = Collection[str]


class Planner:
    def __init__(self, store: MetadataStore, mappings: Mappings) -> None:
        self.definitions = Definitions(store.database)
        self.mappings = mappings
        self.sharing = Sharing(store)
        self._store = store

    def route(
        self, relation: Relation, facts: TableFacts | None = None, is_copy: bool = False, stopped: Tables = ()
    ) -> Route:
        """The `stopped` tables are about to wait for a copy."""
        name = str(relation.table)
        facts = facts or self._store.tables[name].facts
        destination = self.mappings.destination(facts.destination)
        skipped = self.mappings.skipped_opcodes(facts.destination)
        table = self.definitions.get(destination)
        try:
            bound = self._bind(name, relation._replace(table=facts.destination))
        except MappingMismatch as error:
            return Route(relation, destination, skipped, misfit("42703", str(error)))
        failure = find_misfit(bound, table, facts.unsent_columns)
        if failure or table is None:
            return Route(relation, destination, skipped, failure)
        state = self._store.tables.get(name)
        is_filling, checked = bool(state and state.need), table.constraints
        if state and state.fill and state.fill.pieces == "loaded":
            # Its rows are older than those of other tables.
            checked = []
        constraints = [
            it for it in checked if (it.validated or not (is_copy or is_filling)) and self._may_check(it, stopped)
        ]
        is_shared = any(it.follows_key for it in bound.output.columns) and self.sharing.is_shared(name, table)
        forms = {oid: it.form for oid, it in facts.types.items()}
        own_before, may_lack_rows = state.own_before if state else None, is_filling and not is_copy
        return Plan(relation, bound, table, skipped, constraints, forms, is_shared, own_before, may_lack_rows)

    def present_route(self, name: str, facts: TableFacts | None = None) -> Route:
        """For the table in the shape that the source's catalog last gave."""
        return self.route((facts or self._store.tables[name].facts).relation(TableName.parse(name)), facts)

    def is_waiting(self, table: TableName | None, stopped: Tables) -> bool:
        states = self._store.tables
        return any(states[it].need or states[it].facts.withheld or it in stopped for it in self._feeders(table))

    def _may_check(self, constraint: Constraint, stopped: Tables) -> bool:
        """A foreign key needs every row of the table that it refers to, and no stale row in the one that refers."""
        if constraint.on_new_rows:
            return not self.is_waiting(constraint.other_table, stopped)
        states = ((it, self._store.tables[it]) for it in self._feeders(constraint.other_table))
        return all(it.has_only_current_rows and not (it.facts.withheld or name in stopped) for name, it in states)

    def _feeders(self, table: TableName | None) -> list[str]:
        return self._store.feeders(table) if table else []

    def _bind(self, name: str, relation: Relation) -> BoundMapping:
        """A mapping may wait for a new column, as long as nothing passes in clear that was not doing so already."""
        state, columns = self._store.tables.get(name), [it.name for it in relation.columns]
        recipes = state.recipes.values() if state and state.recipes else ()
        known = {column for it in recipes if not it.is_computed_here for column in it.sent_as}
        is_awaited = self.mappings.absent_columns(relation.table, columns).isdisjoint(
            state.seen_columns if state else ()
        )
        is_safe = is_awaited and self.mappings.clear_columns(relation.table, columns) <= known
        return self.mappings.bind_present(relation) if is_safe else self.mappings.bind(relation)
