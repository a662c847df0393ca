"""Reads the target's deferrable unique and exclusion constraints, and writes the SQL that checks each."""

from typing import Any

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.module.postgres.comparison import Comparison, Comparisons
from headrace.module.postgres.compose import Sql, all_of, compose, joined, rows_of, text_array
from headrace.module.postgres.database import Database

_DEFERRABLE = """
    SELECT c.oid, c.conname::text, c.contype = 'p', i.indisexclusion, ARRAY[n.nspname, t.relname]::text[],
           t.relkind = 'p', i.indnullsnotdistinct, coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'),
           (SELECT json_agg(json_build_array(pg_get_indexdef(i.indexrelid, k, true), a.attname,
                       coalesce(a.atttypid, CASE WHEN l.typtype = 'p' THEN x.atttypid ELSE l.oid END)::int8,
                       i.indcollation[k - 1]::int8,
                       coalesce(c.conexclop[k], (SELECT amopopr FROM pg_amop
                           WHERE (amopfamily, amoplefttype, amoprighttype, amopstrategy)
                               = (oc.opcfamily, l.oid, l.oid, 3)))::int8) ORDER BY k)
            FROM generate_series(1, i.indnkeyatts) k JOIN pg_opclass oc ON oc.oid = i.indclass[k - 1]
            JOIN pg_type l ON l.oid = oc.opcintype
            JOIN pg_attribute x ON (x.attrelid, x.attnum) = (i.indexrelid, k)
            LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[k - 1]))
    FROM pg_constraint c JOIN pg_index i ON i.indexrelid = c.conindid
    JOIN pg_class t ON t.oid = c.conrelid JOIN pg_namespace n ON n.oid = t.relnamespace
    WHERE c.conrelid = ANY (%(oids)s::oid[]) AND c.contype IN ('p', 'u', 'x') AND c.condeferrable
      AND (c.conrelid = (%(oids)s::oid[])[1] OR c.conparentid = 0)
    ORDER BY c.oid
"""


def read_deferrable(database: Database, comparisons: Comparisons, oids: list[int]) -> list[Constraint]:
    return [_deferrable(comparisons, *row) for row in database.execute(_DEFERRABLE, {"oids": oids}).fetchall()]


def _deferrable(
    comparisons: Comparisons, oid: int, name: str, primary: bool, excludes: bool, *index: Any
) -> Constraint:
    table, partitioned, nulls_clash, predicate, keys = index
    expressions, columns = [it[0] for it in keys], [it[1] for it in keys]
    types = [comparisons.type(it[2]) for it in keys]
    operators = [comparisons.by_operator(it[4], type, type, it[3]) for it, type in zip(keys, types, strict=True)]
    rows, names = rows_of(table, partitioned), [it.base.name for it in types]

    def clashing(key: list[Sql]) -> list[Sql]:
        return [
            (operator.holds_or_both_null if nulls_clash else operator.holds)(sql.SQL(it), value)
            for it, operator, value in zip(expressions, operators, key, strict=False)
        ]

    def is_excluded(key: list[Sql]) -> Sql:
        """A row with this very key must still be there, beside another that it excludes."""
        covered = compose("({})", sql.SQL(predicate))
        same = [
            compose("({})::text = {}::text", sql.SQL(it), value) for it, value in zip(expressions, key, strict=False)
        ]
        reflexive = [
            it for it, by in zip(clashing(key), operators, strict=True) if not str(by.operator).endswith("<>)")
        ]
        return compose(
            "EXISTS (SELECT FROM {0} mine WHERE {1} AND EXISTS (SELECT FROM {0} other WHERE {2}"
            " AND (other.tableoid, other.ctid) <> (mine.tableoid, mine.ctid)))",
            rows,
            joined(" AND ", [covered, *same, *reflexive]),
            joined(" AND ", [covered, *clashing(key)]),
        )

    if excludes:
        # A row also touches its key by coming under the predicate.
        return Constraint(
            oid, name, "23P01", [*expressions, predicate], None, [*names, "bool"], is_excluded, primary=primary
        )
    return Constraint(
        oid,
        name,
        "23505",
        expressions,
        columns,
        names,
        condition=lambda key: compose("EXISTS (SELECT FROM {} WHERE {} OFFSET 1)", rows, all_of(clashing(key))),
        canonical=lambda key: compose("({})::text", text_array(map(Comparison.canonical, operators, key))),
        surplus=lambda key: compose("(SELECT count(*) - 1 FROM {} WHERE {})", rows, all_of(clashing(key))),
        primary=primary,
    )
