"""The change topic as a series of units, each checked against the position."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from headrace.applier.state.store import MetadataStore
from headrace.policy.continuity import Replay, source_id
from headrace.policy.errors.exceptions import FormatTooNew, HeadraceError
from headrace.spec.handler import Edge
from headrace.stream.frames import Frame, Header
from headrace.stream.reader import BadRecord, FrameReader, topic_in_use

_STALL_SECONDS = 20
_POLL_SECONDS = 0.25


class Abandoned(Exception):
    """The unit will not be finished; capture has started again before it."""


class Stalled(Exception):
    """Capture fell silent in the middle of the unit, whose start was let go of. The rest has come now."""


class Feed:
    def __init__(
        self, reader: FrameReader, store: MetadataStore, graph: str, check: Callable[[], None], excused: int
    ) -> None:
        """A person has chosen to step over the bad records before offset `excused`."""
        self.reader = reader
        self.replay: Replay | None = None
        self._store = store
        self._graph = graph
        self._check = check
        self._excused = excused
        self._ahead: Frame | None = None

    def rewind(self) -> None:
        self._ahead = self.replay = None
        self.reader.seek(self._store.position.offset)

    def rewind_to(self, first: Frame) -> None:
        """After a rollback, for `frames_of` to give the same unit again."""
        self._ahead = self.replay = None
        self.reader.seek(first.next_offset)
        self.follows_on(first.header)

    @property
    def is_at_end(self) -> bool:
        return self._ahead is None and self.reader.is_at_end()

    def next_unit(self, seconds: float) -> Frame | None:
        """The first frame of the next unit. Frames of one whose start is gone are passed over."""
        while (frame := self._read(seconds)) and not frame.header.begins:
            pass
        return frame

    def unit_at_hand(self) -> Frame | None:
        """The same without waiting. A frame that is too new is left for later, so that all before it can commit."""
        with suppress(FormatTooNew):
            return self.next_unit(0)
        return None

    def put_back(self, frame: Frame) -> None:
        self._ahead = frame

    def frames_of(self, first: Frame, let_go: Callable[[], None]) -> Iterator[Frame]:
        """If capture falls silent in mid-unit, calls `let_go`, and raises Stalled once the rest has come."""
        frame, heard, holding = first, time.monotonic(), True
        yield frame
        while not frame.header.ends:
            following = self._read(_POLL_SECONDS)
            if following is None:
                if holding and time.monotonic() - heard > _STALL_SECONDS:
                    let_go()
                    holding = False
                continue
            if following.header.begins or not frame.is_followed_by(following):
                self._ahead = following
                raise Abandoned
            frame = following
            if holding:
                yield frame
            heard = time.monotonic()
        if not holding:
            raise Stalled

    def follows_on(self, header: Header) -> bool:
        """Whether nothing is missing before this frame. Raises if it comes from another graph or another source."""
        position, source = self._store.position, header.checkpoint.source
        identity = source_id(self._graph, source.system_id, source.database_oid)
        if position.lsn is None:
            position.join_stream(identity, source.lineage, header.follows)
        if position.source_id != identity or source.lineage not in ("", position.lineage):
            raise source_replaced("SourceChanged")
        lsn = position.applied_lsn
        if header.follows >= lsn:
            self.replay = None
        elif header.opens or self.replay is None:
            self.replay = Replay(header.follows, lsn, position.last_commit)
        return header.follows <= lsn

    def passed(self, frame: Frame) -> None:
        checkpoint = frame.header.checkpoint
        if self.replay:
            self.replay.passed(checkpoint.lsn)
        self._store.position.advance(frame.next_offset, checkpoint.lsn, checkpoint.last_commit)

    def _read(self, seconds: float) -> Frame | None:
        self._check()
        frame, self._ahead = self._ahead, None
        while frame is None:
            try:
                frame = self.reader.read(seconds)
                break
            except BadRecord:
                if self.reader.offset > self._excused:
                    raise
        if frame and frame.header.graph != self._graph:
            raise topic_in_use(Edge.QUEUE_APPLIER, self.reader.topic, frame.header.graph)
        return frame


def source_replaced(reason: str) -> HeadraceError:
    message = (
        "The stream now comes from another database, or from one that has gone back in time. The target is untouched;"
        " run `headrace resync` to make it equal to that source."
    )
    return HeadraceError(Edge.QUEUE_APPLIER, reason, message)
