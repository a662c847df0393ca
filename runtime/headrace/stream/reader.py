"""Reads frames from the change topic, dropping those that did not land where their writer meant them to."""

import time
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from headrace.policy.errors.exceptions import FormatTooNew, HeadraceError, NotReady
from headrace.spec.handler import Edge
from headrace.stream.frames import DamagedFrame, Frame, Header, NewerFrame, decode_record, unpack_body
from headrace.stream.kafka import TIMEOUT_SECONDS, Kafka

_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
BAD_RECORD = "BadRecord"


class BadRecord(HeadraceError):
    """The reader has moved past it."""


def topic_in_use(edge: Edge, topic: str, graph: str) -> NotReady:
    message = f"Topic {topic} belongs to graph {graph}; create this graph again with another queue.topic.name."
    return NotReady(edge, "TopicInUse", message)


class FrameReader:
    def __init__(self, kafka: Kafka, consumer: Consumer, topic: str) -> None:
        self._kafka = kafka
        self._consumer = consumer
        self.topic = topic
        self._parts: list[tuple[Header, bytes]] = []
        self.offset = 0
        self.record_time = 0.0

    def watermarks(self) -> tuple[int, int]:
        return self._kafka.watermarks(self._consumer, self.topic)

    def is_at_end(self) -> bool:
        """By the broker's last answer to a fetch, so it costs no request."""
        known = self._consumer.get_watermark_offsets(TopicPartition(self.topic, 0), cached=True)
        return known is not None and 0 <= known[1] <= self.offset

    def seek(self, offset: int) -> None:
        self.offset, self._parts = offset, []
        with self._kafka.translating(self.topic):
            self._consumer.assign([TopicPartition(self.topic, 0, offset)])

    def read(self, seconds: float) -> Frame | None:
        """The next frame, or None if there is none within `seconds`."""
        while record := self._poll(seconds):
            try:
                if frame := self._assemble(record):
                    return frame
            except DamagedFrame as error:
                message = (
                    f"The record at offset {record.offset()} of topic {self.topic} {error}. Stop whatever else writes"
                    " there. `headrace resume` steps over it, and resyncs if it held changes."
                )
                raise BadRecord(self._kafka.edge, BAD_RECORD, message) from error
        return None

    def headers_backwards(self) -> Iterator[tuple[int, Header]]:
        """Every readable header with its offset, displaced ones too, from the newest. Sets `offset` to the end."""
        low, end = self.watermarks()
        high, window = end, 1
        while high > low:
            start = max(low, high - window)
            found = list(self._headers(start, high))
            self.offset = end
            yield from reversed(found)
            high, window = start, min(window * 8, 1024)
        self.offset = end

    def _headers(self, start: int, end: int) -> Iterator[tuple[int, Header]]:
        self.seek(start)
        deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
        while self.offset < end:
            if record := self._poll(0.2):
                try:
                    yield self.offset - 1, self._decode(record)[0]
                except DamagedFrame:
                    continue
            elif time.monotonic() > deadline:
                raise self._kafka.failure(KafkaError(KafkaError._TIMED_OUT), self.topic)

    def _poll(self, seconds: float) -> Message | None:
        with self._kafka.translating(self.topic):
            record = self._consumer.poll(seconds)
        if record is None:
            return None
        if error := record.error():
            if error.code() not in _OUT_OF_RANGE:
                raise self._kafka.failure(error, self.topic)
            # Whether anything was lost is for the frames' own chain to tell.
            self.seek(self.watermarks()[0])
            return None
        self.offset = (record.offset() or 0) + 1
        self.record_time = record.timestamp()[1] / 1000
        return record

    def _decode(self, record: Message) -> tuple[Header, bytes]:
        try:
            return decode_record(record.value() or b"")
        except NewerFrame:
            self.seek(self.offset - 1)
            raise FormatTooNew(self._kafka.edge, f"The record at offset {self.offset} of topic {self.topic}") from None

    def _assemble(self, record: Message) -> Frame | None:
        header, body = self._decode(record)
        if header.offset != record.offset():
            return None
        if header.part == 0:
            self._parts = []
        elif not self._parts or self._parts[0][0].offset != header.offset - header.part:
            return None
        self._parts.append((header, body))
        if len(self._parts) < header.parts:
            return None
        (first, _), parts, self._parts = self._parts[0], self._parts, []
        if header.parts > 1:
            header = first.model_copy(update={"ends": header.ends, "checkpoint": header.checkpoint})
        body = b"".join([body for _, body in parts])
        parts.clear()  # A large row is then held once less.
        return Frame(header, *unpack_body(body))
