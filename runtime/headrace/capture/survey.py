"""Reads the selected tables' definitions from the source's catalog."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from psycopg import sql

from headrace.capture.selection import Selection
from headrace.module.database import Database
from headrace.rows import Column, Relation
from headrace.spec.tables import TableName


class SourceColumn(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int
    type_name: str
    not_null: bool
    generated: str
    """s for stored, v for virtual, or empty."""
    number: int
    version: int
    backfill: str | None


@dataclass
class SourceTable:
    oid: int
    schema: str
    relname: str
    parent: int | None
    kind: str
    logged: bool
    replica_identity: str
    identity_columns: list[str]
    primary_key: list[str]
    file: int
    written_by: int
    attached_by: int
    owner: str
    owned: bool
    readable: bool
    hides_rows: bool
    rows_estimated: int
    columns: list[SourceColumn] = field(default_factory=list)
    leaves: list["SourceTable"] = field(default_factory=list)

    @property
    def name(self) -> TableName:
        return TableName(self.schema, self.relname)

    @property
    def rows(self) -> sql.Composable:
        """The table in a FROM clause: with its partitions, but without tables that merely inherit from it."""
        return sql.SQL("{}" if self.kind == "p" else "ONLY {}").format(sql.Identifier(*self.name))

    def relation(self, sent: list[str]) -> Relation:
        full = self.replica_identity == "f"
        columns = tuple(
            Column(it.name, it.type_oid, it.type_modifier, full or it.name in self.identity_columns)
            for it in self.columns
            if it.name in sent
        )
        return Relation(self.oid, self.name, full, columns)


_KEY_COLUMNS = """
    ARRAY(SELECT a.attname::text FROM pg_index i
          JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::int2[])[:i.indnkeyatts - 1])
          WHERE i.indrelid = c.oid AND {} ORDER BY array_position(i.indkey::int2[], a.attnum))
"""
_IS_IDENTITY = """i.indisvalid AND i.indimmediate
    AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"""
_TABLES = f"""
    SELECT c.oid, n.nspname::text, c.relname::text, h.inhparent, c.relkind::text, c.relpersistence = 'p',
           c.relreplident::text, {_KEY_COLUMNS.format(_IS_IDENTITY)}, {_KEY_COLUMNS.format("i.indisprimary")},
           c.relfilenode, c.xmin::text::int8, coalesce(h.xmin::text::int8, 0),
           pg_get_userbyid(c.relowner)::text, pg_has_role(c.relowner, 'USAGE'),
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
           row_security_active(c.oid), greatest(c.reltuples, 0)::int8
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_inherits h ON h.inhrelid = c.oid AND c.relispartition
    WHERE (c.relkind IN ('r', 'p') OR c.relispartition AND c.relkind = 'f')
      AND c.relpersistence <> 't' AND c.oid >= 16384
    ORDER BY 2, 3
"""
_COLUMNS = """
    SELECT a.attrelid, a.attname::text, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod), a.attnotnull,
           a.attgenerated::text, a.attnum, a.xmin::text::int8, a.attmissingval::text
    FROM pg_attribute a
    WHERE a.attrelid = ANY (%s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum
"""
_STAMP = """
    SELECT count(*), sum(x::text::int8), sum(rights) FROM (
        SELECT xmin, pg_has_role(relowner, 'USAGE')::int + has_table_privilege(oid, 'SELECT')::int
                     + (relrowsecurity AND row_security_active(oid))::int
        FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'
        UNION ALL SELECT xmin, 0 FROM pg_attribute WHERE attrelid = ANY (%s::oid[]) AND attnum > 0
        UNION ALL SELECT xmin, 0 FROM pg_namespace WHERE nspname !~ '^pg_'
        UNION ALL SELECT xmin, 0 FROM pg_index WHERE indrelid >= 16384 AND (indisprimary OR indisreplident)
        UNION ALL SELECT xmin, 0 FROM pg_inherits
        UNION ALL SELECT xmin, 0 FROM pg_publication
        UNION ALL SELECT xmin, 0 FROM pg_publication_rel
        UNION ALL SELECT xmin, 0 FROM pg_publication_namespace
    ) AS written(x, rights)
"""


def read_tables(database: Database, selection: Selection) -> list[SourceTable]:
    """The selected tables. A partition of a selected table is one of its leaves, not a table of its own."""
    every = {row[0]: SourceTable(*row) for row in database.execute(_TABLES)}
    children: dict[int | None, list[SourceTable]] = defaultdict(list)
    for table in every.values():
        children[table.parent].append(table)

    def leaves(table: SourceTable) -> list[SourceTable]:
        return [leaf for child in children[table.oid] for leaf in (leaves(child) if child.kind == "p" else [child])]

    def select(parent: int | None) -> list[SourceTable]:
        return [found for it in children[parent] for found in ([it] if it.name in selection else select(it.oid))]

    selected = select(None)
    for table in selected:
        table.leaves = leaves(table)
    for oid, *column in database.execute(_COLUMNS, [[table.oid for table in selected]]):
        every[oid].columns.append(SourceColumn(*column))
    return selected


def catalog_stamp(database: Database, tables: list[SourceTable]) -> object:
    """A cheap value that changes with any DDL that could matter."""
    return database.execute(_STAMP, [[table.oid for table in tables]]).fetchone()
