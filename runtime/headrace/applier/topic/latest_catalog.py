"""Reads the source's catalog as it is now, from the end of the topic, however far behind the applier is."""

import time
from collections.abc import Callable
from contextlib import suppress

from headrace.policy.errors.exceptions import FormatTooNew
from headrace.stream.kafka import Kafka
from headrace.stream.messages import CATALOG, Catalog
from headrace.stream.reader import BadRecord, FrameReader

_PATIENCE_SECONDS = 15
_ASK_AGAIN_SECONDS = 2


def latest_catalog(kafka: Kafka, topic: str, check: Callable[[], None], ask: Callable[[], None]) -> Catalog | None:
    """None if capture does not answer."""
    with kafka.consumer() as consumer, suppress(BadRecord, FormatTooNew):
        reader = FrameReader(kafka, consumer, topic)
        reader.seek(reader.watermarks()[1])
        began, asked_at = time.monotonic(), 0.0
        while (now := time.monotonic()) - began < _PATIENCE_SECONDS:
            check()
            # A capture that is starting hears no request from before.
            if now - asked_at > _ASK_AGAIN_SECONDS:
                asked_at = now
                ask()
            frame = reader.read(0.25)
            for message in frame.messages[-1:] if frame else ():
                if message[0] == CATALOG:
                    return Catalog.model_validate_json(message[1:])
    return None
