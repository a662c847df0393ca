"""Loads and saves the position and the tables' states, which commit on the target together with the rows."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from psycopg import RawCursor, sql
from pydantic import ValidationError

from headrace.applier.state.position import Position
from headrace.applier.state.tables import TableState
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import Database, one
from headrace.policy.continuity import source_id
from headrace.policy.errors.exceptions import Contention, FormatTooNew
from headrace.spec.base import Model
from headrace.spec.handler import Edge
from headrace.spec.module import ApplierConfig
from headrace.spec.tables import TableName

Stored = TypeVar("Stored", bound=Model)

PROCESS_ID = uuid.uuid4()
_PROGRESS: dict[str, Any] = {"fill": {"after", "rows", "kept", "again"}, "unchecked": True}
RECORDS, RESOLUTIONS, TABLES = "$CONFLICT_RESOLUTION_TX$", "conflict_resolutions", "replicated_tables"
_EDGE = Edge.APPLIER_TARGET
MINE = " WHERE (graph, target) = ({graph}, {target})"


class PositionMoved(Contention):
    def __init__(self) -> None:
        message = "The position on the target has changed under the applier, as by a restore. It goes on from there."
        super().__init__(_EDGE, "PositionMoved", message)


class MetadataStore:
    def __init__(self, database: Database, config: ApplierConfig) -> None:
        self.database = database
        self.schema = config.target.metadata_schema
        self.position = Position()
        self.tables: dict[str, TableState] = {}
        self.changed: set[str] = set()
        """The tables whose state is to be saved."""
        self.is_due = False
        """The position is worth saving, even if no table has changed."""
        self.committed = self.position
        self._uncommitted: set[str] = set()
        self._outlines: dict[str, str] = {}
        """The states of the tables that are being copied, without their progress."""
        self._unsettled: dict[str, TableState] = {}
        self._touched: set[str] = set()
        """The tables that may have become settled or unsettled."""
        self._feeders: dict[TableName, set[str]] = defaultdict(set)
        self.key = {"graph": config.graph, "target": config.target.name}
        self._save = self.statement(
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

    def load(self) -> None:
        self.position = self._read_position()
        self.tables, self._feeders, self._unsettled = {}, defaultdict(set), {}
        self._read_tables(None)
        self.changed = set()
        self.note_commit()

    def save(self) -> None:
        cursor, position = RawCursor(self.database), self.position
        position.count_commit()
        if not cursor.execute(self._save, [position.model_dump_json(), position.commits - 1]).rowcount:
            raise PositionMoved
        if self.changed:
            upsert = self.statement(
                "INSERT INTO {tables} VALUES ({graph}, {target}, $1, $2, $3) ON CONFLICT (graph, target, source_table)"
                " DO UPDATE SET (target_table, state) = (excluded.target_table, excluded.state)"
            )
            states = {name: self.tables[name] for name in self.changed}
            for it in states.values():
                it.waiting_since = (it.waiting_since or time.time()) if not it.is_flowing else None
            rows = [(name, str(it.destination), it.model_dump_json()) for name, it in states.items()]
            cursor.executemany(upsert, rows)
            self._uncommitted, self.changed = self._uncommitted | self.changed, set()

    def note_new_states(self) -> bool:
        """Once for each commit. Returns whether any is new to a plan, as a copy's mere progress is not."""
        is_new = False
        for name in self.changed:
            state, before = self.tables[name], self._outlines.pop(name, None)
            if state.fill:
                self._outlines[name] = state.model_dump_json(exclude=_PROGRESS)
            is_new |= before is None or before != self._outlines.get(name)
        return is_new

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
            self._unsettled.pop(name, None)
        if undone:
            self._read_tables(undone)
        self.changed, self._uncommitted, self._outlines = set(), set(), {}
        return undone

    def edit(self, name: str) -> TableState:
        self.changed.add(name)
        self._touched.add(name)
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
        for name in sorted(self._touched):
            if (state := self.tables.get(name)) and not state.is_settled:
                self._unsettled[name] = state
            else:
                self._unsettled.pop(name, None)
        self._touched = set(self.changed)
        return dict(self._unsettled)

    def _read_position(self) -> Position:
        query = self.statement("SELECT position::text FROM {positions}" + MINE)
        return self._parse(Position, one(self.database, query) or "{}")

    def _read_tables(self, names: Iterable[str] | None) -> None:
        query = (
            "SELECT source_table, state::text FROM {tables}" + MINE + " AND ($1 OR source_table = ANY ($2)) ORDER BY 1"
        )
        for name, text in RawCursor(self.database).execute(self.statement(query), [names is None, list(names or ())]):
            self.tables[name] = state = self._parse(TableState, text)
            self._feeders[state.destination].add(name)
            self._touched.add(name)

    def _parse(self, model: type[Stored], text: str) -> Stored:
        try:
            return model.model_validate_json(text)
        except ValidationError as error:
            if any(it["loc"] == ("version",) for it in error.errors()):
                raise FormatTooNew(_EDGE, f"The state in schema {self.schema}") from None
            raise

    def statement(self, template: str, **more: Any) -> bytes:
        names = {"positions": self.own("positions"), "tables": self.own(TABLES), "process": str(PROCESS_ID)}
        return compose(template, **names, **self.key, **more).as_bytes(self.database)
