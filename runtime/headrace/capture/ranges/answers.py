"""Turns what has been read into an answer: brought up to date, mapped, and digested if that was asked for."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from headrace.capture.ranges.patching import patch
from headrace.capture.ranges.reading import RangeReader, Read
from headrace.capture.ranges.spooled import SpooledChanges
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.database import Database
from headrace.rows import Row, from_copy_text, lines_of, to_copy_text
from headrace.stream.messages import SkippedVector
from headrace.stream.ranges import (
    DigestColumns,
    Range,
    RangeRequest,
    digest_of,
    generated_digest_of,
    sum_of,
    without_last,
)


@dataclass
class Answer:
    """As of the point that the stream has reached, which is at or past the read's mark."""

    _request: RangeRequest
    _reader: RangeReader
    _read: Read
    _skip: Callable[[list[tuple[FormulaFailed, Row]]], list[SkippedVector]]

    def __post_init__(self) -> None:
        request, reader, read, table = self._request, self._reader, self._read, self._reader.published.table
        self._bound = reader.bound
        self._names = [*(it.name for it in reader.bound.output.columns), *reader.unsent]
        self._is_as_read = not reader.bound.changes_rows and request.digest in (
            None,
            DigestColumns(columns=self._names),
        )
        self.found = Range(
            id=request.id,
            after=read.span.after,
            until=read.span.until,
            relation=reader.bound.output._replace(table=table.name),
            order=reader.key.order,
            rows=read.rows,
            rows_estimated=sum(it.rows_estimated for it in table.leaves or [table]),
            is_copy=request.is_copy,
        )

    def make(self, database: Database) -> tuple[Range, bytes]:
        wanted = self._request.digest
        if wanted and not {*wanted.columns, *wanted.listed} <= set(self._names):
            # The table has been altered since the request, as the applier sees by the relation.
            self.found.digest = ""
            return self.found, b""
        return self.found, self._of_piece() if self._request.in_pieces else self._of_range(database)

    def _of_range(self, database: Database) -> bytes:
        began, found, read, wanted = time.monotonic(), self.found, self._read, self._request.digest
        assert read.snapshot
        changes, text = self._reader.kept.unseen(read.snapshot), read.text
        found.empty_partitions = [] if changes else read.empty_partitions
        if changes or not self._is_as_read:
            are_in = partial(self._reader.key.are_in, database, read.span)
            rows = self._mapped(patch(self._rows(), self._bound.source, changes, are_in) if changes else self._rows())
            text = self._digest(wanted, rows) if wanted else to_copy_text(rows)
        elif wanted:
            found.digest, text = digest_of(lines_of(text)), b""
        found.seconds = read.seconds + time.monotonic() - began
        return text

    def _of_piece(self) -> bytes:
        found, read, kept, wanted = self.found, self._read, self._reader.kept, self._request.digest
        assert isinstance(kept, SpooledChanges)
        found.has_more, found.empty_partitions = True, read.empty_partitions if kept.is_empty else []
        gone, new = b"", read.text
        if read.mark or not self._is_as_read:
            leaving, coming = self._changed_rows(kept) if read.mark else ([], self._rows())
            leaving, columns = self._bound.map_rows(leaving)[0], wanted.columns if wanted else self._names
            gone, new = (self._text_of(columns, it) for it in (leaving, self._mapped(coming)))
            found.removed = len(leaving)
        if wanted and found.digest is None:
            found.digest = str(sum_of(lines_of(new)) - sum_of(lines_of(gone)))
        return b"" if wanted else gone + new

    def _changed_rows(self, kept: SpooledChanges) -> tuple[list[Row], list[Row]]:
        assert self._read.snapshot
        changes, self.found.has_more = kept.take_unseen(self._read.snapshot)
        counts = Counter[tuple[bytes, ...]]()
        for old, new in changes:
            # Where an old row is not whole, the target has no key either, and follows nothing but inserts.
            if old is None or self._bound.source.full_identity:
                counts.subtract([] if old is None else [tuple(old)])
                counts.update([] if new is None else [tuple(new)])
        return list(map(list, (-counts).elements())), list(map(list, counts.elements()))

    def _rows(self) -> list[Row]:
        return from_copy_text(self._read.text, len(self._bound.source.columns) + len(self._reader.unsent))

    def _mapped(self, rows: list[Row]) -> list[Row]:
        rows, failed = self._bound.map_rows(rows)
        self.found.rows = len(rows)
        if failed and self._request.digest:
            # The applier then asks for the rows, and only those go to the handlers.
            self.found.digest = ""
        elif failed:
            self.found.skipped = self._skip(failed)
        return rows

    def _text_of(self, columns: list[str], rows: list[Row]) -> bytes:
        positions = [self._names.index(it) for it in columns]
        return to_copy_text(rows if columns == self._names else ([row[at] for at in positions] for row in rows))

    def _digest(self, wanted: DigestColumns, rows: list[Row]) -> bytes:
        """Returns the columns that are to be listed."""
        found, width = self.found, len(self._names)
        generated = wanted.generated if set(wanted.generated) <= set(self._names) else []
        whole = lines_of(self._text_of(wanted.columns + generated, [it for it in rows if len(it) == width]))
        partial = [it for it in rows if len(it) < width]
        patched = lines_of(self._text_of(wanted.columns, partial)) if partial else []
        if found.digest is None:
            found.digest = digest_of([*without_last(whole, len(generated)), *patched])
        if generated and (whole or not patched):
            found.patched = sorted({digest_of([it]) for it in patched})
            found.generated_digest = generated_digest_of(whole, len(generated), set(found.patched))
        return self._text_of(wanted.listed, rows) if wanted.listed else b""
