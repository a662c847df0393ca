"""The appliers' requests for copies.

They are not durable and need not be: an applier asks again for as long as it lacks a table.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import NamedTuple

from confluent_kafka import KafkaException, TopicPartition
from pydantic import TypeAdapter, ValidationError

from headrace.spec.module import CaptureConfig
from headrace.stream.kafka import Kafka
from headrace.stream.messages import Catalog, CopyRequest, Keys
from headrace.stream.ranges import RangeRequest
from headrace.threads import background

_GATHER_SECONDS = 3
_ANY_REQUEST = TypeAdapter[CopyRequest | RangeRequest](CopyRequest | RangeRequest)


class CopyJob(NamedTuple):
    tables: list[str]
    errand: str | None = None
    keys: Keys | None = None
    digests: bool = False


class Requests:
    def __init__(self, config: CaptureConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._needs: dict[str, CopyRequest] = {}
        self._being_answered: dict[str, CopyRequest] = {}
        self._errands: dict[str, CopyRequest] = {}
        self._served: dict[str, float] = {}
        self._copied_at: dict[str, int] = {}
        self._gathering_since: float | None = None
        self.ranges = SimpleQueue[RangeRequest]()
        self.frame_version = 1
        """The latest that an applier has said that it reads."""

    def add(self, request: CopyRequest | RangeRequest) -> None:
        if isinstance(request, RangeRequest):
            self.ranges.put(request)
            return
        with self._lock:
            self.frame_version = max(self.frame_version, request.reads)
            if request.errand is None:
                self._needs[request.target] = request
            elif request.errand not in self._served:
                self._errands[request.errand] = request

    def next_job(self, catalog: Catalog) -> CopyJob | None:
        """It stays first in line until `finish` is called. A job with no tables asks for the catalog."""
        if not (self._needs or self._errands):
            return None
        with self._lock:
            if self._needs and not self._is_gathering():
                self._being_answered = dict(self._needs)
                return CopyJob([name for name in self._lacking(catalog) if not catalog.tables[name].withheld])
            for errand, request in self._errands.items():
                return CopyJob(request.tables or [], errand, request.keys, request.digests)
        return None

    def finish(self, job: CopyJob, copied: list[str], offset: int) -> None:
        with self._lock:
            if job.errand:
                del self._errands[job.errand]
                now = time.monotonic()
                self._served = {it: at for it, at in self._served.items() if now - at < 3600} | {job.errand: now}
                return
            self._copied_at |= dict.fromkeys(copied, offset)
            if not job.tables:
                self._needs = {who: it for who, it in self._needs.items() if it is not self._being_answered.get(who)}

    def _lacking(self, catalog: Catalog) -> list[str]:
        asked = (
            (name, it) for it in self._needs.values() for name in (catalog.tables if it.tables is None else it.tables)
        )
        return sorted(
            {name for name, it in asked if name in catalog.tables and self._copied_at.get(name, -1) < it.after}
        )

    def _is_gathering(self) -> bool:
        """Appliers start together, and a short wait lets one first copy serve them all."""
        if self._copied_at or self._needs.keys() >= set(self._config.targets):
            return False
        if all(it.tables == [] for it in self._needs.values()):
            return False
        self._gathering_since = self._gathering_since or time.monotonic()
        return time.monotonic() - self._gathering_since < _GATHER_SECONDS


@contextmanager
def listen(kafka: Kafka, config: CaptureConfig) -> Iterator[Requests]:
    requests, topic = Requests(config), config.names.control_topic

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
