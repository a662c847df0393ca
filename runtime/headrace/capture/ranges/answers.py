"""Turns a range that has been read into its answer: patched, mapped, and digested if that was asked for."""

import time
from functools import partial

from headrace.capture.ranges.keys import Unreadable
from headrace.capture.ranges.patching import Unpatchable, patch
from headrace.capture.ranges.reading import RangeReader, Read
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.database import Database
from headrace.rows import Row, from_copy_text, lines_of, to_copy_text
from headrace.stream.ranges import DigestColumns, Range, RangeRequest, digest_of, generated_digest_of, without_last


def answer(database: Database, request: RangeRequest, reader: RangeReader, read: Read) -> tuple[Range, bytes]:
    """As of the point that the stream has reached, which is at or past the read's mark."""
    assert read.snapshot
    began, bound, table = time.monotonic(), reader.bound, reader.published.table
    names, wanted = [it.name for it in bound.output.columns], request.digest
    found = Range(
        id=request.id,
        after=read.span.after,
        until=read.span.until,
        relation=bound.output._replace(table=table.name),
        order=reader.key.order,
        rows=read.rows,
        rows_estimated=sum(it.rows_estimated for it in table.leaves or [table]),
    )
    changes, text = reader.kept.unseen(read.snapshot), read.text
    if request.is_copy:
        found.is_copy, found.empty_partitions = True, [] if changes else read.empty_partitions
    if changes or bound.changes_rows or (wanted and wanted != DigestColumns(columns=names)):
        rows = from_copy_text(text, len(bound.source.columns) + len(reader.unsent))
        if changes:
            rows = patch(rows, bound.source, changes, partial(reader.key.are_in, database, read.span))
        try:
            rows = list(map(bound.map_row, rows)) if bound.changes_rows else rows
        except FormulaFailed:
            raise Unreadable("a formula of capture fails on some of its rows") from None
        found.rows = len(rows)
        text = _digest(found, wanted, [*names, *reader.unsent], rows) if wanted else to_copy_text(rows)
    elif wanted:
        found.digest, text = digest_of(lines_of(text)), b""
    found.seconds = read.seconds + time.monotonic() - began
    return found, text


def _digest(found: Range, wanted: DigestColumns, names: list[str], rows: list[Row]) -> bytes:
    """Returns the columns that are to be listed."""

    def text_of(columns: list[str], rows: list[Row]) -> bytes:
        if not set(columns) <= set(names):
            raise Unpatchable
        positions = [names.index(it) for it in columns]
        return to_copy_text(rows if columns == names else ([row[at] for at in positions] for row in rows))

    generated = wanted.generated if set(wanted.generated) <= set(names) else []
    whole = lines_of(text_of(wanted.columns + generated, [it for it in rows if len(it) == len(names)]))
    partial = [it for it in rows if len(it) < len(names)]
    patched = lines_of(text_of(wanted.columns, partial)) if partial else []
    found.digest = digest_of([*without_last(whole, len(generated)), *patched])
    if generated and (whole or not patched):
        found.patched = sorted({digest_of([it]) for it in patched})
        found.generated_digest = generated_digest_of(whole, len(generated), set(found.patched))
    return text_of(wanted.listed, rows) if wanted.listed else b""
