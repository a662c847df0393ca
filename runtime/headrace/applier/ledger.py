"""The applier's position and its tables' states, which live on the target and commit together with the data."""

import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from importlib import resources
from typing import Any, Literal, TypeVar

from psycopg import RawCursor, sql
from pydantic import Field, ValidationError

from headrace.applier.tracking import TableState
from headrace.module.compose import compose
from headrace.module.database import Database, one
from headrace.policy.continuity import Commit, source_id
from headrace.policy.errors import Contention, FormatTooNew, Superseded
from headrace.spec.base import Model, fingerprint
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName

Stored = TypeVar("Stored", bound=Model)

PROCESS_ID = uuid.uuid4()
RECORDS, RESOLUTIONS, TABLES = "$CONFLICT_RESOLUTION_TX$", "conflict_resolutions", "replicated_tables"
_EDGE = Edge.APPLIER_TARGET
_ONE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtext('headrace migrations'), 0)"
_MINE = " WHERE (graph, target) = ({graph}, {target})"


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
    commits: int = 0
    """Each commit proves by this that it follows the last one, and not what a restore has put in its place."""
    claims: int = 0
    """How often an applier has taken over, which tells a successor from a predecessor that a restore brought back."""
    has_own_id: bool | None = None
    """Another target of the graph keeps its records in the same schema, under the source's own id."""
    target_snapshot: str | None = None
    """A snapshot of the target in which every table had the files that its signature names."""


class PositionMoved(Contention):
    def __init__(self) -> None:
        message = "The position on the target has changed under the applier, as by a restore. It goes on from there."
        super().__init__(_EDGE, "PositionMoved", message)


class Ledger:
    def __init__(self, database: Database, config: ApplierConfig) -> None:
        self.database = database
        self.schema = config.target.metadata_schema
        self.position = Position()
        self.tables: dict[str, TableState] = {}
        self.changed: set[str] = set()
        """The tables whose state is to be saved."""
        self.is_due = False
        """The position is worth saving, even if no table has changed."""
        self.claims = 0
        """The position's, as of this connection's own claim."""
        self.committed = self.position
        self._uncommitted: set[str] = set()
        self._unsettled: set[str] = set()
        self._feeders: dict[TableName, set[str]] = defaultdict(set)
        self.key = {"graph": config.graph, "target": config.target.name}
        self._save = self._sql(
            "UPDATE {positions} SET position = $1 WHERE (graph, target, process_id) = ({graph}, {target}, {process})"
            " AND position -> 'commits' = to_jsonb($2::int8)"
        )

    @property
    def records_id(self) -> int:
        """The source_id of this target's conflict records and displaced rows."""
        id = self.position.source_id or 0
        return source_id(self.key["target"], id, 0) if self.position.has_own_id else id

    def own(self, table: str, schema: str | None = None) -> sql.Identifier:
        return sql.Identifier(schema or self.schema, table)

    def exists(self) -> bool:
        return bool(one(self.database, "SELECT to_regclass(%s)::oid", [self.own("migrations").as_string()]))

    def take_over(self, earlier_claims: int) -> None:
        """Fences out the predecessor, ending its backend if it is frozen. `earlier_claims` is 0 in a new process."""
        database = self.database
        successor = self._sql(
            "SELECT true FROM {positions}" + _MINE + " AND process_id <> {process}"
            " AND coalesce((position ->> 'claims')::int8 >= {claims}, true)",
            claims=earlier_claims,
        )
        if earlier_claims and self.exists() and one(database, successor):
            raise Superseded(_EDGE, "Superseded", "A newer applier has taken over.")
        lock = int(fingerprint(self.schema, self.key)[:7], 16)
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
            database.execute(_ONE_AT_A_TIME)
            database.execute(self._sql(claim))
            self.load()
            self.claims = self.position.claims = self.position.claims + 1
            if self.position.has_own_id is None:
                self._choose_id()
            store = self._sql("UPDATE {positions} SET position = $1" + _MINE)
            RawCursor(database).execute(store, [self.position.model_dump_json()])
        self.note_commit()

    def load(self) -> None:
        self.position = self._read_position()
        self.tables, self._feeders = {}, defaultdict(set)
        self._read_tables(None)
        self.changed = set()
        self.note_commit()

    def save(self) -> None:
        cursor, position = RawCursor(self.database), self.position
        position.commits += 1
        if not cursor.execute(self._save, [position.model_dump_json(), position.commits - 1]).rowcount:
            raise PositionMoved
        if self.changed:
            upsert = self._sql(
                "INSERT INTO {tables} VALUES ({graph}, {target}, $1, $2, $3) ON CONFLICT (graph, target, source_table)"
                " DO UPDATE SET (target_table, state) = (excluded.target_table, excluded.state)"
            )
            states = {name: self.tables[name] for name in self.changed}
            for it in states.values():
                it.waiting_since = (it.waiting_since or time.time()) if it.need else None
            cursor.executemany(
                upsert, [(name, str(it.destination), it.model_dump_json()) for name, it in states.items()]
            )
            self._uncommitted, self.changed = self._uncommitted | self.changed, set()

    def note_commit(self) -> None:
        self.committed, self._uncommitted, self.is_due = self.position.model_copy(), set(), False

    def prove_position(self) -> Position:
        """Between transactions. Returns what is stored."""
        stored = self._read_position()
        if (stored.claims, stored.commits) != (self.committed.claims, self.committed.commits):
            raise PositionMoved
        return stored

    def reload(self) -> set[str]:
        """After a rollback. Returns the tables whose states it has undone."""
        self.position, undone = self.prove_position(), self.changed | self._uncommitted
        for name in undone:
            del self.tables[name]
        if undone:
            self._read_tables(undone)
        self.changed, self._uncommitted = set(), set()
        return undone

    def move_to_topic(self, topic_id: str) -> None:
        """Offsets mean nothing in a topic that was made anew."""
        if self.position.topic_id != topic_id:
            self.position.topic_id, self.position.aborted_offset = topic_id, 0
            for name in self.tables:
                self.edit(name).after = 0

    def edit(self, name: str) -> TableState:
        self.changed.add(name)
        self._unsettled.add(name)
        return self.tables[name]

    def put(self, name: str, state: TableState) -> None:
        """For a table that is new, or has a new destination."""
        self.tables[name] = state
        self._feeders[state.destination].add(name)
        self.edit(name)

    def feeders(self, destination: TableName) -> list[str]:
        names = (it for it in self._feeders.get(destination, ()) if it in self.tables)
        return sorted(it for it in names if self.tables[it].destination == destination)

    def unsettled(self) -> dict[str, TableState]:
        """Few of however many tables there are, so that routine work need not go through them all."""
        found = {name: it for name in sorted(self._unsettled) if (it := self.tables.get(name)) and not it.is_settled}
        self._unsettled = self.changed | found.keys()
        return found

    def _read_position(self) -> Position:
        return self._parse(
            Position, one(self.database, self._sql("SELECT position::text FROM {positions}" + _MINE)) or "{}"
        )

    def _read_tables(self, names: Iterable[str] | None) -> None:
        query = (
            "SELECT source_table, state::text FROM {tables}" + _MINE + " AND ($1 OR source_table = ANY ($2)) ORDER BY 1"
        )
        for name, text in RawCursor(self.database).execute(self._sql(query), [names is None, list(names or ())]):
            self.tables[name] = state = self._parse(TableState, text)
            self._feeders[state.destination].add(name)
            self._unsettled.add(name)

    def _parse(self, model: type[Stored], text: str) -> Stored:
        try:
            return model.model_validate_json(text)
        except ValidationError as error:
            if any(it["loc"] == ("version",) for it in error.errors()):
                raise FormatTooNew(_EDGE, f"The state in schema {self.schema}") from None
            raise

    def _choose_id(self) -> None:
        """The first target of a graph to come here keeps the source's id. A later one takes its own records along."""
        siblings = self._sql("SELECT true FROM {positions} WHERE graph = {graph} AND position -> 'hasOwnId' = 'false'")
        shared_id, self.position.has_own_id = self.records_id, bool(one(self.database, siblings))
        if self.position.has_own_id and shared_id:
            mine = {it.destination for it in self.tables.values()}
            move = self._sql(
                "WITH moved AS (UPDATE {records} SET source_id = {own} WHERE source_id = {shared}"
                " AND (table_schema, table_name) IN (SELECT * FROM unnest({schemas}::text[], {names}::text[]))"
                " RETURNING gradely_id, change_vector_seq)"
                " UPDATE {resolutions} SET source_id = {own}"
                " WHERE source_id = {shared} AND (gradely_id, change_vector_seq) IN (TABLE moved);"
                " UPDATE {displaced} SET source_id = {own} WHERE source_id = {shared}"
                " AND (table_schema, table_name) IN (SELECT * FROM unnest({schemas}::text[], {names}::text[]))",
                displaced=self.own("displaced_rows"),
                records=self.own(RECORDS),
                resolutions=self.own(RESOLUTIONS),
                own=self.records_id,
                shared=shared_id,
                schemas=[it.schema for it in mine],
                names=[it.name for it in mine],
            )
            self.database.execute(move)

    def _sql(self, template: str, **more: Any) -> bytes:
        names = {"positions": self.own("positions"), "tables": self.own(TABLES), "process": str(PROCESS_ID)}
        return compose(template, **names, **self.key, **more).as_bytes(self.database)

    def _migrate(self) -> None:
        database = self.database
        scripts = sorted(resources.files("headrace.applier").joinpath("migrations").iterdir(), key=lambda it: it.name)
        with database.transaction():
            database.execute(_ONE_AT_A_TIME)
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
