"""Picks rows by their keys, between two bounds or from a list, and tells whether two servers sort a key alike."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg import sql

from headrace.module.postgres.comparison import INTEGER_TYPES, TEXT_TYPES, Comparison
from headrace.module.postgres.compose import Sql, all_of, commas, compose, joined, slot
from headrace.module.postgres.database import Database, one
from headrace.module.postgres.types import Type

Values = Sequence[str | None]

_PORTABLE = frozenset({16, 17, 700, 701, 829, 869, 1042, 1082, 1083, 1114, 1184, 1186, 1700, 2950})
"""The other types whose order depends on nothing in a server but the collation."""
_BUILT_IN = "OPERATOR(pg_catalog.=)"
_COLLATION = """
    SELECT concat_ws(' ', current_setting('server_encoding'), CASE WHEN c.collprovider = 'd' THEN (
        SELECT concat_ws(' ', datlocprovider, coalesce(j ->> 'datlocale', j ->> 'daticulocale', datcollate),
                         j ->> 'daticurules', pg_database_collation_actual_version(oid))
        FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()
    ) ELSE concat_ws(' ', collprovider, coalesce(j ->> 'colllocale', j ->> 'colliculocale', collcollate),
                     j ->> 'collicurules', pg_collation_actual_version(oid), nullif(collisdeterministic, true)) END)
    FROM pg_collation c, to_jsonb(c) j WHERE oid = %s::regcollation
"""


class KeyColumn(NamedTuple):
    value: Sql
    type: Type
    equality: Comparison

    def typed(self, text: object) -> Sql:
        return compose("{}::{}", text, sql.SQL(self.type.base.name))

    def order(self, database: Database) -> str | None:
        """The same on two servers only if both sort the column's values alike. None if that cannot be told."""
        oid, collation = self.type.base.oid, self.equality.collation
        if oid not in INTEGER_TYPES | TEXT_TYPES | _PORTABLE:
            return None
        kind = "integer" if oid in INTEGER_TYPES else "text" if oid in TEXT_TYPES else self.type.base.short_name
        return f"{kind} {one(database, _COLLATION, [collation])}" if collation else kind


def between(key: Sequence[KeyColumn], after: Values | None, until: Values | None) -> Sql:
    return all_of(_beyond(key, sign, it) for sign, it in ((">", after), ("<=", until)) if it is not None)


def bound_after(database: Database, key: Sequence[KeyColumn], rows: Sql, count: int) -> Values | None:
    """The key of the row of that number, unless no row follows it. `rows` is what follows FROM."""
    values = [it.value for it in key]
    query = compose(
        "SELECT {} FROM (SELECT {} FROM {} ORDER BY {} OFFSET {} LIMIT 2) s",
        commas(compose("{}::pg_catalog.text", slot(at)) for at in range(len(values))),
        commas(compose("{} AS {}", it, sql.Identifier(f"c{at}")) for at, it in enumerate(values)),
        rows,
        commas(values),
        count - 1,
    )
    found = database.execute(query, prepare=False).fetchall() if key else []
    return found[0] if len(found) == 2 else None


def among(key: Sequence[KeyColumn], rows: Sequence[Values]) -> Sql:
    same = all_of(it.equality.holds(it.value, it.typed(slot(at))) for at, it in enumerate(key))
    return compose("EXISTS (SELECT FROM {} WHERE {})", listed(rows, len(key)), same)


def listed(rows: Sequence[Values], width: int) -> Sql:
    """The texts as rows named `s`, which `s.n` counts from 1."""
    arrays = (compose("pg_catalog.unnest({}::text[])", [row[at] for row in rows]) for at in range(width))
    names = commas(sql.Identifier(f"c{at}") for at in range(width))
    return compose("ROWS FROM ({}) WITH ORDINALITY s({}, n)", commas(arrays), names)


def _beyond(key: Sequence[KeyColumn], sign: str, bound: Values) -> Sql:
    values = [it.typed(text) for it, text in zip(key, bound, strict=True)]
    if all(it.equality.operator == _BUILT_IN for it in key):
        ours, theirs = zip(*(it.equality.operands(it.value, v) for it, v in zip(key, values, strict=True)), strict=True)
        return compose("({}) OPERATOR(pg_catalog.{}) ({})", commas(ours), sql.SQL(sign), commas(theirs))

    # A comparison of rows takes one operator for all columns, and an extension's lies in a schema of its own.
    def holds(at: int, sign: str) -> Sql:
        operator = str(key[at].equality.operator).removesuffix("=)") + f"{sign})"
        return key[at].equality._replace(operator=operator).holds(key[at].value, values[at])

    cases = (
        all_of([*(holds(it, "=") for it in range(at)), holds(at, sign if at == len(key) - 1 else sign[0])])
        for at in range(len(key))
    )
    return compose("{} AND ({})", holds(0, f"{sign[0]}="), joined(" OR ", cases))
