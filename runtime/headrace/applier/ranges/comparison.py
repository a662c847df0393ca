"""How far one comparison of one table has come, and what it asks capture for next. No I/O."""

import json
import math
import time
import uuid
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from headrace.applier.copy.verdict import Tally
from headrace.applier.jobs import CommandJob
from headrace.applier.ranges.pieces import Pieces
from headrace.applier.ranges.unmatched import Unmatched
from headrace.applier.state.tables import TableState
from headrace.module.postgres.key_ranges import Values
from headrace.spec.commands import Verified
from headrace.spec.report import TableProgress
from headrace.stream.messages import Keys
from headrace.stream.ranges import DigestColumns, Range, Span

_FEW_ROWS = 2_000
_PARTS = 16
_MOST_FALSE_ALARMS = 3
_RANGE_SECONDS = 0.1
_MOST_MOVED = 10_000


class Purpose(Enum):
    VERIFY = auto()
    PROOF = auto()
    """Of a table that is unproved."""
    AUDIT = auto()
    REPAIR = auto()
    """Of the rows that some conflict records name."""
    COPY = auto()
    """A first copy or a resync: a comparison that mends all that it finds."""
    CONSTRAINTS = auto()
    """Of a table that has been copied. It needs nothing of the source."""


FINDERS = {Purpose.PROOF: "a comparison", Purpose.AUDIT: "the audit"}
"""Those that nobody has asked for, as status calls them."""
OF_COPIES = (Purpose.COPY, Purpose.CONSTRAINTS)


class Epoch(NamedTuple):
    """What must stay the same from the first range to the last, for all of them together to prove anything."""

    doubts: int
    files: list[int]
    """The target's, where rows are known by their places."""


def standing_of(state: TableState) -> object:
    return state.doubts, list(state.target.by_name) if state.target else None


@dataclass(eq=False)
class Comparison:
    table: str
    purpose: Purpose
    mends: bool
    resumes_after: str | None = None
    job: CommandJob | None = None
    """A repair's."""
    is_cancelled: bool = False
    has_ended: bool = False
    result: Verified | None = None
    obstacle: str | None = None
    """Why it ended with no verdict."""
    ended_at: object = None
    """The table's `standing_of` then."""
    restarts: int = 0
    failures: int = 0
    not_before: float = 0
    waiting: str | None = None
    needs_rows: bool = False
    """Equal rows have shown different digests, as under two types, so digests are of no use."""
    _false_alarms: int = 0
    expects_differences: bool = False
    """Most rows of the last range differed, so digests are of no use for now."""
    digest: DigestColumns | None = None
    """The one that it last asked for."""
    in_pieces: bool = False
    """The table has no key, and is too large for one range."""
    pieces: Pieces | None = None
    keys_at_once: int = 100
    most_rows: int | None = None
    _least_seconds: float = math.inf
    """What a range costs whatever it holds, as for the trips to a distant target."""
    finds_by_keys: bool = False
    """The table's keys do not sort alike on both sides."""
    unmatched: Unmatched | None = None
    """Set for such a table, except in a first copy, which removes nothing."""
    checked_until: Values | None = None
    unchecked: int = 0
    """The table's, when the check of its constraints began."""
    rows_before: int = 0
    """Those that a copy had brought before this process took it up."""

    def __post_init__(self) -> None:
        self.start(self.resumes_after)

    def start(self, after: str | None = None) -> None:
        self.spans = [Span(keys=self.job.keys, needs_rows=True) if self.job else Span(after=after)]
        self.problem = ""
        """Why some rows could not be compared, or not be mended."""
        self.needs_resync = False
        """They could not be mended apart from the rest of their table, or of the target."""
        self.may_remove = True
        """False once a formula has failed on a row, and left it unknown which of the target's is that row."""
        self.tally = Tally()
        self.epoch: Epoch | None = None
        self.is_conclusive = after is None or self.purpose is Purpose.COPY
        self.rows_before = self.rows_before if after else 0
        self.is_swept = False
        self.skipped_before: int | None = None
        self.moved: dict[str, list[str]] = {}
        """Rows that took a large value to a new key, and so may have passed no range. As `Fill.again`."""
        self.moved_columns: list[str] = []
        self._rows_estimated = 0
        self._began = time.monotonic()
        self.ask_anew()

    def ask_anew(self) -> None:
        """What is on its way under the old id is passed over."""
        self.id, self.received, self.asked_at = uuid.uuid4().hex, 0, 0.0

    @property
    def span(self) -> Span | None:
        """The one that is being asked for."""
        if not self.spans and self.moved:
            rows = [json.loads(it) for it in list(self.moved)[: self.keys_at_once]]
            self.spans = [
                Span(keys=Keys.model_validate({"columns": self.moved_columns, "rows": rows}), needs_rows=True)
            ]
        return self.spans[0] if self.spans else None

    def may_be_unseen(self, key: list[str]) -> bool:
        return json.dumps(key) in self.moved or any(not it.keys for it in self.spans)

    def note_move(self, key: list[str], ours: list[str]) -> None:
        self.moved[json.dumps(key)] = ours
        if len(self.moved) > _MOST_MOVED:
            self.moved, self.is_conclusive = {}, False
            self.spans = [it for it in self.spans if not it.keys]
            self.ask_anew()

    def asked_keys(self) -> list[str]:
        keys = self.spans[0].keys if self.spans else None
        return list(map(json.dumps, keys.rows)) if keys else []

    def is_all(self, found: Range) -> bool:
        """Whether the range accounts for every row of both sides."""
        return found.is_all and not (self.asked_keys() or self.unmatched)

    def note_seconds(self, rows: int, seconds: float) -> None:
        """The stream waits while a range is written, so ranges shrink until their rows take only a moment."""
        self._least_seconds = min(self._least_seconds, seconds)
        if rows >= _FEW_ROWS:
            self.most_rows = max(_FEW_ROWS, round(rows * _RANGE_SECONDS / max(seconds - self._least_seconds, 1e-3)))

    def advance(self, found: Range, tally: Tally | None) -> None:
        """With no tally, the range's digests disagree, and it is looked at more closely."""
        span, self.waiting, self.failures = self.spans[0], None, 0
        self._rows_estimated, self.received, self.asked_at = found.rows_estimated, self.received + 1, 0
        for key in self.asked_keys():
            self.moved.pop(key, None)
        span.after = found.until
        if found.until == span.until and not found.has_more:
            del self.spans[0]
            self.ask_anew()
        if tally is None:
            self._look_closer(found)
        else:
            tally.rows = 0 if span.keys else tally.rows
            self.tally.add(tally)
            self._note_use_of_digests(found, span, tally)
            is_mostly_wrong = 2 * tally.differences > found.rows
            if not (span.keys or self.in_pieces or self.needs_rows) and self.expects_differences != is_mostly_wrong:
                self.expects_differences = is_mostly_wrong
                self.ask_anew()

    def epoch_of(self, state: TableState) -> Epoch:
        partitions = state.target.partitions.values() if state.target and self.unmatched else ()
        return Epoch(state.doubts, sorted(it.file for it in partitions))

    def is_overtaken(self, state: TableState) -> bool:
        """Whether the ranges so far can no longer prove anything."""
        has_lost_pieces = self.purpose is Purpose.COPY and state.fill and state.fill.pieces and not self.pieces
        return bool(has_lost_pieces) or self.epoch not in (None, self.epoch_of(state))

    def progress(self) -> TableProgress:
        rows, estimate = self.rows_before + self.tally.rows, self._rows_estimated
        rate = self.tally.rows / max(time.monotonic() - self._began, 1e-3)
        return TableProgress(
            table=self.table,
            rows_done=rows,
            rows_estimated=estimate and max(estimate, rows),
            rows_per_second=round(rate),
            seconds_left=round((estimate - rows) / rate) if rate and rows < estimate else None,
            waiting=self.waiting,
        )

    def _note_use_of_digests(self, found: Range, span: Span, tally: Tally) -> None:
        """Once is no proof, since the stream may have mended the row that differed."""
        if found.digest:
            self._false_alarms = 0
        elif span.needs_rows and found.rows and not (span.keys or tally.differences or tally.kept or tally.allowed):
            self._false_alarms += 1
            self.needs_rows |= self._false_alarms >= _MOST_FALSE_ALARMS

    def _look_closer(self, found: Range) -> None:
        is_small = found.rows <= _FEW_ROWS or not found.order
        parts = None if is_small else found.rows // _PARTS + 1
        closer = Span(after=found.after, until=found.until, most_rows=parts, needs_rows=is_small)
        if self.purpose in (Purpose.AUDIT, Purpose.COPY):
            # At once, so that one bound tells how far the table is done.
            self.spans.insert(0, closer)
            self.ask_anew()
        elif len(self.spans) > 1 and found.after and self.spans[-1].until == found.after:
            # Where one range after another differs, most rows are likely to.
            self.spans[-1] = Span(after=self.spans[-1].after, until=found.until, needs_rows=True)
        else:
            self.spans.append(closer)
