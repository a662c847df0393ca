"""One Apache Kafka process, in KRaft mode, that is both broker and controller."""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace_lab.conda import conda_environment
from headrace_lab.daemon import Daemon
from headrace_lab.java import OLDEST_JAVA, java, maven_libraries
from headrace_lab.ports import is_listening, reserve_port
from headrace_lab.programs import Argument, run
from headrace_lab.server import Server

KAFKA_VERSION = "4.1.2"
LOGGER = "org.slf4j:slf4j-simple:1.7.36"

# These trade peak speed for start-up time.
QUICK_START = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn128m", "-XX:-UsePerfData")
READY_LINE = b"Kafka Server started"


def kafka_jars() -> Path:
    return maven_libraries("kafka", f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", LOGGER)


def write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


class Broker(Server):
    def __init__(self, node_id: int, cluster_id: str, jvm_options: Sequence[str]) -> None:
        self._jars = kafka_jars()
        super().__init__(f"broker{node_id}")
        self.node_id = node_id
        self.cluster_id = cluster_id
        self.jvm_options = jvm_options
        self.controller_port = reserve_port(self.directory)
        self.properties: dict[str, object] = {}
        self.daemon = Daemon(self.directory)

    def add_plugin(self, source: Path) -> None:
        """Compile a Java class onto the broker's class path."""
        compiler = java().with_name("javac")
        if not compiler.exists():
            compiler = conda_environment("openjdk", "openjdk 21.*") / "bin" / "javac"
        options = ["--release", str(OLDEST_JAVA), "-proc:none", "-J-XX:TieredStopAtLevel=1"]
        run(compiler, *options, "-cp", self._jars / "*", "-d", self.directory / "plugins", source)

    def start(self) -> None:
        self.launch()
        self.await_ready()

    def launch(self) -> None:
        """Start without waiting: no broker is ready until most of its quorum runs."""
        if self.daemon.process:
            return
        configuration, data = self.directory / "server.properties", self.directory / "data"
        write_properties(configuration, {"node.id": self.node_id, "log.dirs": data, **self.properties})
        if not data.exists():
            storage_tool = self._java(QUICK_START, "kafka.tools.StorageTool")
            run(*storage_tool, "format", f"--cluster-id={self.cluster_id}", "--config", configuration)
        if self.daemon.log.exists():
            # Readiness is read from the log, so an earlier run's must be out of the way.
            self.daemon.log.replace(self.directory / "previous.log")
        self.daemon.spawn([*self._java(self.jvm_options, "kafka.Kafka"), configuration])

    def await_ready(self) -> None:
        # The port opens long before the broker is unfenced and serves requests.
        self.daemon.await_ready(
            lambda: READY_LINE in self.daemon.log.read_bytes() and is_listening(self.host, self.port)
        )

    def stop(self) -> None:
        self.daemon.stop(signal.SIGTERM, patience=30)

    def kill(self) -> None:
        self.daemon.kill()

    def _java(self, options: Sequence[str], main_class: str) -> list[Argument]:
        logging = {"defaultLogLevel": "warn", "showDateTime": "true", "log.kafka.server.KafkaRaftServer": "info"}
        return [
            java(),
            *options,
            *(f"-Dorg.slf4j.simpleLogger.{name}={value}" for name, value in logging.items()),
            f"-Djava.io.tmpdir={self.directory}",
            "-cp",
            f"{self._jars / '*'}:{self.directory / 'plugins'}",
            main_class,
        ]
