"""Opens capture's connections to the source and to Kafka."""

from pathlib import Path

from headrace.capture.publishing.publisher import Publisher
from headrace.capture.slot.slots import reader_name
from headrace.mapping.tables import Mappings
from headrace.module.kafka.queue import connect_queue
from headrace.module.postgres.database import Server
from headrace.module.secrets import Secrets
from headrace.spec.handler import Edge
from headrace.spec.module import CaptureConfig
from headrace.spec.report import CaptureMemory
from headrace.stream.kafka import Kafka


class SourceConnector:
    def __init__(self, config: CaptureConfig, secrets: Path) -> None:
        self.config = config
        self._queue_secrets = Secrets(secrets, Edge.CAPTURE_QUEUE)
        settings = {
            "application_name": reader_name(config.graph),
            # Values such as regclass are then written with their schema.
            "search_path": "pg_catalog",
            # The application's own statements queue behind ours while we wait for a lock.
            "lock_timeout": "500ms",
            # Waiting for a standby would prolong the locks that a change of the publication takes.
            "synchronous_commit": "local",
            "wal_sender_timeout": "60s",
            "synchronize_seqscans": "off",
        }
        self.server = Server(
            config.source.connection, Secrets(secrets, Edge.SOURCE_CAPTURE), Edge.SOURCE_CAPTURE, settings
        )

    def kafka(self) -> Kafka:
        return connect_queue(self.config.queue, self._queue_secrets, Edge.CAPTURE_QUEUE)

    def publisher(self, memory: CaptureMemory) -> Publisher:
        return Publisher(self.config, Mappings(self.config.source.mappings, self._queue_secrets.hmac_key), memory)
