"""A digest of a table's rows that both servers can compute for themselves."""

from collections.abc import Iterable

from psycopg import sql

from headrace.module.database import Database
from headrace.stream.messages import Digest

_DIGEST = sql.SQL('SELECT count(*), coalesce(sum(hashtextextended(ROW({})::text COLLATE "C", 0)), 0)::text FROM {}')


def digest_rows(database: Database, columns: Iterable[str], rows: sql.Composable) -> Digest:
    """Equal digests show equal rows, in any order. Unequal ones show nothing, since the columns' types may differ."""
    names = list(columns)
    count, total = database.execute(_DIGEST.format(sql.SQL(", ").join(map(sql.Identifier, names)), rows)).fetchall()[0]
    return Digest(columns=names, rows=count, total=total)
