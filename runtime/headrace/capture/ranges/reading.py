"""Reads one range under a snapshot of its own, on a thread other than the stream's."""

import time
from dataclasses import dataclass, field

from psycopg import sql

from headrace.capture.publishing.publisher import Published
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.ranges.keys import RangeKey, Unreadable
from headrace.capture.ranges.patching import KeptChanges, Unpatchable, Visibility
from headrace.capture.ranges.writers import writers_of
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.compose import commas, compose
from headrace.module.postgres.copy_out import copy_out
from headrace.module.postgres.database import Database, one
from headrace.module.postgres.row_samples import empty_tables
from headrace.stream.ranges import Span
from headrace.threads import poll

MOST_ROWS = 50_000
_MOST_KEYLESS_ROWS = 200_000
_MOST_BYTES = 8 * 2**20
_WRITERS_PATIENCE_SECONDS = 0.05

_AS_IT_IS = """
    SELECT pg_current_snapshot()::text,
           ARRAY(SELECT concat_ws(' ', attrelid, attnum, attname, atttypid, atttypmod) FROM pg_attribute
                 WHERE attrelid = it AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
           ARRAY(SELECT relfilenode FROM pg_class WHERE relkind = 'r'
                 AND oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(it)) || it::oid))
    FROM (SELECT %s::text::regclass) t(it)
"""
# A commit may be visible before it is on disk, and the stream reads no further than the disk has.
_MARK = """
    SELECT (CASE WHEN pg_current_wal_insert_lsn() <= flushed THEN flushed
                 ELSE pg_logical_emit_message(true, 'headrace', 'mark') END - '0/0')::int8
    FROM pg_current_wal_flush_lsn() flushed
"""


class WritersOpen(Exception):
    """Nothing has been read, and the reader may be tried again."""


class TooLarge(Exception):
    def __init__(self, rows: int) -> None:
        self.rows = rows


@dataclass
class Read:
    """A worker fills it in. `snapshot` is set once the span has its end, and `is_done` last of all."""

    span: Span
    snapshot: Visibility | None = None
    text: bytes = b""
    rows: int = 0
    mark: int = 0
    """The snapshot sees no transaction that committed at or after this LSN."""
    empty_partitions: list[int] = field(default_factory=list)
    seconds: float = 0
    error: Exception | None = None
    is_done: bool = False
    asked_at: float = field(default_factory=time.monotonic)


class RangeReader:
    """Serves for one range after another while the table's facts stay the same. It is made between transactions."""

    key: RangeKey

    def __init__(self, catalog: SourceCatalog, published: Published, generated: list[str], secret: str) -> None:
        table = published.table
        self.published = published
        self.bound = catalog.publisher.masking.bind(table.relation(published.sent_columns))
        self.kept = KeptChanges(self.bound.source, table.replica_identity == "f")
        self.unsent = [it for it in published.facts.unsent_columns if it in generated and not published.facts.mapping]
        """The generated columns that are read after those of the stream."""
        self._catalog = catalog
        self._secret = secret
        self._made_at = time.monotonic()
        self._writers: set[str] | None = None

    def read(self, database: Database, comparisons: Comparisons, read: Read, most_rows: int) -> None:
        began, table = time.monotonic(), self.published.table
        if self._writers != set():
            self._prepare(database, comparisons)
        # Not a block, whose end would wait for all of a COPY that has been given up.
        database.execute(
            compose("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; LOCK {} IN ACCESS SHARE MODE", table.rows)
        )
        snapshot, rows = self._take_snapshot(database), self.published.rows(database)
        read.span = read.span.model_copy(update={"until": self.key.bound_after(database, rows, read.span, most_rows)})
        read.snapshot = snapshot
        columns = commas(map(sql.Identifier, [*(it.name for it in self.bound.source.columns), *self.unsent]))
        query, blocks = compose("SELECT {} FROM {} AND {}", columns, rows, self.key.condition(read.span)), []
        for block, count in copy_out(database, query):
            blocks.append(block)
            read.rows += count
            if read.rows > _MOST_KEYLESS_ROWS or (sum(map(len, blocks)) > _MOST_BYTES and read.rows > 1):
                raise self._too_large(read, most_rows)
        if read.span.after is None:
            read.empty_partitions = empty_tables(database, [it.oid for it in table.leaves])
        database.execute("COMMIT")
        read.text, read.mark = b"".join(blocks), one(database, _MARK)
        read.seconds = time.monotonic() - began

    def _prepare(self, database: Database, comparisons: Comparisons) -> None:
        table = self.published.table
        if self._writers is None:
            self._catalog.refresh_if_older(database, self._made_at)
            self.key = RangeKey(database, comparisons, table, self.bound, self._secret)

        def have_ended() -> bool:
            now = writers_of(database, table)
            self._writers = now if self._writers is None else now & self._writers
            return not self._writers

        if not poll(have_ended, _WRITERS_PATIENCE_SECONDS, 0.005):
            raise WritersOpen

    def _take_snapshot(self, database: Database) -> Visibility:
        table = self.published.table
        snapshot, columns, files = database.execute(_AS_IT_IS, [sql.Identifier(*table.name).as_string()]).fetchall()[0]
        known = [f"{table.oid} {it.number} {it.name} {it.type_oid} {it.type_modifier}" for it in table.columns]
        if columns != known or set(files) != {it.file for it in [table, *table.leaves] if it.kind == "r"}:
            raise Unpatchable
        return Visibility.parse(snapshot)

    def _too_large(self, read: Read, most_rows: int) -> Exception:
        if not self.key.columns:
            return Unreadable("it has no key, and is too large for one short snapshot")
        if read.span.keys or most_rows == 1:
            return Unreadable("the rows that were asked for are too large to send at once")
        return TooLarge(read.rows)
