"""PostgreSQL's own logical replication."""

from psycopg import sql

from headrace_bench.contender import Contender, ContenderError, Processes
from headrace_bench.stage import PUBLICATION

ERRORS = "SELECT apply_error_count FROM pg_stat_subscription_stats WHERE subname = %s"


class Native(Contender):
    def start(self) -> None:
        name = sql.Identifier(self.role)
        # The worker runs as the subscription's owner.
        self.target.connection.execute(sql.SQL("SET ROLE {}").format(name))
        create = sql.SQL("CREATE SUBSCRIPTION {} CONNECTION {} PUBLICATION {} WITH (binary, copy_data = {})")
        source = self.uri(self.stage.source, distant=True)
        copies = self.stage.workload.method == "copy"
        self.target.connection.execute(create.format(name, source, sql.Identifier(PUBLICATION), copies))
        self.cleanup.callback(self.target.connection.execute, sql.SQL("DROP SUBSCRIPTION {}").format(name))

    def own_processes(self) -> Processes:
        return {}

    def raise_if_stopped(self) -> None:
        if self.target.value(ERRORS, self.role):
            raise ContenderError(f"the subscription failed; see {self.stage.lab.target.daemon.log}")
