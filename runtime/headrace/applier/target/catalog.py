"""Reads the target's tables from its catalog, and keeps each definition until DDL changes it."""

import re
from collections.abc import Iterable
from typing import Any

from psycopg import sql

from headrace.applier.constraints.deferrable import read_deferrable
from headrace.applier.constraints.foreign_keys import read_foreign_keys
from headrace.applier.target.tables import Check, Index, TargetColumn, TargetTable
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import Database, generic_plans, one
from headrace.spec.tables import TableName, quote

_LITERAL = re.compile(r"""('([^']|'')*'|[\d.]+|true|false)(::[\w ."\[\]]+(\([\d,]+\)[\w \[\]]*)?)?""")
_OF_A_LENGTH = ("bpchar", "varchar", "bit", "varbit")
_TABLE = """
    SELECT tree, relkind = 'p',
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree) AND tgenabled IN ('A', 'R'))
           OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ANY (tree) AND ev_enabled IN ('A', 'R')),
           ARRAY(SELECT oid::regclass::text FROM pg_class
                 WHERE oid = ANY (tree) AND relkind = 'r' AND relpersistence <> 'p'),
           ARRAY(SELECT ARRAY[nspname, relname]::text[] FROM pg_class f JOIN pg_namespace n ON n.oid = f.relnamespace
                 WHERE f.oid = ANY (tree || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid))))
    FROM pg_class c,
         LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE level > 0)) t(tree)
    WHERE c.oid = to_regclass(%s) AND relkind IN ('r', 'p')
"""
_COLUMNS = """
    SELECT a.attname::text, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod),
           EXISTS (SELECT FROM pg_attribute
                   WHERE attrelid = ANY (%(oids)s::oid[]) AND attname = a.attname AND attnotnull),
           a.attgenerated <> '', a.attidentity = 'a', a.atthasdef OR a.attidentity <> ''
               OR EXISTS (SELECT FROM pg_type WHERE oid = a.atttypid AND typdefault IS NOT NULL),
           (SELECT max(attmissingval::text) FROM pg_attribute
            WHERE attrelid = ANY (%(oids)s::oid[]) AND attname = a.attname AND atthasmissing),
           (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (a.attrelid, a.attnum)),
           a.attcollation
    FROM pg_attribute a
    WHERE a.attrelid = %(oid)s::oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_INDEXES = """
    SELECT c.relname::text, i.indisprimary,
           (i.indisunique OR i.indisexclusion) AND i.indimmediate
               AND (i.indrelid = %(oid)s::oid OR NOT c.relispartition),
           i.indrelid = %(oid)s::oid AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL AND keys.ordinary
               AND c.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND NOT i.indnullsnotdistinct,
           keys.names,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = i.indrelid AND (attname = ANY (keys.names)
                 OR attnum IN (SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                               AND refclassid = 'pg_class'::regclass AND refobjid = i.indrelid)))
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid, LATERAL (
        SELECT coalesce(array_agg(a.attname::text ORDER BY k), '{}'),
               coalesce(bool_and(o.opcdefault AND i.indcollation[k] = a.attcollation), false)
        FROM generate_series(0, i.indnkeyatts - 1) k JOIN pg_opclass o ON o.oid = i.indclass[k]
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[k])) keys(names, ordinary)
    WHERE i.indrelid = ANY (%(oids)s::oid[]) ORDER BY i.indrelid <> %(oid)s::oid, NOT i.indisprimary, c.oid
"""
_CHECKS = """
    SELECT DISTINCT conname::text, pg_get_expr(conbin, conrelid),
           ARRAY(SELECT (SELECT attname::text FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, k) AND k > 0)
                 FROM unnest(conkey) k)
    FROM pg_constraint WHERE conrelid = ANY (%(oids)s::oid[]) AND contype = 'c'
"""
# Nothing is recorded of what depends on built-in functions and operators.
_RUNS_USERS_CODE = """
    SELECT EXISTS (
        SELECT FROM (
            SELECT tableoid, oid FROM pg_constraint WHERE conrelid = ANY (%(oids)s::oid[])
            UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE contypid = ANY (%(types)s::oid[])
            UNION ALL SELECT tableoid, oid FROM pg_type WHERE oid = ANY (%(types)s::oid[]) AND typdefault IS NOT NULL
            UNION ALL SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = ANY (%(oids)s::oid[])
            UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = ANY (%(oids)s::oid[])
            UNION ALL SELECT 'pg_class'::regclass, unnest(%(oids)s::oid[])
        ) part(catalog, oid) JOIN pg_depend ON (classid, objid) = (part.catalog, part.oid)
        WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass))
"""
# A sum, so that one query can check many tables. It leaves out pg_class, which our own TRUNCATE changes.
# A foreign key's trigger leads to the table at its other end, whose names the constraints use.
_STAMP = """
    SELECT coalesce(sum(part), 0) FROM (
        SELECT to_regclass(name)::oid::int8 FROM unnest(%(names)s::text[]) name
        UNION ALL SELECT xmin::text::int8 + CASE WHEN atttypid < 16384 THEN 0
                                                 ELSE (SELECT xmin::text::int8 FROM pg_type WHERE oid = atttypid) END
                  FROM pg_attribute WHERE attrelid = ANY (%(oids)s::oid[]) AND attnum > 0
        UNION ALL SELECT xmin::text::int8 FROM pg_constraint WHERE conrelid = ANY (%(oids)s::oid[])
        UNION ALL SELECT xmin::text::int8 + hashtext(tgconstrrelid::regclass::text)
                         + (SELECT coalesce(sum(xmin::text::int8), 0) FROM pg_attribute WHERE attrelid = tgconstrrelid)
                  FROM pg_trigger WHERE tgrelid = ANY (%(oids)s::oid[])
        UNION ALL SELECT xmin::text::int8 FROM pg_attrdef WHERE adrelid = ANY (%(oids)s::oid[])
        UNION ALL SELECT indexrelid::int8 FROM pg_index WHERE indrelid = ANY (%(oids)s::oid[])
        UNION ALL SELECT inhrelid::int8 FROM pg_inherits WHERE inhparent = ANY (%(oids)s::oid[])
    ) AS parts(part)
"""


class Definitions:
    """Replica mode checks no foreign key for us, so a definition is trusted only while its stamp holds."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._comparisons = Comparisons(database)
        self._known: dict[TableName, tuple[TargetTable | None, int]] = {}

    def get(self, name: TableName) -> TargetTable | None:
        if name not in self._known:
            with generic_plans(self._database):
                self._known[name] = self._read(name)
        return self._known[name][0]

    def default_is(self, column: TargetColumn, backfill: str | None) -> bool:
        """Whether a row that is inserted without the column gets this value, spelled as the catalog keeps it."""
        if not column.has_default or backfill is None:
            return not column.has_default and backfill is None
        if not _LITERAL.fullmatch(column.default or ""):
            return False
        default = compose("({})::{}", sql.SQL(column.default or ""), sql.SQL(column.type_name))
        query = compose("SELECT ({})::text = ({})::text", default, column.cast(compose("({}::text[])[1]", backfill)))
        return bool(one(self._database, query))

    def forget(self) -> None:
        self._known, self._comparisons = {}, Comparisons(self._database)

    def drop(self, name: TableName) -> bool:
        return self._known.pop(name, None) is not None

    def drop_outdated(self, names: Iterable[TableName]) -> bool:
        """Forgets those of the tables that DDL has changed since they were read, and says whether there were any."""
        known = {name: self._known[name] for name in names if name in self._known}
        trees = [oid for table, _ in known.values() if table for oid in table.oids]
        if not known or self._stamp(known, trees) == sum(stamp for _, stamp in known.values()):
            return False
        outdated = [
            name for name, (table, stamp) in known.items() if self._stamp([name], table.oids if table else []) != stamp
        ]
        for name in outdated:
            del self._known[name]
        self._comparisons = Comparisons(self._database)
        return bool(outdated)

    def _stamp(self, names: Iterable[TableName], oids: list[int]) -> int:
        return int(one(self._database, _STAMP, {"names": [quote(*name) for name in names], "oids": oids}))

    def _read(self, name: TableName) -> tuple[TargetTable | None, int]:
        database = self._database
        row = database.execute(_TABLE, [quote(*name)]).fetchone()
        stamp = self._stamp([name], row[0] if row else [])
        if not row:
            return None, stamp
        tree = {"oid": row[0][0], "oids": row[0]}
        table = TargetTable(
            name,
            oids=row[0],
            partitioned=row[1],
            has_triggers=row[2],
            unlogged=row[3],
            family=[TableName(*it) for it in row[4]],
            columns={it[0]: self._column(*it) for it in database.execute(_COLUMNS, tree).fetchall()},
            indexes=[Index(*it) for it in database.execute(_INDEXES, tree)],
            checks=[Check(*it) for it in database.execute(_CHECKS, tree)],
            constraints=[
                it for read in (read_foreign_keys, read_deferrable) for it in read(database, self._comparisons, row[0])
            ],
        )
        types = [part.oid for it in table.columns.values() for part in it.type.walk()]
        table.runs_users_code = table.has_triggers or one(database, _RUNS_USERS_CODE, tree | {"types": types})
        return table, stamp

    def _column(self, *row: Any) -> TargetColumn:
        *plain, collation = row
        type, spell = self._comparisons.type(row[1], row[2]), self._comparisons.spell
        base = type.base
        element = base.parts[0].base if base.kind == "a" else base
        cast_name = base.name if element.short_name in _OF_A_LENGTH else spell(base.oid, base.modifier)
        equality = self._comparisons.equality(type, collation)
        return TargetColumn._make([*plain, type, cast_name, spell(element.oid, element.modifier), equality])
