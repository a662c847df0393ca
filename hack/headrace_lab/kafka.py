"""A real Apache Kafka cluster. Size limits and topic auto-creation stay at Kafka's defaults."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from headrace_lab.broker import QUICK_START, Broker
from headrace_lab.server import Server


class Kafka(Server):
    def __init__(
        self,
        brokers: int = 1,
        settings: Mapping[str, object] | None = None,
        *,
        jvm_options: Sequence[str] = QUICK_START,
    ) -> None:
        super().__init__("kafka")
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.brokers = [Broker(node_id, cluster_id, jvm_options) for node_id in range(1, brokers + 1)]
        self.port = self.brokers[0].port
        for broker in self.brokers:
            broker.properties = {**self._shared_properties(), **self._listeners(broker), **(settings or {})}

    @property
    def address(self) -> str:
        """The bootstrap servers of the plain listener."""
        return ",".join(broker.address for broker in self.brokers)

    def start(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.launch, self.brokers))
        for broker in self.brokers:
            broker.await_ready()

    def stop(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.stop, self.brokers))

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()

    def discard(self) -> None:
        for broker in self.brokers:
            broker.discard()
        super().discard()

    def _listeners(self, broker: Broker) -> dict[str, object]:
        return {
            "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{self.host}:{broker.controller_port}",
            "advertised.listeners": f"PLAINTEXT://{broker.address}",
        }

    def _shared_properties(self) -> dict[str, object]:
        copies = min(len(self.brokers), 3)
        voters = (f"{broker.node_id}@{self.host}:{broker.controller_port}" for broker in self.brokers)
        return {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": min(copies, 2),
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A broker is unfenced, and may shut down, only at a heartbeat.
            "broker.heartbeat.interval.ms": 500,
            # A killed broker can rejoin only once its old session has expired.
            "broker.session.timeout.ms": 5000,
            # So that a test of retention need not wait five minutes.
            "log.retention.check.interval.ms": 1000,
            "log.initial.task.delay.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
        }
