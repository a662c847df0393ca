"""How near Kafka is to deleting changes that the target lacks, by their age or by their size."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from headrace.policy.errors.exceptions import HeadraceError
from headrace.stream.backlog import Backlog
from headrace.stream.kafka import Kafka
from headrace.stream.topics import Topics
from headrace.threads import background

_MEASURE_SECONDS = 10


class Retention:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._backlog = Backlog(topic)
        self._milliseconds = -1
        self._share_of_bytes = 0.0

    def used_percent(self, behind_since: float | None) -> int:
        """Costs no request: it goes by the last measurement."""
        waited = time.time() - behind_since if behind_since else 0
        share_of_time = waited * 1000 / self._milliseconds if self._milliseconds > 0 else 0
        return min(100, int(100 * max(share_of_time, self._share_of_bytes)))

    def measure(self, kafka: Kafka, topics: Topics, applied_offset: int) -> None:
        limits = topics.limits(self._topic)
        self._milliseconds, most = limits.retention_ms, limits.retention_bytes
        self._share_of_bytes = self._backlog.bytes_past(kafka, applied_offset) / max(most, 1) if most >= 0 else 0

    def measuring(
        self, kafka: Kafka, topics: Topics, applied_offset: Callable[[], int]
    ) -> AbstractContextManager[None]:
        """In a thread, so that sampling never holds up the changes."""

        def repeat(done: threading.Event) -> None:
            while not done.is_set():
                # A lost topic or broker is for the topic watch to report.
                with suppress(HeadraceError):
                    self.measure(kafka, topics, applied_offset())
                done.wait(_MEASURE_SECONDS)

        return background("retention", repeat)
