"""Reads the target's foreign keys from its catalog, and writes the SQL that checks each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.module.postgres.comparison import INTEGER_TYPES, TEXT_TYPES, Comparison, Comparisons
from headrace.module.postgres.compose import Sql, all_of, commas, compose, rows_of, text_array
from headrace.module.postgres.database import Database
from headrace.module.postgres.types import Type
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


def read_foreign_keys(database: Database, comparisons: Comparisons, oids: list[int]) -> Iterator[Constraint]:
    for *head, is_child, is_parent, pairs in database.execute(_FOREIGN_KEYS, {"oids": oids}).fetchall():
        key = _ForeignKey._make([*head, [_pair(comparisons, *it) for it in pairs]])
        yield from [key.referring_side()] * is_child + [key.referenced_side()] * is_parent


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

    def referring_side(self) -> Constraint:
        def holding(key: list[Sql]) -> Sql:
            return all_of(self._holds(it, value) for it, value in zip(self.pairs, key, strict=True))

        constraint = self._side([it.child for it in self.pairs], [it.child_type for it in self.pairs], self.parent)
        return replace(
            constraint,
            condition=lambda key: compose("({} AND EXISTS ({}))", self._orphaned(key), self._children(holding(key))),
            surplus=lambda key: compose("(SELECT count(*) FROM ({}) c)", self._children(holding(key))),
            lacks_parent=self._orphaned,
            parent_columns=[it.parent for it in self.pairs] if self._is_plain else (),
        )

    def referenced_side(self) -> Constraint:
        def condition(key: list[Sql]) -> Sql:
            pairs = list(zip(self.pairs, key, strict=True))
            referring = all_of(it.key_to_child.holds(value, sql.Identifier("c", it.child)) for it, value in pairs)
            if self.has_period:
                orphaned = self._orphaned([sql.Identifier("c", it.child) for it in self.pairs])
                return compose("EXISTS ({})", self._children(all_of([referring, orphaned])))
            held = all_of(it.parent_to_parent.holds(sql.Identifier("p", it.parent), value) for it, value in pairs)
            return compose("(NOT EXISTS ({}) AND EXISTS ({}))", self._parents(held), self._children(referring))

        constraint = self._side([it.parent for it in self.pairs], [it.parent_type for it in self.pairs], self.child)
        return replace(
            constraint,
            condition=condition,
            on_new_rows=False,
            canonical=None if self.has_period else constraint.canonical,
        )

    @property
    def _is_plain(self) -> bool:
        return not (self.match_full or self.has_period) and all(it.shares_text for it in self.pairs)

    def _side(self, columns: list[str], types: list[Type], other: list[str]) -> Constraint:
        def canonical(key: list[Sql]) -> Sql:
            return compose(
                "({})::text", text_array(it.canonical(value) for it, value in zip(self.pairs, key, strict=True))
            )

        return Constraint(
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
        rows = rows_of(self.parent, self.parent_is_partitioned)
        return compose("SELECT {} FROM {} p WHERE {}{} OFFSET 0", columns or sql.SQL(""), rows, condition, lock)

    def _children(self, condition: Sql) -> Sql:
        return compose("SELECT FROM {} c WHERE {}", rows_of(self.child, self.child_is_partitioned), condition)
