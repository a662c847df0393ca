"""What the contenders that go through Kafka share: a process tree, a slot and topics to clear away afterwards."""

import shutil
import signal
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from headrace_bench.contender import Contender, ContenderError, Processes
from headrace_lab.daemon import Daemon
from headrace_lab.places import scratch
from headrace_lab.programs import Argument


class Pipeline(Contender):
    """Its slot is named as its role, and the names of its topics begin so."""

    def start(self) -> None:
        self.daemon = Daemon(scratch("pipeline"))
        self.cleanup.callback(shutil.rmtree, self.daemon.directory)
        self.cleanup.callback(self._delete_topics)
        self.cleanup.callback(self.stage.source.drop_slot, self.role)
        self.cleanup.callback(self.daemon.stop, signal.SIGTERM, patience=10)
        self.daemon.spawn(self.configure(self.daemon.directory))

    @abstractmethod
    def configure(self, directory: Path) -> Sequence[Argument]:
        """Write the configuration into the process's working directory, and return its command line."""

    def processes(self) -> Processes:
        brokers = (broker.daemon.process for broker in self.stage.lab.kafka.brokers)
        return super().processes() | {broker: "kafka broker" for broker in brokers if broker}

    def raise_if_stopped(self) -> None:
        if not self.daemon.process:
            raise self.failure("the process ended")

    def failure(self, reason: str) -> ContenderError:
        return ContenderError(f"{reason}. Its log ends:\n{self.daemon.log.read_text(errors='replace')[-2000:]}")

    def _delete_topics(self) -> None:
        client = self.stage.lab.kafka.admin_client()
        if topics := [topic for topic in client.list_topics(timeout=30).topics if topic.startswith(self.role)]:
            for deletion in client.delete_topics(topics).values():
                deletion.result()
