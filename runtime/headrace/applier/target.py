"""What an applier's configuration and Secrets open onto."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace.applier.careful import CarefulPath
from headrace.applier.checks import server_findings
from headrace.applier.conflicts import Conflicts
from headrace.applier.definitions import Definitions
from headrace.applier.kit import Kit
from headrace.applier.ledger import Ledger
from headrace.applier.router import Router
from headrace.applier.search_path import remember_users_path
from headrace.applier.sieve import Sieve
from headrace.applier.target_watch import TargetWatch
from headrace.mapping.tables import Mappings
from headrace.module.database import Database, Server
from headrace.module.queue import connect_queue
from headrace.module.secrets import Secrets
from headrace.policy.errors import NotReady, Unreachable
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


class Target:
    def __init__(self, config: ApplierConfig, secrets: Path) -> None:
        self.config = config
        self._secrets = Secrets(secrets, Edge.APPLIER_TARGET)
        self._queue_secrets = Secrets(secrets, Edge.QUEUE_APPLIER)
        self.server = Server(config.target.connection, self._secrets, Edge.APPLIER_TARGET, _SETTINGS)
        self._claims = 0

    def kafka(self) -> Kafka:
        return connect_queue(self.config.queue, self._queue_secrets, Edge.QUEUE_APPLIER)

    @contextmanager
    def reading(self) -> Iterator[Kit]:
        """Beside the session, if there is one."""
        with self.server.connect() as database:
            kit = self._kit(database)
            if kit.ledger.exists():
                kit.ledger.load()
            yield kit

    @contextmanager
    def writing(self) -> Iterator[Kit]:
        """As the one writer of this target's position."""
        with self.server.connect() as database:
            kit = self._kit(database)
            for finding in server_findings(kit.ledger):
                kind = Unreachable if finding.reason == "ReadOnly" else NotReady
                raise kind(Edge.APPLIER_TARGET, finding.reason, finding.sentence)
            database.execute("SET session_replication_role = replica")
            kit.ledger.take_over(self._claims)
            self._claims = kit.ledger.claims
            yield kit

    def _kit(self, database: Database) -> Kit:
        remember_users_path(database)
        ledger, definitions = Ledger(database, self.config), Definitions(database)
        mappings = Mappings(self.config.target.mappings, self._secrets.hmac_key)
        watch = TargetWatch(ledger, definitions, mappings)
        router = Router(ledger, definitions, mappings, watch)
        return Kit(
            database, ledger, Conflicts(ledger), definitions, watch, router, CarefulPath(database), Sieve(database)
        )
