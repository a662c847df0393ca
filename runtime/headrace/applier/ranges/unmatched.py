"""Finds the rows that only the target has, in a table whose ranges cannot be found there by their bounds.

Every row of the target is listed first, and each range then strikes out the rows that have its keys. A row that is
still listed at the end, and has not been written since, was there all along and in no range.
"""

import uuid
from typing import NamedTuple

from psycopg import sql

from headrace.applier.planning.plans import Plan
from headrace.applier.ranges.scopes import looked_up
from headrace.applier.state.store import MetadataStore
from headrace.applier.target.search_path import users_path
from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.database import Database, one
from headrace.spec.base import fingerprint

_BLOCKS_AT_ONCE = 256
_ROWS_AT_ONCE = 5_000
_BLOCKS = """
    SELECT coalesce(max(pg_relation_size(it)), 0) / current_setting('block_size')::int8,
           count(*) FILTER (WHERE pg_relation_size(it) > %s * current_setting('block_size')::int8)
    FROM unnest(%s::oid[]) it
"""
_SAME_ROW = sql.SQL("t.ctid = s.place AND t.tableoid = s.part AND t.xmin = s.written_by")


class Unmatched(NamedTuple):
    """A table that changes only within the caller's transactions."""

    name: sql.Identifier
    next_block: int | None = 0
    """None once every row is listed."""
    is_durable: bool = False

    @classmethod
    def temporary(cls) -> "Unmatched":
        return cls(sql.Identifier("pg_temp", f"headrace_unmatched_{uuid.uuid4().hex}"))

    @classmethod
    def of_resync(cls, store: MetadataStore, table: str) -> "Unmatched":
        """It outlasts a restart, if the role may make tables in the metadata schema."""
        if not one(store.database, "SELECT has_schema_privilege(%s, 'CREATE')", [store.schema]):
            return cls.temporary()
        return cls(store.own(f"unmatched_{fingerprint(store.key, table)}"), is_durable=True)

    def list_more(self, database: Database, plan: Plan) -> "Unmatched":
        start = self.next_block or 0
        if not start:
            self.drop(database)
            template = "CREATE TABLE {} (part oid, place tid, written_by xid, PRIMARY KEY (part, place))"
            database.execute(compose(template, self.name))
        blocks, partitions = database.execute(_BLOCKS, [start, plan.table.oids]).fetchall()[0]
        end = start + max(1, _BLOCKS_AT_ONCE // max(1, partitions))
        template = "INSERT INTO {} SELECT tableoid, ctid, xmin FROM {} WHERE ctid >= {}::tid AND ctid < {}::tid"
        with users_path(database, plan.table.runs_users_code):
            database.execute(compose(template, self.name, plan.table.rows, f"({start},0)", f"({end},0)"), prepare=False)
        return self._replace(next_block=end if end < blocks else None)

    def strike_out(self, database: Database, scope: Sql) -> None:
        template = (
            "DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT (SELECT u.ctid FROM {0} u"
            " WHERE u.part = t.tableoid AND u.place = t.ctid) FROM {1}))"
        )
        database.execute(compose(template, self.name, scope).as_bytes(database), prepare=False)

    def take_some(self, database: Database, plan: Plan) -> Sql | None:
        """A scope of rows that were left over, which are then off the list. None once it is empty."""
        template = (
            "WITH taken AS (DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {0} LIMIT {1})) RETURNING *)"
            " SELECT json_agg(taken)::text FROM taken"
        )
        taken = one(database, compose(template, self.name, _ROWS_AT_ONCE))
        wanted = compose("pg_catalog.json_to_recordset({}) s(part oid, place tid, written_by xid)", taken)
        return looked_up(plan, wanted, _SAME_ROW) if taken else None

    def drop(self, database: Database) -> None:
        database.execute(compose("DROP TABLE IF EXISTS {}", self.name))
