"""Moves the source's messages into frames, and knows how far the stream has come."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headrace.capture.slot.replication import ReplicationStream
from headrace.capture.streaming.framer import Framer, kinds_of
from headrace.capture.streaming.progress import Progress
from headrace.capture.streaming.transformer import Transformer
from headrace.module.reporter import Reporter
from headrace.stream import pgoutput
from headrace.stream.messages import SkippedVector

_IDLE_POSITION_SECONDS = 5
_IDLE_FRAME_SECONDS = 3600
_WAIT_SECONDS = 0.2
_SHORT_WAIT_SECONDS = 0.005


@dataclass
class Pump:
    _stream: ReplicationStream
    _transformer: Transformer
    _framer: Framer
    _progress: Progress
    _reporter: Reporter

    def __post_init__(self) -> None:
        self.lsn = 0
        """How far the source's stream has been read."""
        self.taps: list[tuple[int, Callable[[int, bytes], None]]] = []
        """Each is given one relation's messages as the source sent them, with their transaction's id."""
        self._held: list[bytes] = []

    @property
    def is_past_repeats(self) -> bool:
        """Until then the source sends again what Kafka has, which is our only proof that it is the same source."""
        return self.lsn >= self._transformer.replay.reached

    @property
    def is_between_transactions(self) -> bool:
        return self._framer.is_between_units and not self._transformer.in_transaction

    def step(self, is_awaited: bool = False) -> None:
        """If other work awaits its turn, the step is short, and ends between transactions where it can."""
        burst, self._held = self._held or self._stream.read(_SHORT_WAIT_SECONDS if is_awaited else _WAIT_SECONDS), []
        if is_awaited and (end := kinds_of(burst).rfind(pgoutput.COMMIT) + 1):
            burst, self._held = burst[:end], burst[end:]
        if self.taps:
            self._tap(burst)
        out: list[bytes] = []
        try:
            self._transformer.process(burst, out)
        finally:
            self._framer.add(out)
        self._note_position(burst)
        self._framer.writer.poll()
        if self.is_past_repeats:
            self._stream.durable_lsn = self._framer.writer.durable_lsn

    def has_reached(self, lsn: int) -> bool:
        """An idle source tells how far it has read only when it is asked."""
        if self.lsn < lsn:
            self._stream.send_status(ask_reply=True)
        return self.lsn >= lsn

    def send_here(self, messages: list[bytes], skipped: Iterable[SkippedVector] = ()) -> None:
        """Between transactions: sends a unit that holds for the very point which the stream has reached."""
        if self.lsn > self._framer.writer.checkpoint.lsn:
            self._framer.advance(self.lsn)
        self._framer.count_skips(skipped)
        self._framer.send_unit(messages)

    def send_position(self, awaited_lsn: int) -> None:
        """Between transactions: tells the appliers how far an idle stream has come, at once if someone waits for it."""
        stream, framer, sent = self._stream, self._framer, self._framer.writer.checkpoint.lsn
        is_urgent = stream.is_urgent or any(sent < it <= self.lsn for it in (self._progress.wanted_lsn, awaited_lsn))
        if framer.is_quiet_for(
            (0 if is_urgent else _IDLE_POSITION_SECONDS) if self.lsn > sent else _IDLE_FRAME_SECONDS
        ):
            framer.advance(self.lsn)
        if stream.is_urgent:
            framer.writer.flush()
            stream.durable_lsn, stream.is_urgent = framer.writer.durable_lsn, False
            stream.send_status()

    def _tap(self, burst: list[bytes]) -> None:
        taps, xid = defaultdict(list), self._transformer.commit.xid
        for oid, tap in self.taps:
            taps[oid.to_bytes(4)].append(tap)
        for message in burst:
            kind = message[0]
            if kind == pgoutput.BEGIN:
                xid = pgoutput.decode_begin(message).xid
            elif kind == pgoutput.TRUNCATE or message[1:5] in taps:
                for key in pgoutput.truncated_relations(message) if kind == pgoutput.TRUNCATE else [message[1:5]]:
                    for tap in taps.get(key, ()):
                        tap(xid, message)

    def _note_position(self, burst: list[bytes]) -> None:
        transformer, reporter = self._transformer, self._reporter
        reporter.vectors, transformer.vectors = reporter.vectors + transformer.vectors, 0
        if burst:
            last = burst[-1]
            reached = pgoutput.commit_end_lsn(last) if last[0] == pgoutput.COMMIT else transformer.commit.lsn
            self.lsn = max(self.lsn, reached)
        if not (transformer.in_transaction or self._held):
            self.lsn = max(self.lsn, self._stream.sent_lsn)
            transformer.replay.passed(self.lsn)
        held_back = self._progress.first_past(self.lsn)
        reporter.set_lag(pgoutput.unix_time(transformer.commit) if burst else held_back[1] if held_back else None)
