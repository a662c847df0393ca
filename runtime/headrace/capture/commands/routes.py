"""The commands that capture serves."""

import uuid
from collections.abc import Iterator
from typing import Any

from psycopg import sql

from headrace.capture.commands.describe import describe_tables
from headrace.capture.commands.tail import TailRequest, tail
from headrace.capture.connector import SourceConnector
from headrace.capture.preflight import server_findings
from headrace.capture.startup import SOURCE_REPLACED, Startup
from headrace.capture.streaming.progress import Progress
from headrace.module.commands import Body, Command
from headrace.module.postgres.database import one
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.classify import ROW_TOO_LARGE
from headrace.policy.errors.exceptions import HeadraceError, Refused
from headrace.spec.commands import Done, Finding, Tables, problem
from headrace.spec.tables import TableName
from headrace.stream.topics import Topics

_MOST_SKIPS_KEPT = 1000
_SEQUENCES = """
    SELECT n.nspname::text, c.relname::text, has_sequence_privilege(c.oid, 'SELECT')
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' AND has_schema_privilege(n.oid, 'USAGE')
"""


class CaptureCommands:
    def __init__(self, source: SourceConnector, supervisor: Supervisor, startup: Startup, progress: Progress) -> None:
        self._source = source
        self._supervisor = supervisor
        self._startup = startup
        self._progress = progress
        self._state = supervisor.reporter.state

    def by_name(self) -> dict[str, Command]:
        return {
            "check": self._check,
            "resync": self._resync,
            "skip": self._skip,
            "mark": self._mark,
            "sequences": self._sequences,
            "describe": self._describe,
            "tail": lambda body: tail(self._source.kafka(), self._source.config, TailRequest.model_validate(body)),
        }

    def _check(self, _: Body) -> Iterator[Finding]:
        config, memory = self._source.config, self._state.capture.model_copy(deep=True)
        first_start = memory.created_for is None
        try:
            with self._source.server.connect() as database:
                yield from server_findings(database, config, first_start)
                yield from self._source.publisher(memory).findings(database, first_start)
        except HeadraceError as error:
            yield problem(error.report.reason, str(error))
        try:
            topics, names = Topics(self._source.kafka()), config.names
            needed = [names.topic, names.error_topic, names.control_topic]
            if topics.exist(needed) or not (first_start and config.queue.topic.managed):
                topics.ids(needed)
                topics.limits(names.topic)
        except HeadraceError as error:
            yield problem(error.report.reason, str(error))

    def _describe(self, _: Body) -> Iterator[object]:
        publisher = self._source.publisher(self._state.capture.model_copy(deep=True))
        with self._source.server.connect() as database:
            yield from describe_tables(database, publisher)

    def _resync(self, body: Body) -> Iterator[Done]:
        tables = [TableName.parse(name) for name in Tables.model_validate(body).tables]
        selection = self._source.publisher(self._state.capture).selection
        for table in tables:
            if table not in selection:
                raise Refused(f"{table} is not among the graph's source.tables.")
        abort = self._state.abort
        replaced = abort is not None and abort.error.reason in SOURCE_REPLACED
        if replaced and tables:
            raise Refused("The source was replaced, so every table needs a resync; leave out --table.")
        if self._state.report.error:
            with self._supervisor.between_sessions():
                if replaced:
                    self._state.capture.next_lineage = uuid.uuid4().hex[:12]
                if abort and abort.error.reason == ROW_TOO_LARGE:
                    # The slot can never get past that row, so it gives way to a new one.
                    self._startup.stuck_by = ROW_TOO_LARGE
                self._startup.resync_requested = True
                self._supervisor.lift_abort()
                self._supervisor.reporter.save()
        yield Done(message="Capture is ready to copy.")

    def _skip(self, _: Body) -> Iterator[Done]:
        with self._supervisor.skipping() as error:
            memory = self._state.capture
            memory.skips = [*memory.skips, str(error.vector)][-_MOST_SKIPS_KEPT:]
        yield Done(message=f"Capture records and skips the change of {error.table}, and goes on.")

    def _mark(self, _: Body) -> Iterator[dict[str, int]]:
        with self._source.server.connect() as database:
            # A commit record of our own, so that commits which did not wait for the disk lie before the mark too.
            with database.transaction():
                lsn = one(database, "SELECT (pg_logical_emit_message(true, 'headrace', 'mark') - '0/0')::int8")
            self._progress.wanted_lsn = lsn + 1
        yield {"lsn": lsn}

    def _sequences(self, _: Body) -> Iterator[dict[str, Any]]:
        with self._source.server.connect() as database:
            for schema, name, readable in database.execute(_SEQUENCES).fetchall():
                if readable:
                    query = sql.SQL("SELECT last_value FROM {} WHERE is_called").format(sql.Identifier(schema, name))
                    yield {"schema": schema, "name": name, "value": one(database, query)}
