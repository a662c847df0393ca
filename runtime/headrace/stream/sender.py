"""A producer whose every record is either acknowledged or raised as an error."""

import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from headrace.stream.kafka import Kafka
from headrace.threads import poll

_PATIENCE_SECONDS = 30


class Sender:
    def __init__(self, kafka: Kafka, check: Callable[[], None], settings: dict[str, Any] | None = None) -> None:
        """`check` is called during every wait, and may raise to end it."""
        self._kafka = kafka
        self._check = check
        self._settings = settings or {}
        self._producer: Any = None
        self._errors: list[tuple[KafkaError, str | None]] = []
        self._heard = 0.0
        self.unacknowledged = 0
        self.on_acknowledged: Callable[[Message], None] | None = None

    def send(self, topic: str, value: bytes, **fields: Any) -> None:
        # Made at first use, since a producer's threads cost an idle module time and memory.
        if self._producer is None:
            self._producer = self._kafka.producer({"on_delivery": self._delivered, **self._settings})
        if not self.unacknowledged:
            self._heard = time.monotonic()
        while True:
            try:
                self._producer.produce(topic, value, **fields)
            except BufferError:
                self.poll(0.1)
            except KafkaException as error:
                self.poll()
                raise self._kafka.failure(error.args[0], topic) from error
            else:
                self.unacknowledged += 1
                return

    def poll(self, seconds: float = 0) -> None:
        if self._producer is None:
            return
        self._take_reports(seconds)
        if self._errors:
            # A refused record also ends the producer. The broker's refusal says better why, and may be reported last.
            poll(lambda: self._take_reports(0), seconds=1)
            raise self._kafka.failure(*max(self._errors, key=lambda it: it[0].code() > 0))
        if self.unacknowledged and time.monotonic() - self._heard > _PATIENCE_SECONDS:
            raise self._kafka.failure(KafkaError(KafkaError._MSG_TIMED_OUT))
        self._check()

    def flush(self, leave: int = 0) -> None:
        while self.unacknowledged > leave:
            self.poll(0.1)

    def close(self) -> None:
        if self._producer is not None:
            # What is still queued must not reach the topic after another session has started.
            self._producer.purge(blocking=False)
            self._producer = None

    def _take_reports(self, seconds: float) -> bool:
        """Returns whether every record has had one."""
        try:
            self._producer.poll(seconds)
        except KafkaException as error:
            self._errors.append((error.args[0], None))
        return not self.unacknowledged

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        self.unacknowledged -= 1
        self._heard = time.monotonic()
        if error:
            self._errors.append((error, message.topic()))
        elif self.on_acknowledged and not self._errors:
            self.on_acknowledged(message)
