"""Facts about partitions, since attaching, detaching or truncating one sends nothing down the stream."""

from psycopg import sql

from headrace.capture.survey import SourceTable
from headrace.module.database import Database, one
from headrace.stream.messages import Partition

# Rows that a table brought along lie at its start, so a sample from there finds them without a scan of the whole.
_CAME_FILLED = sql.SQL("""
    SELECT EXISTS (
        SELECT FROM (SELECT xmin FROM {root} WHERE tableoid = {leaf}::oid AND {bounds} LIMIT 1000) AS oldest
        WHERE age(xmin) >= age({attached_by}::xid))
""")


class Partitions:
    def __init__(self) -> None:
        self._came_filled: dict[tuple[int, int], bool] = {}

    def describe(self, database: Database, table: SourceTable) -> dict[int, Partition]:
        return {
            leaf.oid: Partition(
                file=leaf.file,
                written_by=leaf.written_by,
                attached_by=leaf.attached_by,
                came_filled=table.readable and not table.hides_rows and self._ask(database, table, leaf),
            )
            for leaf in table.leaves
        }

    def _ask(self, database: Database, root: SourceTable, leaf: SourceTable) -> bool:
        key = (leaf.oid, leaf.attached_by)
        if key not in self._came_filled:
            bounds = one(database, "SELECT pg_get_partition_constraintdef(%s::oid)", [leaf.oid]) or "true"
            query = _CAME_FILLED.format(
                root=root.rows, leaf=leaf.oid, bounds=sql.SQL(bounds), attached_by=str(leaf.attached_by)
            )
            self._came_filled[key] = one(database, query)
        return self._came_filled[key]
