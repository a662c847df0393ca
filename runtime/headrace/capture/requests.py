"""Hears the appliers' requests on the control topic.

They are not durable and need not be: an applier asks again for as long as it lacks an answer.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from confluent_kafka import KafkaException, TopicPartition
from pydantic import TypeAdapter, ValidationError

from headrace.spec.module import CaptureConfig
from headrace.stream.kafka import Kafka
from headrace.stream.messages import CatalogRequest
from headrace.stream.ranges import RangeRequest
from headrace.threads import background

_ANY_REQUEST = TypeAdapter[CatalogRequest | RangeRequest](CatalogRequest | RangeRequest)


class Requests:
    def __init__(self) -> None:
        self.ranges = SimpleQueue[RangeRequest]()
        self.wants_catalog = False
        self.frame_version = 1
        """The latest that an applier has said that it reads."""

    def add(self, request: CatalogRequest | RangeRequest) -> None:
        if isinstance(request, RangeRequest):
            self.ranges.put(request)
        else:
            self.frame_version, self.wants_catalog = max(self.frame_version, request.reads), True


@contextmanager
def listen(kafka: Kafka, config: CaptureConfig) -> Iterator[Requests]:
    requests, topic = Requests(), config.names.control_topic

    def collect(done: threading.Event) -> None:
        # A lost topic or broker is for the topic watch to report.
        with suppress(KafkaException), kafka.consumer() as consumer:
            consumer.assign([TopicPartition(topic, 0, end)])
            while not done.is_set():
                record = consumer.poll(1)
                if record is not None and not record.error():
                    with suppress(ValidationError):
                        request = _ANY_REQUEST.validate_json(record.value() or b"")
                        if request.graph == config.graph:
                            requests.add(request)

    with kafka.consumer() as probe:
        end = kafka.watermarks(probe, topic)[1]
    with background("requests", collect):
        yield requests
