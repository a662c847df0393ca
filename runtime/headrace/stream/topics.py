"""Creating the graph's topics, and noticing when one is lost or replaced."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, ResourceType

from headrace.policy.errors.exceptions import HeadraceError, NotReady, Unreachable
from headrace.stream.kafka import TIMEOUT_SECONDS, Kafka
from headrace.stream.replicas import ClusterDefaults
from headrace.threads import background, poll

_WATCH_SECONDS = 2
_CLUSTERS_CHOICE = -1
_LEAST_RECORD_BYTES = 16_384
_HIDDEN = (
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError.UNSUPPORTED_VERSION,
)
_REJECTED = (
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
)


class Limits(NamedTuple):
    record_bytes: int
    retention_ms: int
    retention_bytes: int
    """Either is negative for no limit."""


class Topics:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._admin = kafka.admin(self)

    def create(self, configs: Mapping[str, Mapping[str, str]], replicas: int | None) -> None:
        """Creates those that are missing, and returns once the broker describes them."""
        missing = [name for name in configs if not self.exist([name])]
        if not missing:
            return
        defaults = self._cluster_defaults()
        replicas = replicas or self._best_replicas(missing[0], defaults)
        safe = {
            "cleanup.policy": "delete",
            "unclean.leader.election.enable": "false",
            **defaults.in_sync_setting(replicas),
        }
        topics = [NewTopic(name, 1, replicas, config={**safe, **configs[name]}) for name in missing]
        for name, future in self._admin.create_topics(topics, request_timeout=4 * TIMEOUT_SECONDS).items():
            self._result(future, name, tolerate=[KafkaError.TOPIC_ALREADY_EXISTS])
        self.await_creation(list(configs), TIMEOUT_SECONDS)

    def await_creation(self, names: Sequence[str], seconds: float) -> bool:
        return poll(lambda: self.exist(names), seconds, interval=0.1)

    def configure(self, name: str, config: Mapping[str, str]) -> None:
        current = self._config(name)
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in config.items()
            if current.get(key) != value
        ]
        if entries:
            resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)
            futures = self._admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_SECONDS)
            self._result(futures[resource], name)

    def exist(self, names: Sequence[str]) -> bool:
        try:
            self.ids(names)
        except Unreachable as error:
            if error.report.reason != "TopicMissing":
                raise
            return False
        return True

    def ids(self, names: Sequence[str]) -> list[str]:
        futures = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=TIMEOUT_SECONDS)
        return [str(self._result(futures[name], name).topic_id) for name in names]

    def limits(self, name: str) -> Limits:
        """Producers that are made from now on keep their batches within them."""
        config = self._config(name)
        if "compact" in config["cleanup.policy"]:
            message = f"Topic {name} is compacted, which would drop changes; set its cleanup.policy to delete."
            raise NotReady(self._kafka.edge, "TopicUnfit", message)
        if int(config["max.message.bytes"]) < _LEAST_RECORD_BYTES:
            message = f"Topic {name} takes only tiny records; raise its max.message.bytes to {_LEAST_RECORD_BYTES}."
            raise NotReady(self._kafka.edge, "TopicUnfit", message)
        # A batch must also fit in one segment.
        record_bytes = min(int(config[it]) for it in ("max.message.bytes", "segment.bytes") if config.get(it))
        self._kafka.fit_batches_to(record_bytes)
        return Limits(record_bytes, int(config["retention.ms"]), int(config.get("retention.bytes") or -1))

    @contextmanager
    def watch(self, names: Sequence[str]) -> Iterator["Watch"]:
        watch = Watch(self.ids(names))

        def look(done: threading.Event) -> None:
            doubted = False
            while not done.wait(0 if doubted else _WATCH_SECONDS):
                try:
                    self._kafka.check_login()
                    self._compare(names, watch.ids)
                    doubted = False
                except HeadraceError as error:
                    # One request may time out on a broker that the cluster can do without.
                    if doubted:
                        watch.error = error
                        return
                    doubted = True

        with background("topics", look):
            yield watch

    def _cluster_defaults(self) -> ClusterDefaults:
        node = self._result(self._admin.describe_cluster(request_timeout=TIMEOUT_SECONDS)).nodes[0]
        # It takes a right on the whole cluster, which a graph's user need not have.
        values = self._config(str(node.id), ResourceType.BROKER, tolerate=_HIDDEN)
        return ClusterDefaults(
            *(int(values.get(it) or 1) for it in ("default.replication.factor", "min.insync.replicas"))
        )

    def _best_replicas(self, name: str, defaults: ClusterDefaults) -> int:
        """By asking the controller, since the cluster's description leaves out the brokers that are down."""
        if self._could_create(name, _CLUSTERS_CHOICE):
            for replicas in defaults.replicas_to_try:
                if self._could_create(name, replicas):
                    return replicas
        message = (
            f"Kafka has too few brokers to give topic {name} its default.replication.factor. Start the others, or set"
            " queue.topic.replicas."
        )
        raise NotReady(self._kafka.edge, "TooFewBrokers", message)

    def _could_create(self, name: str, replicas: int) -> bool:
        """Whether there are brokers enough. Any other objection is for the real creation to report."""
        topics = [NewTopic(name, 1, replicas)]
        futures = self._admin.create_topics(topics, validate_only=True, request_timeout=4 * TIMEOUT_SECONDS)
        error = futures[name].exception()
        return not (error and error.args[0].code() == KafkaError.INVALID_REPLICATION_FACTOR)

    def _compare(self, names: Sequence[str], ids: Sequence[str]) -> None:
        for name, before, now in zip(names, ids, self.ids(names), strict=True):
            if before != now:
                raise Unreachable(self._kafka.edge, "TopicRecreated", f"Topic {name} was deleted and created again.")

    def _config(self, name: str, kind: Any = ResourceType.TOPIC, tolerate: Sequence[int] = ()) -> dict[str, str]:
        resource = ConfigResource(kind, name)
        future = self._admin.describe_configs([resource], request_timeout=TIMEOUT_SECONDS)[resource]
        return {key: entry.value for key, entry in (self._result(future, name, tolerate) or {}).items()}

    def _result(self, future: Future[Any], topic: str | None = None, tolerate: Sequence[int] = ()) -> Any:
        try:
            return future.result()
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            if error.code() in tolerate:
                return None
            if error.code() in _REJECTED:
                message = f"Kafka rejects the settings of topic {topic}: {error.str()} Correct queue.topic."
                raise NotReady(self._kafka.edge, "TopicUnfit", message) from exception
            self._admin.poll(0)
            raise self._kafka.failure(error, topic) from exception


class Watch:
    """Clients wait in silence for a broker or a topic that has gone, so a thread asks after them."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        self.error: HeadraceError | None = None

    def check(self) -> None:
        if self.error:
            raise self.error
