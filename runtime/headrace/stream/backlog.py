"""How many bytes of a topic lie past an offset, which is what retention.bytes is measured against.

The client cannot ask a broker for that. So each stretch of new records is sized once, from a sample of them.
"""

from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, TopicPartition

from headrace.stream.kafka import TIMEOUT_SECONDS, Kafka

_SAMPLES = 32
_FRAMING_BYTES = 70


class _Stretch(NamedTuple):
    start: int
    end: int
    bytes_each: float


class Backlog:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._stretches: list[_Stretch] = []

    def bytes_past(self, kafka: Kafka, offset: int) -> float:
        with kafka.consumer() as consumer:
            low, end = kafka.watermarks(consumer, self._topic)
            offset = max(offset, low)
            known = [it for it in self._stretches if offset < it.end <= end]
            start = known[-1].end if known else offset
            if start < end:
                known.append(_Stretch(start, end, self._mean_size(kafka, consumer, start, end)))
        self._stretches = known
        return sum((it.end - max(it.start, offset)) * it.bytes_each for it in known)

    def _mean_size(self, kafka: Kafka, consumer: Consumer, start: int, end: int) -> float:
        count = min(_SAMPLES, end - start)
        total, following = 0, None
        for offset in (start + (end - start) * (2 * index + 1) // (2 * count) for index in range(count)):
            with kafka.translating(self._topic):
                if offset != following:
                    consumer.assign([TopicPartition(self._topic, 0, offset)])
                record = consumer.poll(TIMEOUT_SECONDS)
            if record is None or record.error():
                error = None if record is None else record.error()
                raise kafka.failure(error or KafkaError(KafkaError._TIMED_OUT), self._topic)
            total, following = total + len(record) + _FRAMING_BYTES, offset + 1
        return total / count
