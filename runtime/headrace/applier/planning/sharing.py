"""Whether a table of the target holds rows that another source table, or another graph, has put there."""

from functools import cached_property

from headrace.applier.state.store import TABLES, MetadataStore
from headrace.applier.state.tables import TableState
from headrace.applier.target.tables import TargetTable
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import one

_METADATA_SCHEMAS = """
    SELECT n.nspname::text, c.relowner, has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = %s AND c.relkind = 'r'
    AND ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid) @> '{graph, target, target_table, state}'
"""
_MAY_INSERT = "SELECT bool_or(has_table_privilege(it, %s::oid, 'INSERT')) FROM unnest(%s::oid[]) it"


class Sharing:
    def __init__(self, store: MetadataStore) -> None:
        self._store = store

    def forget(self) -> None:
        """It reads of the other graphs once, which serves for one transaction."""
        vars(self).pop("_other_graphs", None)

    def is_shared(self, name: str, table: TargetTable) -> bool:
        store, (fed, strangers) = self._store, self._other_graphs
        state = store.tables[name]
        others = (store.tables[it] for member in table.family for it in store.feeders(member) if it != name)
        if any(_has_rows_beside(other, state) for other in others) or any(str(it) in fed for it in table.family):
            return True
        return bool(strangers and one(store.database, _MAY_INSERT, [table.oids[0], strangers]))

    @cached_property
    def _other_graphs(self) -> tuple[set[str], list[int]]:
        """The tables that they feed, and the roles of those whose metadata this role may not read."""
        store, fed, strangers = self._store, set[str](), []
        for schema, owner, is_readable in store.database.execute(_METADATA_SCHEMAS, [TABLES]).fetchall():
            if not is_readable:
                strangers.append(owner)
                continue
            query = compose(
                "SELECT target_table FROM {tables} WHERE ({elsewhere} OR (graph, target) <> ({graph}, {target}))"
                " AND (state -> 'joined' = 'true' OR state -> 'gone' = 'false')",
                tables=store.own(TABLES, schema),
                elsewhere=schema != store.schema,
                **store.key,
            )
            fed.update(it for (it,) in store.database.execute(query))
        return fed, strangers


def _has_rows_beside(other: TableState, state: TableState) -> bool:
    if other.gone:
        # Its rows stay on the target. They are ours if it lives on under our name, or as one of our partitions.
        return other.joined and other.facts.oid not in (state.facts.oid, *state.facts.partitions)
    return other.joined or other.destination == state.destination
