"""Decides how the changes of a relation are written to the target, or why none of them can be."""

from collections.abc import Collection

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
        self, relation: Relation, facts: TableFacts | None = None, arriving: Tables = (), stopped: Tables = ()
    ) -> Route:
        """`arriving` and `stopped` are as for `is_waiting`."""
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
        # A foreign key cannot be checked against a table that is waiting for its rows.
        constraints = [
            it
            for it in table.constraints
            if not self.is_waiting(it.other_table, stopped, arriving) and (it.validated or not arriving)
        ]
        if (state := self._store.tables.get(name)) and state.need and not arriving:
            # What its own rows break is looked for once all of them are there.
            constraints = [it for it in constraints if not it.on_new_rows]
        is_shared = any(it.follows_key for it in bound.output.columns) and self.sharing.is_shared(name, table)
        forms = {oid: it.form for oid, it in facts.types.items()}
        return Plan(relation, bound, table, skipped, constraints, forms, is_shared)

    def present_route(self, name: str, facts: TableFacts | None = None) -> Route:
        """For the table in the shape that the source's catalog last gave."""
        return self.route((facts or self._store.tables[name].facts).relation(TableName.parse(name)), facts)

    def is_waiting(self, table: TableName | None, stopped: Tables, arriving: Tables = ()) -> bool:
        """The `stopped` tables are about to wait. The `arriving` ones are in the copy that is being applied."""
        states, feeders = self._store.tables, self._store.feeders(table) if table else ()
        return any(
            states[it].need or states[it].facts.withheld or it in stopped for it in feeders if it not in arriving
        )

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
