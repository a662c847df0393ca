"""A look at the first rows of a table's file, which tells how the file came about.

VACUUM FULL, CLUSTER and SET TABLESPACE move rows and keep their transaction ids. TRUNCATE and a rewrite keep none. So a
row that is older than the last sight of the old file proves that the new one holds the same rows.
"""

from collections.abc import Collection

from psycopg import sql

from headrace.module.postgres.database import Database, one
from headrace.stream.messages import NO_ROWS

_EMPTY = """
    WITH locked AS MATERIALIZED (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0)
    SELECT ARRAY(SELECT it FROM unnest(%s::oid[]) it
                 WHERE CASE WHEN it IN (TABLE locked) THEN false ELSE pg_relation_size(it) = 0 END)
"""
_ACCESS = """
    SELECT n.nspname::text, c.relname::text, has_schema_privilege(n.oid, 'USAGE')
               AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = %s::oid
"""
_FIRST_ROWS = sql.SQL("""
    SELECT next - ((next - xmin::text::int8) & 4294967295) AS written_by,
           CASE WHEN xmax::text = '0' THEN cmin::text::int8 END AS command, ctid AS place
    FROM (SELECT xmin, xmax, cmin, ctid FROM {} LIMIT 1000) first_rows,
         (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8) now(next)
""")


def empty_tables(database: Database, oids: Collection[int]) -> list[int]:
    """Those that are sure to have no row. It waits for no lock."""
    return list(one(database, _EMPTY, [list(oids)])) if oids else []


def first_rows(database: Database, root: sql.Composable, oid: int) -> sql.Composed:
    """A query over one file of the table `root`. Transaction ids in it are widened to 64 bits.

    `command` is NULL once another transaction has touched the row, since even one that rolls back overwrites it.
    """
    found = database.execute(_ACCESS, [oid]).fetchone()
    if found and found[2]:
        return _FIRST_ROWS.format(sql.SQL("ONLY {}").format(sql.Identifier(*found[:2])))
    # A partition that was made after the grants can be read only through its root.
    bounds = one(database, "SELECT pg_get_partition_constraintdef(%s::oid)", [oid]) or "true"
    return _FIRST_ROWS.format(sql.SQL("{} WHERE tableoid = {}::oid AND {}").format(root, oid, sql.SQL(bounds)))


def oldest_row(database: Database, root: sql.Composable, oid: int) -> int:
    query = sql.SQL("SELECT min(written_by) FROM ({}) it").format(first_rows(database, root, oid))
    oldest: int | None = one(database, query)
    return NO_ROWS if oldest is None else oldest
