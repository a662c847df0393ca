"""The Kafka cluster as one module sees it: its clients, and what their errors mean."""

import logging
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from headrace.policy.errors.exceptions import HeadraceError, Unreachable
from headrace.spec.handler import Edge

TIMEOUT_SECONDS = 5
_MOST_BATCH_BYTES = 1_000_000
_BATCH_MARGIN_BYTES = 1_024
_MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
_LEADERLESS = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_FORBIDDEN = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_REFUSED_LOGIN = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_TELLING = (*_REFUSED_LOGIN, KafkaError._RESOLVE)
_NO_TOKEN = "Failed to acquire SASL OAUTHBEARER token"

# librdkafka repeats a failed connection many times a second; the supervisor reports it once for each attempt.
_quiet = logging.getLogger("librdkafka")
_quiet.setLevel(logging.CRITICAL + 1)


class Kafka:
    def __init__(self, settings: Mapping[str, Any], edge: Edge) -> None:
        self.edge = edge
        self._cause: KafkaError | None = None
        self._batch_bytes = _MOST_BATCH_BYTES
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

    def admin(self, owner: object) -> AdminClient:
        """A client that lasts as long as `owner`, and is then closed by a thread of ours.

        The garbage collector may run while a client's own thread signs a token, and librdkafka aborts the process if
        the client is destroyed there.
        """
        with self.translating():
            held = [AdminClient(self._settings)]
        weakref.finalize(owner, threading.Thread(target=held.clear, name="closer", daemon=True).start).atexit = False
        return cast(AdminClient, weakref.proxy(held[0]))

    def fit_batches_to(self, record_bytes: int) -> None:
        """For producers made later. Kafka holds a whole batch to max.message.bytes, and librdkafka never splits one."""
        self._batch_bytes = min(self._batch_bytes, record_bytes - _BATCH_MARGIN_BYTES)

    def producer(self, settings: Mapping[str, Any]) -> Producer:
        """A producer that keeps order, never leaves a hole, and counts a record as sent once every replica has it."""
        durable = {
            "enable.idempotence": True,
            "enable.gapless.guarantee": True,
            "acks": "all",
            "message.timeout.ms": 0,
            "linger.ms": 0,
            "batch.size": self._batch_bytes,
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
        if error.code() in _TOO_LARGE:
            message = f"Topic {topic} refuses a record for its size. Raise its max.message.bytes and segment.bytes."
            return Unreachable(self.edge, "RecordTooLarge", message)
        cause = self._cause or error
        if cause.code() in (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED):
            return Unreachable(self.edge, "AuthenticationFailed", self._refused_login(cause))
        servers = self._settings["bootstrap.servers"]
        words = cause.str().split(" (after ")[0]
        message = f"Cannot use Kafka at {servers}: {words}. Check the brokers, the network and the TLS settings."
        return Unreachable(self.edge, "QueueUnreachable", message)

    def check_login(self) -> None:
        """A client whose password or certificate has been replaced would try the old one for ever, in silence."""
        if self._cause and self._cause.code() in _REFUSED_LOGIN:
            raise self.failure(self._cause)

    def _refused_login(self, cause: KafkaError) -> str:
        """Never in the client's words, which may quote a token or what its endpoint answered."""
        if _NO_TOKEN not in cause.str():
            return "Kafka refused the credentials. Correct queue.authentication or its Secret."
        endpoint = self._settings.get("sasl.oauthbearer.token.endpoint.url", "AWS's credentials")
        return (
            f"Cannot get a token for Kafka from {endpoint}. Correct queue.authentication or its Secret, and check that"
            " the issuer is within reach and its certificate is trusted."
        )

    def _note(self, error: KafkaError) -> None:
        """A request only times out; the reason comes by this callback."""
        # An expired token is refused after its renewal has failed, and the renewal is what to mend.
        if error.code() in _TELLING and not (self._cause and _NO_TOKEN in self._cause.str()):
            self._cause = error
