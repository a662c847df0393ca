"""Short forms for composing statements."""

from collections.abc import Iterable, Sequence
from typing import Any

import psycopg
from psycopg import sql

from headrace.module.postgres.database import Database
from headrace.rows import to_array_text

Sql = sql.Composable


def compose(template: str, /, *parts: Any, **named: Any) -> sql.Composed:
    """Anything that is not SQL already becomes a literal."""
    return sql.SQL(template).format(*parts, **named)


def joined(separator: str, parts: Iterable[Sql]) -> sql.Composed:
    return sql.SQL(separator).join(parts)


def commas(parts: Iterable[Sql]) -> sql.Composed:
    return joined(", ", parts)


def all_of(conditions: Iterable[Sql]) -> sql.Composed:
    return joined(" AND ", [sql.SQL("true"), *conditions])


def text_array(values: Iterable[Sql]) -> sql.Composed:
    return compose('ARRAY[{}]::text[] COLLATE "C"', commas(compose('({})::text COLLATE "C"', it) for it in values))


def same_arrays(left: Sql, right: Sql) -> sql.Composed:
    return compose("({}) OPERATOR(pg_catalog.=) ({})", left, right)


def rows_of(table: Sequence[str], is_partitioned: bool) -> sql.Composed:
    """The table in a FROM clause: with its partitions, but without tables that merely inherit from it."""
    return compose("{}" if is_partitioned else "ONLY {}", sql.Identifier(*table))


def slot(number: int) -> Sql:
    """A column of `unnested` rows, or of a staging table."""
    return sql.Identifier("s", f"c{number}")


def unnested(width: int, numbered: bool = False) -> sql.Composed:
    """Rows named `s`, passed as one text array for each column. If numbered, `s.n` counts them from 1."""
    columns: list[Sql] = [
        compose("pg_catalog.unnest(${}::text[]) AS {}", sql.SQL(str(at + 1)), sql.Identifier(f"c{at}"))
        for at in range(width)
    ]
    number = [sql.SQL("pg_catalog.generate_series(1, pg_catalog.cardinality($1::text[])) AS n")] * numbered
    return compose("(SELECT {}) AS s", commas([*columns, *number]))


def run_on_columns(
    database: Database, statement: bytes, columns: Iterable[Sequence[bytes]], prepare: bool | None = None
) -> psycopg.RawCursor[tuple[Any, ...]]:
    """With $1 placeholders, so that a % in a name needs no care."""
    arrays = [to_array_text(values).decode() for values in columns]
    return psycopg.RawCursor(database).execute(statement, arrays, prepare=prepare)


def copy_in(database: Database, statement: bytes, blocks: Iterable[bytes]) -> int:
    cursor = database.cursor()
    with cursor.copy(statement) as copy:
        for block in blocks:
            copy.write(block)
    return cursor.rowcount
