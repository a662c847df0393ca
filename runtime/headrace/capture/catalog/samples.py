"""Looks at the rows of files and partitions that are new, since how they came about sends nothing down the stream."""

from psycopg import sql

from headrace.capture.catalog.tables import SourceTable
from headrace.module.postgres.database import Database
from headrace.module.postgres.row_samples import empty_tables, first_rows, oldest_row
from headrace.stream.messages import TableFacts

_OLDEST = sql.SQL("""
    WITH sample AS ({})
    (TABLE sample ORDER BY place LIMIT 1) UNION ALL (TABLE sample ORDER BY written_by, place LIMIT 1)
""")


def note_empty_partitions(database: Database, facts: TableFacts) -> None:
    for oid in empty_tables(database, facts.partitions):
        facts.partitions[oid].is_empty = True


class Samples:
    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        """What is older than this, the appliers know already. 0 if that is unknown."""
        self._oldest: dict[int, tuple[int, int]] = {}
        self._came_filled: dict[int, tuple[list[int], bool]] = {}

    def add_to(self, facts: TableFacts, database: Database, table: SourceTable, next_xid: int) -> None:
        def is_new(xid: int) -> bool:
            return widen(xid, next_xid) >= self.horizon

        def oldest(part: SourceTable) -> int | None:
            if self._oldest.get(part.oid, (0, 0))[0] != part.file:
                if not (self.horizon and is_new(part.written_by)):
                    return None
                self._oldest[part.oid] = part.file, oldest_row(database, table.rows, part.oid)
            return self._oldest[part.oid][1]

        if table.kind != "p":
            facts.oldest_row = oldest(table)
        for leaf in table.leaves:
            partition = facts.partitions[leaf.oid]
            if self._came_filled.get(leaf.oid, ([], False))[0] != partition.path:
                brought = any(map(is_new, partition.path)) and _brought_rows(database, table, leaf, next_xid)
                self._came_filled[leaf.oid] = partition.path, brought
            partition.oldest_row, partition.came_filled = oldest(leaf), self._came_filled[leaf.oid][1]


def widen(xid: int, next_xid: int) -> int:
    return next_xid - (next_xid - xid) % 2**32


def _brought_rows(database: Database, root: SourceTable, leaf: SourceTable, next_xid: int) -> bool:
    """Whether a row may be older than the ATTACH. Such rows lie at the start, so no scan of the whole is needed.

    A savepoint's id is higher than its transaction's, so there the rows' command numbers tell the order.
    """
    attached = [it for it in leaf.attachments if not it.from_the_start]
    rows = database.execute(_OLDEST.format(first_rows(database, root.rows, leaf.oid))).fetchall() if attached else []
    return any(
        written_by < widen(it.xid, next_xid) or command is None or it.created_at_command < command < it.command
        for it in attached
        for written_by, command, _ in rows
    )
