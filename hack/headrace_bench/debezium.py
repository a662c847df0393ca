"""Debezium on a standalone Kafka Connect worker: its PostgreSQL connector, and its JDBC sink where that can be had."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import urlsplit

from confluent_kafka import Consumer, KafkaException, TopicPartition, admin

from headrace_bench.contender import ContenderError, Processes
from headrace_bench.pipeline import Pipeline
from headrace_bench.stage import PUBLICATION
from headrace_lab import LabError, wait_until
from headrace_lab.broker import LOGGER, write_properties
from headrace_lab.java import java, maven_libraries
from headrace_lab.ports import reserve_port
from headrace_lab.programs import Argument, announce

DEBEZIUM_VERSION = "3.6.1.Final"
CONNECT_VERSION = "4.3.0"
# As in Kafka's connect-standalone.sh.
JVM_OPTIONS = ("-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:MaxInlineLevel=15")
BATCH = 8192


def _plugin(connector: str) -> Path:
    coordinate = f"io.debezium:debezium-connector-{connector}:{DEBEZIUM_VERSION}"
    return maven_libraries(f"debezium-{connector}", coordinate).parent


@cache
def sink_plugin() -> Path | None:
    try:
        return _plugin("jdbc")
    except LabError:
        announce("Maven does not serve Debezium's JDBC sink here, so only its capture into Kafka is timed")
        return None


def debezium_name() -> str:
    return "debezium" if sink_plugin() else "debezium, capture only"


class Debezium(Pipeline):
    def configure(self, directory: Path) -> Sequence[Argument]:
        client = self.stage.lab.kafka.admin_client()
        client.create_topics([admin.NewTopic(self.role, 1)])[self.role].result()
        files = {"worker": self._worker(), "capture": self._capture()} | (
            {"sink": self._sink()} if sink_plugin() else {}
        )
        for name, properties in files.items():
            write_properties(directory / name, properties)
        jars = maven_libraries("connect", f"org.apache.kafka:connect-runtime:{CONNECT_VERSION}", LOGGER)
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        main_class = "org.apache.kafka.connect.cli.ConnectStandalone"
        return [java(), *JVM_OPTIONS, quiet, "-cp", jars / "*", main_class, *files]

    def own_processes(self) -> Processes:
        return {worker: "kafka connect"} if (worker := self.daemon.process) else {}

    def raise_if_stopped(self) -> None:
        super().raise_if_stopped()
        if b"unrecoverable exception" in self.daemon.log.read_bytes():
            raise self.failure("a connector's task failed")

    def has_caught_up(self) -> bool:
        return super().has_caught_up() if sink_plugin() else self._missing_records() <= 0

    def check(self) -> None:
        if not sink_plugin():
            if missing := self._missing_records():
                raise ContenderError(f"the topic's length is off by {-missing} records")
            return
        # The sink commits table by table, so the marker can show a moment before the rest of its batch.
        partition = TopicPartition(self.role, 0)
        wait_until(
            lambda: self._consumer.committed([partition], 10)[0].offset >= self._records(), "the sink's last batch"
        )
        super().check()

    @cached_property
    def _consumer(self) -> Consumer:
        """It never subscribes, so it reads the sink's offsets without joining its group."""
        consumer = Consumer(
            {"bootstrap.servers": self.stage.lab.kafka.address, "group.id": f"connect-{self.role}-sink"}
        )
        self.cleanup.callback(consumer.close)
        return consumer

    def _records(self) -> int:
        try:
            return self._consumer.get_watermark_offsets(TopicPartition(self.role, 0), timeout=30)[1]
        except KafkaException as error:
            raise ContenderError(f"cannot read the topic's length: {error}") from error

    def _missing_records(self) -> int:
        return self.stage.changes_written + self.stage.markers_written - self._records()

    def _worker(self) -> dict[str, object]:
        converters = {f"{part}.converter": "org.apache.kafka.connect.json.JsonConverter" for part in ("key", "value")}
        return {
            "bootstrap.servers": self.stage.lab.kafka.address,
            "listeners": f"http://127.0.0.1:{reserve_port(self.daemon.directory)}",
            "plugin.path": ",".join(str(path) for path in (_plugin("postgres"), sink_plugin()) if path),
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": "offsets",
            "offset.flush.interval.ms": 1000,
            **converters,
            # The sink needs a schema in each record. Capture alone is spared that cost.
            **{f"{converter}.schemas.enable": bool(sink_plugin()) for converter in converters},
            "producer.batch.size": 512 << 10,
            "producer.linger.ms": 20,
            "producer.compression.type": "lz4",
            "consumer.max.poll.records": BATCH,
            "consumer.max.partition.fetch.bytes": 16 << 20,
            "consumer.session.timeout.ms": 600_000,  # it is held still while the others drain
        }

    def _capture(self) -> dict[str, object]:
        source = self.stage.source
        return {
            "name": f"{self.role}-capture",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": source.server.host,
            "database.port": source.server.port,
            "database.dbname": source.name,
            "database.user": self.role,
            "database.password": source.server.password,
            "plugin.name": "pgoutput",
            "slot.name": self.role,
            "publication.name": PUBLICATION,
            "publication.autocreate.mode": "disabled",
            "snapshot.mode": "no_data",
            "topic.prefix": self.role,
            "tombstones.on.delete": False,
            "max.batch.size": BATCH,
            "max.queue.size": 4 * BATCH,
            "poll.interval.ms": 10,
            # One topic keeps the order across tables, as the other contenders do.
            "transforms": "merge",
            "transforms.merge.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.merge.regex": ".*",
            "transforms.merge.replacement": self.role,
        }

    def _sink(self) -> dict[str, object]:
        target = urlsplit(self.uri(self.target, distant=True))
        # The sink reorders writes between tables, so foreign keys have to be off, as they are for a subscription.
        options = "reWriteBatchedInserts=true&options=-c%20session_replication_role=replica"
        return {
            "name": f"{self.role}-sink",
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": self.role,
            "connection.url": f"jdbc:postgresql://{target.hostname}:{target.port}{target.path}?{options}",
            "connection.username": self.role,
            "connection.password": target.password,
            "collection.name.format": "${source.table}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": True,
            "use.reduction.buffer": True,
            "batch.size": BATCH,
        }
