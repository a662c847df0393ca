"""Appends frames to the change topic, and knows how far Kafka has acknowledged them."""

import time
from collections import deque

from confluent_kafka import Message

from headrace.policy.errors.exceptions import Contention
from headrace.spec.handler import Edge
from headrace.stream.frames import Checkpoint, Header, encode_record, pack_body
from headrace.stream.sender import Sender

WRITER = time.time_ns()
"""Tells this process from its predecessors and successors."""

_MOST_IN_FLIGHT = 16
_MOST_BODY_BYTES = 900_000
_HEADER_ROOM = 8_192


class FrameWriter:
    def __init__(self, sender: Sender, topic: str, graph: str, offset: int, start: Checkpoint, limit: int) -> None:
        self.offset = offset
        self.checkpoint = start
        self.durable_lsn = 0
        """The slot may be confirmed up to here."""
        self.sent_at = 0.0
        self._sender = sender
        self._topic = topic
        self._graph = graph
        self._room = min(_MOST_BODY_BYTES, limit - _HEADER_ROOM)
        self._in_flight: deque[tuple[int, int]] = deque()
        self._displaced = False
        self._opened = False
        sender.on_acknowledged = self._acknowledged

    def write(
        self,
        messages: list[bytes],
        *,
        begins: bool,
        ends: bool,
        after: Checkpoint | None = None,
        gap: str | None = None,
        version: int = 1,
    ) -> None:
        body = pack_body(messages)
        starts = range(0, len(body), self._room)
        for part, start in enumerate(starts):
            first, last = part == 0, start == starts[-1]
            header = Header(
                offset=self.offset,
                graph=self._graph,
                writer=WRITER,
                follows=self.checkpoint.lsn,
                checkpoint=after if after and last else self.checkpoint,
                begins=begins and first,
                ends=ends and last,
                opens=not self._opened,
                gap=gap,
                part=part,
                parts=len(starts),
            )
            self._in_flight.append((self.offset, header.checkpoint.lsn))
            record = encode_record(header, body[start : start + self._room], version)
            self._sender.send(self._topic, record, partition=0)
            self.offset, self.checkpoint, self._opened = self.offset + 1, header.checkpoint, True
            self.flush(leave=_MOST_IN_FLIGHT)
        self.sent_at = time.monotonic()

    def flush(self, leave: int = 0) -> None:
        self._sender.poll()
        self._sender.flush(leave)
        if self._displaced:
            message = f"Something else wrote to topic {self._topic}; nothing but this graph's capture may."
            raise Contention(Edge.CAPTURE_QUEUE, "FrameDisplaced", message)

    def poll(self) -> None:
        self.flush(leave=_MOST_IN_FLIGHT)

    def _acknowledged(self, message: Message) -> None:
        offset, lsn = self._in_flight.popleft()
        # A broker that recognises a resent record may not say where it lies; then the next session finds out.
        self._displaced = self._displaced or message.offset() != offset
        if not self._displaced:
            self.durable_lsn = lsn
