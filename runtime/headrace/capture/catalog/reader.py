"""Reads the selected tables' definitions from the source's catalog, and reads again only those that have changed.

It takes no lock on any of them. The caller holds one snapshot throughout, so that a table's file and its columns are
never of different moments.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from headrace.capture.catalog.selection import Selection
from headrace.capture.catalog.tables import Attachment, Entry, SourceColumn, SourceTable
from headrace.module.postgres.catalog_watch import BUCKET_OIDS, Dependents, bucket_of
from headrace.module.postgres.database import Database
from headrace.module.postgres.types import FIRST_USER_OID, Types

_KEY_COLUMNS = """
    ARRAY(SELECT a.attname::text FROM pg_index i
          JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::int2[])[:i.indnkeyatts - 1])
          WHERE i.indrelid = c.oid AND {} ORDER BY array_position(i.indkey::int2[], a.attnum))
"""
_IS_IDENTITY = """i.indisvalid AND i.indimmediate
    AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"""
# ATTACH PARTITION rewrites the row of every column, so one that is as old as the table shows PARTITION OF.
_TABLES = f"""
    SELECT c.oid, n.nspname::text, c.relname::text, n.oid, h.inhparent, c.relkind::text, c.relpersistence = 'p',
           c.relreplident::text, {_KEY_COLUMNS.format(_IS_IDENTITY)}, {_KEY_COLUMNS.format("i.indisprimary")},
           c.relfilenode, c.xmin::text::int8, (SELECT xmin::text::int8 FROM pg_type WHERE oid = c.reltype), c.relnatts,
           pg_get_userbyid(c.relowner)::text,
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
           row_security_active(c.oid), greatest(c.reltuples, 0)::int8,
           (SELECT json_object_agg(name, made_by) FROM (
                SELECT conname, xmin::text::int8 FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'f')
                UNION ALL SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid), xmin::text::int8 FROM pg_index
                          WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) made(name, made_by)),
           (SELECT json_agg(json_build_array(prpubid::int8, oid::int8, prattrs::int2[], prqual IS NOT NULL))
            FROM pg_publication_rel WHERE prrelid = c.oid),
           (SELECT json_build_array(h.xmin::text::int8, h.cmin::text::int8,
                       CASE WHEN first.xmin = h.xmin THEN first.cmin::text::int8 ELSE -1 END,
                       EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0
                               AND a.xmin = first.xmin AND a.cmin = first.cmin))
            FROM pg_attribute first WHERE h.inhparent IS NOT NULL AND (first.attrelid, first.attnum) = (c.oid, -1))
    FROM unnest(%s::int8[], %s::int8[]) wanted(low, high)
    JOIN pg_class c ON c.oid BETWEEN low::oid AND high::oid JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_inherits h ON h.inhrelid = c.oid AND c.relispartition AND NOT h.inhdetachpending
    WHERE (c.relkind IN ('r', 'p') OR c.relispartition AND c.relkind = 'f')
      AND c.relpersistence <> 't' AND c.oid >= 16384 AND (n.nspname, c.relname) <> ('headrace', 'publications_made')
"""
_COLUMNS = """
    SELECT a.attrelid, a.attname::text, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod), a.attnotnull,
           a.attgenerated::text, a.attnum, a.xmin::text::int8, a.attmissingval::text,
           (SELECT hashtext(adbin::text) FROM pg_attrdef
            WHERE a.attgenerated <> '' AND (adrelid, adnum) = (a.attrelid, a.attnum)), a.attcollation
    FROM unnest(%s::oid[]) wanted(oid) JOIN pg_attribute a ON a.attrelid = wanted.oid
    WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum
"""
# A partitioned table keeps an added column's old value in its partitions only.
_BACKFILLS = """
    SELECT attrelid, attname::text, attmissingval::text
    FROM unnest(%s::oid[]) wanted(oid) JOIN pg_attribute ON attrelid = wanted.oid WHERE atthasmissing
"""


class TableReader:
    def __init__(self, selection: Selection) -> None:
        self.selected: dict[int, SourceTable] = {}
        """By oid. A partition of a selected table is one of its leaves, not a table of its own."""
        self.every: dict[int, SourceTable] = {}
        """Selected or not, and without their columns."""
        self._selection = selection
        self._in_bucket: dict[int, set[int]] = defaultdict(set)
        self._children: dict[int | None, set[int]] = defaultdict(set)
        self._type_users: Dependents[int] = Dependents()

    @property
    def tables(self) -> list[SourceTable]:
        return sorted(self.selected.values(), key=lambda it: it.name)

    def read(self, database: Database, buckets: set[int] | None = None) -> set[int]:
        """Returns the oids of the tables that have changed, come or gone; of all of them if `buckets` is None."""
        lows = [0] if buckets is None else [it * BUCKET_OIDS for it in buckets]
        highs = [2**32 - 1] if buckets is None else [it + BUCKET_OIDS - 1 for it in lows]
        rows = database.execute(_TABLES, [lows, highs], prepare=False).fetchall() if lows else []
        found = {row[0]: _table(*row) for row in rows}
        known = set(self.every) if buckets is None else {oid for it in buckets for oid in self._in_bucket[it]}
        touched = self._families(known | self._type_users.of(buckets or ()))
        altered = {oid for oid in known | found.keys() if buckets is None or self.every.get(oid) != found.get(oid)}
        self._replace(known, found)
        touched |= self._families(touched | found.keys())
        before = {oid: self.selected.pop(oid, None) for oid in touched}
        tops = (self.every[oid] for oid in touched if oid in self.every and self.every[oid].parent is None)
        chosen = {table.oid: table for top in tops for table in self._select(top, [])}
        if chosen:
            self._read_columns(database, chosen)
        self.selected |= chosen
        return altered | {oid for oid in touched if before[oid] != chosen.get(oid)}

    def _replace(self, known: set[int], found: dict[int, SourceTable]) -> None:
        for oid in known:
            self._children[self.every.pop(oid).parent].discard(oid)
            self._in_bucket[bucket_of(oid)].discard(oid)
        for oid, table in found.items():
            self.every[oid] = table
            self._children[table.parent].add(oid)
            self._in_bucket[bucket_of(oid)].add(oid)

    def _families(self, oids: set[int]) -> set[int]:
        """With every table of the same partition trees."""
        tops = set()
        for oid in oids:
            while oid in self.every and (parent := self.every[oid].parent):
                oid = parent
            tops.add(oid)
        return {oid for top in tops for oid in self._tree(top)}

    def _tree(self, oid: int) -> Iterator[int]:
        yield oid
        for child in self._children.get(oid, ()):
            yield from self._tree(child)

    def _select(self, table: SourceTable, above: list[SourceTable]) -> Iterator[SourceTable]:
        if table.name in self._selection:
            yield replace(table, ancestors=above, leaves=list(self._leaves(table, [])), columns=[], types={})
        else:
            for child in self._children.get(table.oid, ()):
                yield from self._select(self.every[child], [*above, table])

    def _leaves(self, table: SourceTable, between: list[SourceTable]) -> Iterator[SourceTable]:
        for child in (self.every[oid] for oid in sorted(self._children.get(table.oid, ()))):
            if child.kind == "p":
                yield from self._leaves(child, [*between, child])
            else:
                yield replace(child, ancestors=between)

    def _read_columns(self, database: Database, tables: dict[int, SourceTable]) -> None:
        roots = {leaf.oid: table.oid for table in tables.values() for leaf in table.leaves}
        filled = database.execute(_BACKFILLS, [list(roots)]).fetchall() if roots else []
        backfills = {(roots[leaf], name): value for leaf, name, value in filled}
        for oid, *fields in database.execute(_COLUMNS, [list(tables)], prepare=False):
            column = SourceColumn(*fields)
            tables[oid].columns.append(column._replace(backfill=backfills.get((oid, column.name), column.backfill)))
        own = [
            (table, it.type_oid) for table in tables.values() for it in table.columns if it.type_oid >= FIRST_USER_OID
        ]
        types = Types(database, (oid for _, oid in own))
        for table, oid in own:
            table.types[oid] = types.get(oid)
            self._type_users.add(table.oid, (it.defined_by for it in table.types[oid].walk() if it.kind in "ec"))


def read_tables(database: Database, selection: Selection) -> list[SourceTable]:
    reader = TableReader(selection)
    reader.read(database)
    return reader.tables


def _table(*row: Any) -> SourceTable:
    *plain, constraints, entries, attachment = row
    listed = {it[0]: Entry(*it[1:]) for it in entries or ()}
    fields: list[Any] = [*plain, constraints or {}, listed, attachment and Attachment(*attachment)]
    return SourceTable(*fields)
