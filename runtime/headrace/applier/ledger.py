"""The applier's position and its tables' states, which live on the target and commit together with the data."""

import re
import uuid
from importlib import resources
from typing import Literal

from psycopg import RawCursor, sql
from pydantic import Field

from headrace.applier.compose import compose
from headrace.applier.tracking import TableState
from headrace.module.database import Database, one
from headrace.policy.continuity import Commit
from headrace.policy.errors import FormatTooNew, Superseded
from headrace.spec.base import Model, fingerprint
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig

PROCESS_ID = uuid.uuid4()
_EDGE = Edge.APPLIER_TARGET


class Position(Model):
    version: Literal[1] = 1
    topic_id: str | None = None
    offset: int = 0
    """The frame to read next, which may start with transactions that were already applied."""
    lsn: int | None = None
    """Every transaction that committed before this is applied. None takes up the stream wherever it is."""
    last_commit: Commit = Commit.before(0)
    source_id: int | None = None
    lineage: str = ""
    has_catalog: bool = False
    resume_token: str | None = None
    """The start or resume whose purge has been done."""
    handler_skips: dict[str, int] = Field(default_factory=dict)
    manual_skips: list[str] = Field(default_factory=list)
    aborted_at: int | None = None
    """The gradely_id whose abort record is to be closed once it is applied."""
    aborted_offset: int = 0
    unfinished_resyncs: int = 0
    absent_updates: int = 0
    absent_deletes: int = 0


class Ledger:
    def __init__(self, database: Database, config: ApplierConfig) -> None:
        self.database = database
        self.schema = config.target.metadata_schema
        self.position = Position()
        self.tables: dict[str, TableState] = {}
        self.changed: set[str] = set()
        """The tables whose state is to be saved."""
        self._key = {"graph": config.graph, "target": config.target.name}
        self._save = self._sql(
            "UPDATE {positions} SET position = $1 WHERE (graph, target, process_id) = ({graph}, {target}, {process})"
        )

    def own(self, table: str) -> sql.Identifier:
        return sql.Identifier(self.schema, table)

    def exists(self) -> bool:
        return bool(one(self.database, "SELECT to_regclass(%s)::oid", [self.own("migrations").as_string()]))

    def take_over(self, had_it: bool) -> None:
        """Fences out the predecessor, ending its backend if it is frozen."""
        database = self.database
        owner = self._sql("SELECT process_id FROM {positions} WHERE (graph, target) = ({graph}, {target})")
        if had_it and self.exists() and one(database, owner) not in (None, PROCESS_ID):
            raise _superseded()
        lock = int(fingerprint(self.schema, self._key)[:7], 16)
        database.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE (locktype, classid, objid, objsubid)"
            " = ('advisory', hashtext('headrace')::oid, %s::oid, 2) AND granted AND pid <> pg_backend_pid()"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            [lock],
        )
        database.execute("SELECT pg_advisory_lock(hashtext('headrace'), %s::int4)", [lock])
        # Only now, since a predecessor may have frozen in the middle of it.
        self._migrate()
        claim = (
            "INSERT INTO {positions} VALUES ({graph}, {target}, {process}, '{{}}')"
            " ON CONFLICT (graph, target) DO UPDATE SET process_id = excluded.process_id"
        )
        with database.transaction():
            # Were a crash to undo the claim, this applier would take its predecessor for its successor.
            database.execute("SET LOCAL synchronous_commit = local")
            database.execute(self._sql(claim))
        self.load()

    def load(self) -> None:
        mine = " WHERE (graph, target) = ({graph}, {target})"
        self.position = Position.model_validate_json(
            one(self.database, self._sql("SELECT position::text FROM {positions}" + mine)) or "{}"
        )
        rows = self.database.execute(self._sql("SELECT source_table, state::text FROM {tables}" + mine + " ORDER BY 1"))
        self.tables = {name: TableState.model_validate_json(state) for name, state in rows}
        self.changed = set()

    def save(self) -> None:
        cursor = RawCursor(self.database)
        if not cursor.execute(self._save, [self.position.model_dump_json()]).rowcount:
            raise _superseded()
        if self.changed:
            upsert = self._sql(
                "INSERT INTO {tables} VALUES ({graph}, {target}, $1, $2, $3) ON CONFLICT (graph, target, source_table)"
                " DO UPDATE SET (target_table, state) = (excluded.target_table, excluded.state)"
            )
            states = ((name, self.tables[name]) for name in self.changed)
            cursor.executemany(upsert, [(name, str(it.destination), it.model_dump_json()) for name, it in states])
            self.changed = set()

    def move_to_topic(self, topic_id: str) -> None:
        """Offsets mean nothing in a topic that was made anew."""
        if self.position.topic_id != topic_id:
            self.position.topic_id, self.position.aborted_offset = topic_id, 0
            for name in self.tables:
                self.edit(name).after = 0

    def edit(self, name: str) -> TableState:
        self.changed.add(name)
        return self.tables[name]

    def is_shared(self, name: str) -> bool:
        """Whether another source table, or another graph, feeds the same table of the target."""
        destination = self.tables[name].destination
        if any(other != name and it.destination == destination and not it.gone for other, it in self.tables.items()):
            return True
        query = self._sql(
            "SELECT FROM {tables} WHERE target_table = $1 AND (graph, target) <> ({graph}, {target})"
            " AND NOT (state -> 'gone')::bool"
        )
        return bool(RawCursor(self.database).execute(query, [str(destination)]).rowcount)

    def _sql(self, template: str) -> bytes:
        names = {
            "positions": self.own("positions"),
            "tables": self.own("replicated_tables"),
            "process": str(PROCESS_ID),
        }
        return compose(template, **names, **self._key).as_bytes(self.database)

    def _migrate(self) -> None:
        database = self.database
        scripts = sorted(resources.files("headrace.applier").joinpath("migrations").iterdir(), key=lambda it: it.name)
        with database.transaction():
            database.execute("SELECT pg_advisory_xact_lock(hashtext('headrace migrations'), 0)")
            version = (
                one(database, compose("SELECT max(version) FROM {}", self.own("migrations"))) if self.exists() else 0
            )
            if (version or 0) > len(scripts):
                raise FormatTooNew(_EDGE, f"Schema {self.schema}")
            schema = sql.Identifier(self.schema).as_string()
            for script in scripts[version or 0 :]:
                text = script.read_text()
                # PostgreSQL wants CREATE on the database for this statement even when the schema is there.
                if one(database, "SELECT to_regnamespace(%s)::oid", [schema]):
                    text = text.replace("CREATE SCHEMA IF NOT EXISTS grdl;", "")
                database.execute(re.sub(r"\bgrdl\b", lambda _: schema, text).encode())


def _superseded() -> Superseded:
    return Superseded(_EDGE, "Superseded", "A newer applier has taken over.")
