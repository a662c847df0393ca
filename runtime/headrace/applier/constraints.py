"""Reads the target's foreign keys and deferrable constraints from its catalog, and writes the SQL that checks each."""

from dataclasses import replace
from typing import Any, NamedTuple

from psycopg import sql

from headrace.applier.rules import Rule
from headrace.module.comparison import INTEGER_TYPES, TEXT_TYPES, Comparison, Comparisons
from headrace.module.compose import Sql, all_of, commas, compose, joined, text_array
from headrace.module.database import Database
from headrace.module.types import Type
from headrace.spec.tables import TableName

_FOREIGN_KEYS = """
    SELECT c.oid, c.conname::text, c.convalidated, c.confmatchtype = 'f',
           coalesce((to_jsonb(c) -> 'conperiod')::bool, false), has_any_column_privilege(parent.oid, 'UPDATE'),
           ARRAY[child_schema.nspname, child.relname]::text[], child.relkind = 'p',
           ARRAY[parent_schema.nspname, parent.relname]::text[], parent.relkind = 'p',
           c.conrelid = ANY (%(oids)s::oid[]) AND (up.oid IS NULL OR up.conrelid <> ALL (%(oids)s::oid[])),
           c.confrelid = ANY (%(oids)s::oid[]) AND (up.oid IS NULL OR up.confrelid <> ALL (%(oids)s::oid[])),
           (SELECT json_agg(json_build_array(f.attname, f.atttypid::int8, f.attcollation::int8, p.attname,
                                             p.atttypid::int8, p.attcollation::int8, pf::int8, pp::int8, ff::int8)
                            ORDER BY n)
            FROM unnest(c.conkey, c.confkey, c.conpfeqop, c.conppeqop, c.conffeqop)
                 WITH ORDINALITY AS k(child, parent, pf, pp, ff, n)
            JOIN pg_attribute f ON (f.attrelid, f.attnum) = (c.conrelid, k.child)
            JOIN pg_attribute p ON (p.attrelid, p.attnum) = (c.confrelid, k.parent))
    FROM pg_constraint c LEFT JOIN pg_constraint up ON up.oid = c.conparentid
    JOIN pg_class child ON child.oid = c.conrelid
    JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
    JOIN pg_class parent ON parent.oid = coalesce(up.confrelid, c.confrelid)
    JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
    WHERE c.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = ANY (%(oids)s::oid[]) AND tgenabled = 'O')
      AND c.contype = 'f'
    ORDER BY c.oid
"""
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


def read_rules(database: Database, comparisons: Comparisons, oids: list[int]) -> list[Rule]:
    rules = []
    for *head, is_child, is_parent, pairs in database.execute(_FOREIGN_KEYS, {"oids": oids}).fetchall():
        key = _ForeignKey._make([*head, [_pair(comparisons, *it) for it in pairs]])
        rules += [key.referring_side()] * is_child + [key.referenced_side()] * is_parent
    return rules + [_deferrable(comparisons, *row) for row in database.execute(_DEFERRABLE, {"oids": oids}).fetchall()]


def _rows(name: list[str], partitioned: bool) -> Sql:
    return compose("{}" if partitioned else "ONLY {}", sql.Identifier(*name))


class _Pair(NamedTuple):
    """One column of a foreign key, with the comparisons that PostgreSQL's own triggers would make."""

    child: str
    child_type: Type
    parent: str
    parent_type: Type
    parent_to_child: Comparison
    parent_to_parent: Comparison
    key_to_child: Comparison
    """As `parent_to_child`, for a search among the children."""
    child_to_child: Comparison

    @property
    def shares_text(self) -> bool:
        oids = {self.child_type.base.oid, self.parent_type.base.oid}
        return len(oids) == 1 or oids <= INTEGER_TYPES or oids <= TEXT_TYPES

    def canonical(self, value: Sql) -> Sql:
        exact = self.shares_text and self.parent_to_parent.is_exact
        return (
            value
            if exact
            else self.parent_to_parent.canonical(compose("({})::{}", value, sql.SQL(self.parent_to_parent.left)))
        )


def _pair(comparisons: Comparisons, *row: Any) -> _Pair:
    child, child_oid, child_collation, parent, parent_oid, collation, mixed, of_parents, of_children = row
    child_type, parent_type = comparisons.type(child_oid), comparisons.type(parent_oid)
    # The parent's collation decides. Deterministic ones all agree, and then the child's lets its index serve.
    searching = child_collation if all(map(comparisons.is_deterministic, (collation, child_collation))) else collation
    return _Pair(
        child,
        child_type,
        parent,
        parent_type,
        comparisons.by_operator(mixed, parent_type, child_type, collation),
        comparisons.by_operator(of_parents, parent_type, parent_type, collation),
        comparisons.by_operator(mixed, parent_type, child_type, searching if collation else 0),
        comparisons.by_operator(of_children, child_type, child_type, searching if collation else 0),
    )


class _ForeignKey(NamedTuple):
    oid: int
    name: str
    validated: bool
    match_full: bool
    has_period: bool
    may_lock: bool
    child: list[str]
    child_is_partitioned: bool
    parent: list[str]
    parent_is_partitioned: bool
    pairs: list[_Pair]

    def referring_side(self) -> Rule:
        def holding(key: list[Sql]) -> Sql:
            return all_of(self._holds(it, value) for it, value in zip(self.pairs, key, strict=True))

        rule = self._side([it.child for it in self.pairs], [it.child_type for it in self.pairs], self.parent)
        return replace(
            rule,
            condition=lambda key: compose("({} AND EXISTS ({}))", self._orphaned(key), self._children(holding(key))),
            surplus=lambda key: compose("(SELECT count(*) FROM ({}) c)", self._children(holding(key))),
            lacks_parent=self._orphaned,
            parent_columns=[it.parent for it in self.pairs] if self._is_plain else (),
        )

    def referenced_side(self) -> Rule:
        def condition(key: list[Sql]) -> Sql:
            pairs = list(zip(self.pairs, key, strict=True))
            referring = all_of(it.key_to_child.holds(value, sql.Identifier("c", it.child)) for it, value in pairs)
            if self.has_period:
                orphaned = self._orphaned([sql.Identifier("c", it.child) for it in self.pairs])
                return compose("EXISTS ({})", self._children(all_of([referring, orphaned])))
            held = all_of(it.parent_to_parent.holds(sql.Identifier("p", it.parent), value) for it, value in pairs)
            return compose("(NOT EXISTS ({}) AND EXISTS ({}))", self._parents(held), self._children(referring))

        rule = self._side([it.parent for it in self.pairs], [it.parent_type for it in self.pairs], self.child)
        return replace(
            rule, condition=condition, on_new_rows=False, canonical=None if self.has_period else rule.canonical
        )

    @property
    def _is_plain(self) -> bool:
        return not (self.match_full or self.has_period) and all(it.shares_text for it in self.pairs)

    def _side(self, columns: list[str], types: list[Type], other: list[str]) -> Rule:
        def canonical(key: list[Sql]) -> Sql:
            return compose(
                "({})::text", text_array(it.canonical(value) for it, value in zip(self.pairs, key, strict=True))
            )

        return Rule(
            self.oid,
            self.name,
            "23503",
            [sql.Identifier(it).as_string() for it in columns],
            columns,
            [it.base.name for it in types],
            self._orphaned,
            canonical,
            other_table=TableName(*other),
            validated=self.validated,
        )

    def _holds(self, pair: _Pair, value: Sql) -> Sql:
        """Whether the child `c` has this value of its own type."""
        column = sql.Identifier("c", pair.child)
        if self.has_period and pair is self.pairs[-1]:
            return compose("{}::text IS NOT DISTINCT FROM {}::text", column, value)
        same = pair.child_to_child
        return same.holds_or_both_null(column, value) if self.match_full else same.holds(column, value)

    def _orphaned(self, key: list[Sql]) -> Sql:
        """Whether a child with this key breaks the constraint."""
        pairs = zip(self.pairs, key, strict=True)
        referred = all_of(it.parent_to_child.holds(sql.Identifier("p", it.parent), value) for it, value in pairs)
        lacks = compose("NOT EXISTS ({})", self._parents(referred))
        if self.has_period:
            periods = self._parents(referred, compose("{} AS period", sql.Identifier("p", self.pairs[-1].parent)))
            lacks = compose(
                "({} OPERATOR(pg_catalog.<@) (SELECT pg_catalog.range_agg(period) FROM ({}) p)) IS NOT TRUE",
                key[-1],
                periods,
            )
        half_null = compose("pg_catalog.num_nonnulls({}) > 0", commas(key)) if self.match_full else sql.SQL("false")
        return compose("(CASE WHEN pg_catalog.num_nulls({}) = 0 THEN {} ELSE {} END)", commas(key), lacks, half_null)

    def _parents(self, condition: Sql, columns: Sql | None = None) -> Sql:
        # The lock keeps a writer on the target from removing the parent before we commit.
        lock = sql.SQL(" FOR KEY SHARE" if self.may_lock else "")
        rows = _rows(self.parent, self.parent_is_partitioned)
        return compose("SELECT {} FROM {} p WHERE {}{} OFFSET 0", columns or sql.SQL(""), rows, condition, lock)

    def _children(self, condition: Sql) -> Sql:
        return compose("SELECT FROM {} c WHERE {}", _rows(self.child, self.child_is_partitioned), condition)


def _deferrable(comparisons: Comparisons, oid: int, name: str, primary: bool, excludes: bool, *index: Any) -> Rule:
    table, partitioned, nulls_clash, predicate, keys = index
    expressions, columns = [it[0] for it in keys], [it[1] for it in keys]
    types = [comparisons.type(it[2]) for it in keys]
    operators = [comparisons.by_operator(it[4], type, type, it[3]) for it, type in zip(keys, types, strict=True)]
    rows, names = _rows(table, partitioned), [it.base.name for it in types]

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
        return Rule(oid, name, "23P01", [*expressions, predicate], None, [*names, "bool"], is_excluded, primary=primary)
    return Rule(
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
