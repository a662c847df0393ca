"""Opens an applier's connections to its target and to Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace.applier.planning.planner import Planner
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.takeover import take_over
from headrace.applier.target.preflight import server_findings
from headrace.applier.target.search_path import remember_users_path
from headrace.mapping.tables import Mappings
from headrace.module.kafka.queue import connect_queue
from headrace.module.postgres.database import Server
from headrace.module.secrets import Secrets
from headrace.policy.errors.exceptions import NotReady, Unreachable
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig
from headrace.stream.kafka import Kafka

_SETTINGS = {
    "application_name": "headrace applier",
    "search_path": "pg_catalog",
    "client_min_messages": "error",
    # A longer wait is reported as Retrying.
    "lock_timeout": "5s",
    # The position is in the same transaction, so what a crash loses is read from Kafka again.
    "synchronous_commit": "off",
    # A table that is small when a statement is planned may be large by the end of the transaction.
    "enable_seqscan": "off",
    # Rows are looked up in key order, which costs far less than the planner's default supposes.
    "random_page_cost": "1",
    "work_mem": "64MB",
}


class TargetConnector:
    def __init__(self, config: ApplierConfig, secrets: Path) -> None:
        self.config = config
        self._secrets = Secrets(secrets, Edge.APPLIER_TARGET)
        self._queue_secrets = Secrets(secrets, Edge.QUEUE_APPLIER)
        self._server = Server(config.target.connection, self._secrets, Edge.APPLIER_TARGET, _SETTINGS)
        self._claims = 0

    def kafka(self) -> Kafka:
        return connect_queue(self.config.queue, self._queue_secrets, Edge.QUEUE_APPLIER)

    def planner(self, store: MetadataStore) -> Planner:
        return Planner(store, Mappings(self.config.target.mappings, self._secrets.hmac_key))

    @contextmanager
    def reading(self) -> Iterator[MetadataStore]:
        """Beside the session, if there is one."""
        with self.connect() as store:
            if store.exists():
                store.load()
            yield store

    @contextmanager
    def writing(self) -> Iterator[MetadataStore]:
        """As the one writer of this target's position."""
        with self.connect() as store:
            for finding in server_findings(store.database, store.schema):
                kind = Unreachable if finding.reason == "ReadOnly" else NotReady
                raise kind(Edge.APPLIER_TARGET, finding.reason, finding.sentence)
            store.database.execute("SET session_replication_role = replica")
            take_over(store, self._claims)
            self._claims = store.position.claims
            yield store

    @contextmanager
    def editing(self) -> Iterator[MetadataStore]:
        """Between sessions. What the block changes is saved."""
        with self.writing() as store, store.database.transaction():
            store.database.execute("SET LOCAL synchronous_commit = on")
            yield store
            store.save()

    @contextmanager
    def connect(self) -> Iterator[MetadataStore]:
        with self._server.connect() as database:
            remember_users_path(database)
            yield MetadataStore(database, self.config)
