"""Which tables have changes in a stretch of the topic that the applier is about to pass over."""

from contextlib import suppress

from headrace.policy.errors.exceptions import FormatTooNew
from headrace.stream import pgoutput
from headrace.stream.messages import LOST, SKIPPED
from headrace.stream.reader import BadRecord, FrameReader

_MOST_RECORDS = 100
_READ_SECONDS = 2


def unread_tables(reader: FrameReader, start: int, end: int) -> set[int] | None:
    """Their oids on the source. None if it may be any."""
    oids: set[int] = set()
    if end - start > _MOST_RECORDS:
        return None
    reader.seek(start)
    with suppress(BadRecord, FormatTooNew):
        while (offset := reader.offset) < end:
            frame = reader.read(_READ_SECONDS)
            if frame is None or frame.header.offset != offset or frame.header.opens:
                return None
            if any(it[0] in (LOST, SKIPPED) for it in frame.messages):
                return None
            oids |= {int.from_bytes(it[1:5]) for it in frame.messages if it[0] == pgoutput.RELATION}
        return oids
    return None
