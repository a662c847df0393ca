"""Whether a table of the target holds rows that another source table, or another graph, has put there."""

from functools import cached_property

from headrace.applier.definitions import TargetTable
from headrace.applier.ledger import TABLES, Ledger
from headrace.applier.tracking import TableState
from headrace.module.compose import compose
from headrace.module.database import one

_METADATA_SCHEMAS = """
    SELECT n.nspname::text, c.relowner, has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = %s AND c.relkind = 'r'
    AND ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid) @> '{graph, target, target_table, state}'
"""
_MAY_INSERT = "SELECT bool_or(has_table_privilege(it, %s::oid, 'INSERT')) FROM unnest(%s::oid[]) it"


class Sharing:
    """It reads of the other graphs once, so it serves for one transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def is_shared(self, name: str, table: TargetTable) -> bool:
        ledger, (fed, strangers) = self._ledger, self._other_graphs
        state = ledger.tables[name]
        others = (ledger.tables[it] for member in table.family for it in ledger.feeders(member) if it != name)
        if any(_has_rows_beside(other, state) for other in others) or any(str(it) in fed for it in table.family):
            return True
        return bool(strangers and one(ledger.database, _MAY_INSERT, [table.oids[0], strangers]))

    @cached_property
    def _other_graphs(self) -> tuple[set[str], list[int]]:
        """The tables that they feed, and the roles of those whose metadata this role may not read."""
        ledger, fed, strangers = self._ledger, set[str](), []
        for schema, owner, is_readable in ledger.database.execute(_METADATA_SCHEMAS, [TABLES]).fetchall():
            if not is_readable:
                strangers.append(owner)
                continue
            query = compose(
                "SELECT target_table FROM {tables} WHERE ({elsewhere} OR (graph, target) <> ({graph}, {target}))"
                " AND (state -> 'joined' = 'true' OR state -> 'gone' = 'false')",
                tables=ledger.own(TABLES, schema),
                elsewhere=schema != ledger.schema,
                **ledger.key,
            )
            fed.update(it for (it,) in ledger.database.execute(query))
        return fed, strangers


def _has_rows_beside(other: TableState, state: TableState) -> bool:
    if other.gone:
        # Its rows stay on the target. They are ours if it lives on under our name, or as one of our partitions.
        return other.joined and other.facts.oid not in (state.facts.oid, *state.facts.partitions)
    return other.joined or other.destination == state.destination
