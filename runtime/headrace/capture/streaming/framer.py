"""Cuts the source's messages into frames, and keeps the checkpoint that each frame carries."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from headrace.capture.slot.replication import BURST_BYTES
from headrace.policy.continuity import Commit
from headrace.policy.errors.handlers import HandlerPolicy
from headrace.stream import pgoutput
from headrace.stream.frames import Checkpoint
from headrace.stream.messages import FRAME_VERSIONS, SKIPPED, SkippedVector
from headrace.stream.pgoutput import BEGIN, COMMIT, RELATION, TRUNCATE
from headrace.stream.sender import Sender
from headrace.stream.writer import FrameWriter


def kinds_of(messages: list[bytes]) -> bytes:
    return bytes([message[0] for message in messages])


class Framer:
    def __init__(self, writer: FrameWriter, records: Sender, policy: HandlerPolicy) -> None:
        self.writer = writer
        self._records = records
        self._policy = policy
        self._relations: dict[bytes, bytes] = {}
        self._pending: list[bytes] = []
        self._unit_is_open = False
        self._commit = writer.checkpoint.last_commit
        self._skips = Counter(policy.skips)

    @property
    def is_between_units(self) -> bool:
        return not (self._pending or self._unit_is_open)

    def add(self, messages: list[bytes]) -> None:
        """Sends every transaction that is now whole, and holds back the start of the next unless it has grown large."""
        messages = self._pending + messages
        kinds = kinds_of(messages)
        first, last = kinds.find(COMMIT) + 1, kinds.rfind(COMMIT) + 1
        cuts = [0, first, last] if self._unit_is_open and first < last else [0, last]
        for start, end in pairwise(cuts):
            if start < end:
                self._send(messages[start:end], kinds[start:end], pgoutput.commit_end_lsn(messages[end - 1]))
        self._pending = messages[last:]
        if sum(map(len, self._pending)) >= BURST_BYTES // 2:
            self._send(self._pending, kinds[last:], None)
            self._pending = []

    def send_unit(self, messages: list[bytes], gap: str | None = None) -> None:
        """For a unit that is not a transaction."""
        self._send(messages, kinds_of(messages), self.writer.checkpoint.lsn, gap)

    def count_skips(self, skipped: Iterable[SkippedVector]) -> None:
        self._skips.update(it.handler or "" for it in skipped)

    def advance(self, lsn: int) -> None:
        """Records that nothing is to be sent before `lsn`. Only then may the slot be confirmed that far."""
        self._send([], b"", max(lsn, self.writer.checkpoint.lsn))

    def abandon_unit(self) -> None:
        """Tells the appliers that the rest of the open unit will not come."""
        if self._unit_is_open:
            self.writer.write([], begins=True, ends=True)
        self._pending, self._unit_is_open = [], False

    def is_quiet_for(self, seconds: float) -> bool:
        return time.monotonic() - self.writer.sent_at >= seconds

    def _send(self, messages: list[bytes], kinds: bytes, ends_at: int | None, gap: str | None = None) -> None:
        described = self._relations_used(messages, kinds)
        for at in _positions(kinds, RELATION):
            self._relations[messages[at][1:5]] = messages[at]
        self.count_skips(SkippedVector.model_validate_json(messages[at][1:]) for at in _positions(kinds, SKIPPED))
        if (at := kinds.rfind(BEGIN)) >= 0:
            self._commit = pgoutput.decode_begin(messages[at])
        after = None if ends_at is None else self._checkpoint(ends_at, self._commit)
        # No change is skipped before Kafka has its record.
        self._records.flush()
        version = max((it for kind, it in FRAME_VERSIONS.items() if kind in kinds), default=1)
        self.writer.write(
            described + messages, begins=not self._unit_is_open, ends=bool(after), after=after, gap=gap, version=version
        )
        self._unit_is_open = after is None

    def _checkpoint(self, lsn: int, commit: Commit) -> Checkpoint:
        changes = {"lsn": lsn, "last_commit": commit, "skips": self._policy.to_store(self._skips)}
        return self.writer.checkpoint.model_copy(update=changes)

    def _relations_used(self, messages: list[bytes], kinds: bytes) -> list[bytes]:
        """The Relation messages that make the frame readable by itself."""
        used = {message[1:5] for message in messages}
        for at in _positions(kinds, TRUNCATE):
            used.update(pgoutput.truncated_relations(messages[at]))
        return [self._relations[it] for it in used & self._relations.keys()]


def _positions(kinds: bytes, kind: int) -> list[int]:
    return [at for at, it in enumerate(kinds) if it == kind] if kind in kinds else []
