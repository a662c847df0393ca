"""The Kafka cluster as one module sees it: its clients, and what their errors mean."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from headrace.policy.errors import HeadraceError, Unreachable
from headrace.spec.handler import Edge

TIMEOUT_SECONDS = 5
_MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
_LEADERLESS = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_FORBIDDEN = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_REFUSED_LOGIN = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_TELLING = (*_REFUSED_LOGIN, KafkaError._RESOLVE)

# librdkafka repeats a failed connection many times a second; the supervisor reports it once for each attempt.
_quiet = logging.getLogger("librdkafka")
_quiet.setLevel(logging.CRITICAL + 1)


class Kafka:
    def __init__(self, settings: Mapping[str, str], edge: Edge) -> None:
        self.edge = edge
        self._cause: KafkaError | None = None
        self._settings: dict[str, Any] = {
            **settings,
            "client.id": "headrace",
            "allow.auto.create.topics": False,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "socket.timeout.ms": 15_000,
            "socket.connection.setup.timeout.ms": 4_000,
            "reconnect.backoff.max.ms": 1_000,
            "enable.metrics.push": False,
            "error_cb": self._note,
            "logger": _quiet,
        }

    def admin(self) -> AdminClient:
        with self.translating():
            return AdminClient(self._settings)

    def producer(self, settings: Mapping[str, Any]) -> Producer:
        """A producer that keeps order, never leaves a hole, and counts a record as sent once every replica has it."""
        durable = {
            "enable.idempotence": True,
            "enable.gapless.guarantee": True,
            "acks": "all",
            "message.timeout.ms": 0,
            "linger.ms": 0,
            "queue.buffering.max.kbytes": 32_768,
        }
        with self.translating():
            return Producer(self._settings | durable | dict(settings))

    @contextmanager
    def consumer(self) -> Iterator[Consumer]:
        """A consumer for explicit offsets. It joins no group and commits nothing."""
        explicit = {
            "group.id": "headrace",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_uncommitted",
            "queued.max.messages.kbytes": 8_192,
            "fetch.max.bytes": 4 * 2**20,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 500,
            "fetch.error.backoff.ms": 100,
        }
        with self.translating():
            consumer = Consumer(self._settings | explicit)
        try:
            yield consumer
        finally:
            consumer.close()

    def watermarks(self, consumer: Consumer, topic: str) -> tuple[int, int]:
        deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
        while True:
            try:
                found = consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=TIMEOUT_SECONDS)
                break
            except KafkaException as error:
                # A new topic is described before its broker leads it. That is no outage, so no handler hears of it.
                if error.args[0].code() not in _LEADERLESS or time.monotonic() > deadline:
                    raise self.failure(error.args[0], topic) from error
                time.sleep(0.1)
        if found is None:
            raise self.failure(KafkaError(KafkaError._TIMED_OUT), topic)
        return found

    @contextmanager
    def translating(self, topic: str | None = None) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.failure(error.args[0], topic) from error

    def failure(self, error: KafkaError, topic: str | None = None) -> HeadraceError:
        if error.code() in _MISSING:
            message = f"Topic {topic} is missing. Have an admin create it, or let `headrace resume` do so."
            return Unreachable(self.edge, "TopicMissing", message)
        if error.code() in _FORBIDDEN:
            message = f"Kafka denies access to topic {topic} or to group headrace. Grant this user the ACLs for both."
            return Unreachable(self.edge, "TopicForbidden", message)
        cause = self._cause or error
        if cause.code() == KafkaError._AUTHENTICATION:
            message = "Kafka refused the credentials. Correct queue.authentication or its Secret."
            return Unreachable(self.edge, "AuthenticationFailed", message)
        servers = self._settings["bootstrap.servers"]
        words = cause.str().split(" (after ")[0]
        message = f"Cannot use Kafka at {servers}: {words}. Check the brokers, the network and the TLS settings."
        return Unreachable(self.edge, "QueueUnreachable", message)

    def check_login(self) -> None:
        """A client whose password or certificate has been replaced would try the old one for ever, in silence."""
        if self._cause and self._cause.code() in _REFUSED_LOGIN:
            raise self.failure(self._cause)

    def _note(self, error: KafkaError) -> None:
        # A request only times out; the reason comes by this callback.
        if error.code() in _TELLING:
            self._cause = error
