"""The constraints that replica mode turns off: foreign keys, and deferrable unique and exclusion constraints.

A change *touches* a key of such a constraint. At the end of a source transaction no touched key may *offend*.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from psycopg import sql

from headrace.applier.compose import Sql, all_of, commas, compose, joined, run_on_columns, slot, unnested
from headrace.module.database import Database
from headrace.rows import NULL
from headrace.spec.tables import TableName

Key = tuple[bytes, ...]


@dataclass(eq=False)
class Rule:
    """One constraint, as seen from one table."""

    constraint_oid: int
    constraint: str
    sql_state: str
    expressions: list[str]
    """The key, as SQL over the table's bare column names."""
    columns: list[str] | None
    """The same, if it is of columns alone."""
    types: list[str]
    condition: Callable[[list[Sql]], Sql]
    on_new_rows: bool = True
    """False for the referenced side of a foreign key, where a key is touched by its going."""
    other_table: TableName | None = None
    primary: bool = False
    validated: bool = True
    lacks_parent: Callable[[list[Sql]], Sql] | None = None
    """On the referring side of a foreign key, with the columns that it refers to."""
    parent_columns: Sequence[str] = ()
    match_full: bool = False

    @property
    def blames_one_at_a_time(self) -> bool:
        """Two different keys can offend against each other, and dropping one cures both."""
        return self.sql_state == "23P01"

    def typed(self, key: Sequence[Sql]) -> list[Sql]:
        return [compose("{}::{}", it, sql.SQL(type)) for it, type in zip(key, self.types, strict=True)]

    def offends(self, key: Sequence[Sql]) -> Sql:
        return self.condition(self.typed(key))

    def offending(self, database: Database, keys: Sequence[Key]) -> set[Key]:
        slots = [slot(at) for at in range(len(self.types))]
        query = compose("SELECT * FROM {} WHERE {}", unnested(len(slots)), self.offends(slots)).as_bytes(database)
        rows = run_on_columns(database, query, zip(*keys, strict=True), prepare=False) if keys else ()
        return {to_key(row) for row in rows}

    def holds_throughout(self, database: Database, rows: Sql) -> bool:
        names = [sql.Identifier(f"c{at}") for at in range(len(self.types))]
        query = compose(
            "SELECT FROM (SELECT DISTINCT {} FROM {}) AS s({}) WHERE {} LIMIT 1",
            commas(compose("({})::text", sql.SQL(it)) for it in self.expressions),
            rows,
            commas(names),
            self.offends([slot(at) for at in range(len(names))]),
        )
        return not database.execute(query).rowcount


class Touches:
    """The keys that a chunk touched, without their vectors."""

    def __init__(self) -> None:
        self._keys: dict[Rule, set[Key]] = defaultdict(set)
        self._parents: dict[int, set[Key]] = defaultdict(set)

    def note(self, rule: Rule, keys: Iterable[Key]) -> None:
        self._keys[rule].update(keys)

    def note_written(self, rule: Rule, keys: Iterable[Key]) -> None:
        (self._keys[rule] if rule.on_new_rows else self._parents[rule.constraint_oid]).update(keys)

    def offending(self, database: Database) -> dict[Rule, set[Key]]:
        found = {}
        for rule, keys in self._keys.items():
            # A parent that we wrote needs no look-up: if it has gone since, its going touched the key again.
            known = self._parents[rule.constraint_oid] if rule.lacks_parent and not rule.match_full else set()
            found[rule] = rule.offending(database, list(keys - known))
        return {rule: keys for rule, keys in found.items() if keys}


def to_key(texts: Sequence[str | None]) -> Key:
    return tuple(NULL if text is None else text.encode() for text in texts)


_FOREIGN_KEYS = """
    SELECT c.oid, c.conname::text, c.convalidated, c.confmatchtype = 'f',
           c.conrelid = ANY (%(oids)s::oid[]) AND (up.oid IS NULL OR up.conrelid <> ALL (%(oids)s::oid[])),
           c.confrelid = ANY (%(oids)s::oid[]) AND (up.oid IS NULL OR up.confrelid <> ALL (%(oids)s::oid[])),
           has_any_column_privilege(parent.oid, 'UPDATE'),
           ARRAY[child_schema.nspname, child.relname]::text[], child.relkind = 'p',
           ARRAY[parent_schema.nspname, parent.relname]::text[], parent.relkind = 'p', pairs.*
    FROM pg_constraint c LEFT JOIN pg_constraint up ON up.oid = c.conparentid
    JOIN pg_class child ON child.oid = c.conrelid
    JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
    JOIN pg_class parent ON parent.oid = coalesce(up.confrelid, c.confrelid)
    JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace,
    LATERAL (
        SELECT array_agg(f.attname::text ORDER BY n), array_agg(format_type(f.atttypid, -1) ORDER BY n),
               array_agg(p.attname::text ORDER BY n), array_agg(format_type(p.atttypid, -1) ORDER BY n),
               array_agg(format('OPERATOR(%%s.%%s)', o.oprnamespace::regnamespace, o.oprname) ORDER BY n)
        FROM unnest(c.conkey, c.confkey, c.conpfeqop) WITH ORDINALITY AS k(child, parent, operator, n)
        JOIN pg_attribute f ON (f.attrelid, f.attnum) = (c.conrelid, k.child)
        JOIN pg_attribute p ON (p.attrelid, p.attnum) = (c.confrelid, k.parent)
        JOIN pg_operator o ON o.oid = k.operator) pairs
    WHERE c.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = ANY (%(oids)s::oid[]) AND tgenabled = 'O')
      AND c.contype = 'f' AND NOT coalesce((to_jsonb(c) -> 'conperiod')::bool, false)
    ORDER BY c.oid
"""
_DEFERRABLE = """
    SELECT c.oid, c.conname::text, c.contype::text, ARRAY[n.nspname, t.relname]::text[], t.relkind = 'p',
           i.indnullsnotdistinct, coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'), keys.*
    FROM pg_constraint c JOIN pg_index i ON i.indexrelid = c.conindid
    JOIN pg_class t ON t.oid = c.conrelid JOIN pg_namespace n ON n.oid = t.relnamespace,
    LATERAL (
        SELECT array_agg(pg_get_indexdef(i.indexrelid, k, true) ORDER BY k), array_agg(a.attname::text ORDER BY k),
               array_agg(format_type(coalesce(a.atttypid, CASE WHEN l.typtype = 'p' THEN x.atttypid ELSE l.oid END),
                                     -1) ORDER BY k),
               array_agg(format('OPERATOR(%%s.%%s)', o.oprnamespace::regnamespace, o.oprname) ORDER BY k)
        FROM generate_series(1, i.indnkeyatts) k JOIN pg_opclass oc ON oc.oid = i.indclass[k - 1]
        JOIN pg_type l ON l.oid = oc.opcintype
        JOIN pg_attribute x ON (x.attrelid, x.attnum) = (i.indexrelid, k)
        LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[k - 1])
        JOIN pg_operator o ON o.oid = coalesce(c.conexclop[k], (SELECT amopopr FROM pg_amop
            WHERE (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (oc.opcfamily, l.oid, l.oid, 3)))) keys
    WHERE c.conrelid = ANY (%(oids)s::oid[]) AND c.contype IN ('p', 'u', 'x') AND c.condeferrable
      AND (c.conrelid = (%(oids)s::oid[])[1] OR c.conparentid = 0)
    ORDER BY c.oid
"""


def read_rules(database: Database, oids: list[int]) -> list[Rule]:
    rules = [rule for row in database.execute(_FOREIGN_KEYS, {"oids": oids}) for rule in _foreign_key(*row)]
    return rules + [_deferrable(*row) for row in database.execute(_DEFERRABLE, {"oids": oids})]


def _rows(name: list[str], partitioned: bool) -> Sql:
    return compose("{}" if partitioned else "ONLY {}", sql.Identifier(*name))


def _foreign_key(
    oid: int, name: str, validated: bool, match_full: bool, is_child: bool, is_parent: bool, may_lock: bool, *ends: Any
) -> list[Rule]:
    child, child_partitioned, parent, parent_partitioned, columns, types, referenced, referenced_types, operators = ends

    def matching(alias: str, names: list[str], key: list[Sql]) -> Sql:
        return all_of(
            compose("{} {} {}", sql.Identifier(alias, column), sql.SQL(operator), value)
            for column, operator, value in zip(names, operators, key, strict=True)
        )

    def lacks_parent(key: list[Sql]) -> Sql:
        # The lock keeps a writer on the target from removing the parent before we commit.
        lock = sql.SQL(" FOR KEY SHARE" if may_lock else "")
        rows = _rows(parent, parent_partitioned)
        return compose("NOT EXISTS (SELECT FROM {} p WHERE {}{} OFFSET 0)", rows, matching("p", referenced, key), lock)

    def condition(key: list[Sql]) -> Sql:
        children = compose("SELECT FROM {} c WHERE {}", _rows(child, child_partitioned), matching("c", columns, key))
        orphaned = compose("({} AND EXISTS ({}))", lacks_parent(key), children)
        return orphaned if not match_full else compose("({} OR {})", orphaned, half_null(key))

    def half_null(key: list[Sql]) -> Sql:
        same = all_of(
            compose("{} IS NOT DISTINCT FROM {}", sql.Identifier("c", it), value)
            for it, value in zip(columns, key, strict=True)
        )
        template = "num_nulls({0}) > 0 AND num_nonnulls({0}) > 0 AND EXISTS (SELECT FROM {1} c WHERE {2})"
        return compose(template, commas(key), _rows(child, child_partitioned), same)

    def side(names: list[str], types: list[str], on_new_rows: bool, other: list[str]) -> Rule:
        expressions = [sql.Identifier(it).as_string() for it in names]
        return Rule(
            oid,
            name,
            "23503",
            expressions,
            names,
            types,
            condition,
            on_new_rows,
            TableName(*other),
            validated=validated,
        )

    referring = replace(
        side(columns, types, True, parent), lacks_parent=lacks_parent, parent_columns=referenced, match_full=match_full
    )
    return [referring] * is_child + [side(referenced, referenced_types, False, child)] * is_parent


def _deferrable(oid: int, name: str, kind: str, table: list[str], partitioned: bool, *index: Any) -> Rule:
    nulls_clash, predicate, expressions, columns, types, operators = index

    def clashing(key: list[Sql]) -> list[Sql]:
        template = "(({0}) {1} {2} OR ({0}) IS NULL AND {2} IS NULL)" if nulls_clash else "({0}) {1} {2}"
        return [
            compose(template, sql.SQL(it), sql.SQL(operator), value)
            for it, operator, value in zip(expressions, operators, key, strict=False)
        ]

    def condition(key: list[Sql]) -> Sql:
        rows, covered = _rows(table, partitioned), compose("({})", sql.SQL(predicate))
        if kind != "x":
            return compose("(SELECT count(*) > 1 FROM {} WHERE {})", rows, all_of(clashing(key)))
        # A row with this very key must still be there, beside another that it excludes.
        same = [
            compose("({})::text = {}::text", sql.SQL(it), value) for it, value in zip(expressions, key, strict=False)
        ]
        reflexive = [it for it, operator in zip(clashing(key), operators, strict=True) if not operator.endswith("<>)")]
        return compose(
            "EXISTS (SELECT FROM {0} mine WHERE {1} AND EXISTS (SELECT FROM {0} other WHERE {2}"
            " AND (other.tableoid, other.ctid) <> (mine.tableoid, mine.ctid)))",
            rows,
            joined(" AND ", [covered, *same, *reflexive]),
            joined(" AND ", [covered, *clashing(key)]),
        )

    if kind == "x":
        # A row also touches its key by coming under the predicate.
        return Rule(oid, name, "23P01", [*expressions, predicate], None, [*types, "bool"], condition)
    return Rule(oid, name, "23505", expressions, columns, types, condition, primary=kind == "p")
