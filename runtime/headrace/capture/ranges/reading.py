"""Reads one range under a snapshot of its own, on a thread other than the stream's."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from psycopg import sql

from headrace.capture.publishing.publisher import Published
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.ranges.keys import RangeKey, TooLargeToSend
from headrace.capture.ranges.patching import KeptChanges, Unpatchable, Visibility
from headrace.capture.ranges.spooled import SpooledChanges
from headrace.capture.ranges.writers import writers_of
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.compose import commas, compose
from headrace.module.postgres.copy_out import copy_out
from headrace.module.postgres.database import Database, one
from headrace.module.postgres.row_samples import empty_tables
from headrace.stream.ranges import RangeRequest, Span
from headrace.threads import poll

MOST_ROWS = 50_000
MOST_KEYLESS_ROWS = 200_000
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

    def __init__(self, catalog: SourceCatalog, published: Published, request: RangeRequest, secret: str) -> None:
        table, generated = published.table, request.digest.generated if request.digest else []
        self.published = published
        self.bound = catalog.publisher.masking.bind(table.relation(published.sent_columns))
        self.kept = (SpooledChanges if request.in_pieces else KeptChanges)(
            self.bound.source, table.replica_identity == "f"
        )
        self.unsent = [it for it in published.facts.unsent_columns if it in generated and not published.facts.mapping]
        """The generated columns that are read after those of the stream."""
        self._catalog = catalog
        self._secret = secret
        self._keys = request.span.keys
        self._made_at = time.monotonic()
        self._writers: set[str] | None = None

    def read(self, database: Database, comparisons: Comparisons, read: Read, most_rows: int) -> None:
        began, blocks = time.monotonic(), []
        # These many are sent whatever their size. A change names two keys at most.
        fewest = 2 if read.span.keys else 1
        snapshot, rows = self._begin(database, comparisons), self.published.rows(database)
        read.span = read.span.model_copy(update={"until": self.key.bound_after(database, rows, read.span, most_rows)})
        read.snapshot = snapshot
        if read.span.after is None:
            read.empty_partitions = self._empty_partitions(database)
        for block, count in self._copy(database, read.span):
            blocks.append(block)
            read.rows += count
            if read.rows > MOST_KEYLESS_ROWS or (sum(map(len, blocks)) > _MOST_BYTES and read.rows > fewest):
                raise self._too_large(read)
        read.text, read.mark = b"".join(blocks), self._end(database)
        read.seconds = time.monotonic() - began

    def read_pieces(self, database: Database, comparisons: Comparisons) -> Iterator[Read]:
        """All of the table under one snapshot. The last has no rows, and alone has a mark."""
        snapshot, empty_partitions = self._begin(database, comparisons), self._empty_partitions(database)
        for block, count in self._copy(database, Span()):
            yield Read(Span(), snapshot, block, count, empty_partitions=empty_partitions)
        yield Read(Span(), snapshot, mark=self._end(database))

    def _begin(self, database: Database, comparisons: Comparisons) -> Visibility:
        if self._writers != set():
            self._prepare(database, comparisons)
        # Not a block, whose end would wait for all of a COPY that has been given up.
        template = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; LOCK {} IN ACCESS SHARE MODE"
        database.execute(compose(template, self.published.table.rows), prepare=False)
        return self._take_snapshot(database)

    def _copy(self, database: Database, span: Span) -> Iterator[tuple[bytes, int]]:
        columns = commas(map(sql.Identifier, [*(it.name for it in self.bound.source.columns), *self.unsent]))
        rows = self.published.rows(database)
        return copy_out(database, compose("SELECT {} FROM {} AND {}", columns, rows, self.key.condition(span)))

    def _end(self, database: Database) -> int:
        database.execute("COMMIT")
        return int(one(database, _MARK))

    def _empty_partitions(self, database: Database) -> list[int]:
        return empty_tables(database, [it.oid for it in self.published.table.leaves])

    def _prepare(self, database: Database, comparisons: Comparisons) -> None:
        table = self.published.table
        if self._writers is None:
            self._catalog.refresh_if_older(database, self._made_at)
            self.key = RangeKey(database, comparisons, table, self.bound, self._secret, self._keys)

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

    def _too_large(self, read: Read) -> Exception:
        if not self.key.columns:
            return TooLargeToSend("it has no key, and is too large for one short snapshot")
        return TooLargeToSend("the rows are too large to send at once") if read.span.keys else TooLarge(read.rows)
