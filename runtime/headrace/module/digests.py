"""A digest of a table's rows that both servers can compute for themselves."""

from collections.abc import Sequence

from psycopg import sql

from headrace.module.database import Database
from headrace.stream.messages import Digest

_TOTAL = sql.SQL('coalesce(sum(pg_catalog.hashtextextended(ROW({})::text COLLATE "C", 0)), 0)::text')


def digest_rows(database: Database, columns: Sequence[str], generated: Sequence[str], rows: sql.Composable) -> Digest:
    """Equal digests show equal rows, in any order. Unequal ones show nothing, since the columns' types may differ."""

    def total(names: Sequence[str]) -> sql.Composed:
        return _TOTAL.format(sql.SQL(", ").join(map(sql.Identifier, names)))

    whole = total([*columns, *generated]) if generated else sql.Literal("")
    query = sql.SQL("SELECT count(*), {}, {} FROM {}").format(total(columns), whole, rows)
    count, of_plain, of_all = database.execute(query).fetchall()[0]
    return Digest(columns=list(columns), rows=count, total=of_plain, with_generated=of_all)
