"""A digest of a table's rows that both servers can compute for themselves."""

from collections.abc import Sequence

from psycopg import sql

from headrace.module.postgres.compose import commas, compose
from headrace.module.postgres.database import Database
from headrace.stream.messages import Digest

_TOTAL = 'coalesce(sum(pg_catalog.hashtextextended(ROW({})::text COLLATE "C", 0)), 0)::text'


def digest_rows(database: Database, columns: Sequence[str], generated: Sequence[str], rows: sql.Composable) -> Digest:
    """Equal digests show equal rows, in any order. Unequal ones show nothing, since the columns' types may differ."""
    own, whole = (compose(_TOTAL, commas(map(sql.Identifier, it))) for it in (columns, [*columns, *generated]))
    query = compose("SELECT count(*), {}, {} FROM {}", own, whole if generated else "", rows)
    count, of_plain, of_all = database.execute(query).fetchall()[0]
    return Digest(columns=list(columns), rows=count, total=of_plain, with_generated=of_all)
