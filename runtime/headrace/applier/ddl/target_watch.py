"""Notices DDL on the target that may have changed rows: every few seconds, and around the applier's own writes."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import psycopg
from psycopg import sql

from headrace.applier.ddl.target_changes import follow_target
from headrace.applier.ddl.target_signatures import read_signatures
from headrace.applier.state.signatures import TargetSignature
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import TableState
from headrace.applier.target.catalog import Definitions
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.module.postgres.catalog_watch import CatalogSummary, Dependents, summarize_catalog
from headrace.module.postgres.compose import compose
from headrace.module.postgres.database import Database, generic_plans, one
from headrace.module.postgres.row_samples import empty_tables, first_rows
from headrace.spec.tables import TableName
from headrace.stream.messages import Partition

_FILES = """
    SELECT oid, relfilenode, CASE WHEN oid = ANY (%s::oid[]) THEN pg_relation_size(oid) > 0
           ELSE pg_stat_get_xact_tuples_inserted(oid) > 0 OR NOT current_setting('track_counts')::bool END
    FROM pg_class WHERE oid = ANY (%s::oid[])
"""


class TargetWatch:
    def __init__(self, store: MetadataStore, definitions: Definitions, mappings: Mappings) -> None:
        self._store = store
        self._database = store.database
        self._definitions = definitions
        self._mappings = mappings
        self._summary: CatalogSummary | None = None
        self._dependents: Dependents[TableName] = Dependents()
        self._missing: set[TableName] = set()
        self._due: set[TableName] = set()
        self._written_in: dict[TableName, str] = {}
        """For each table written since the last look, the snapshot right after that."""

    def distrust(self, names: Iterable[str]) -> None:
        """For tables that are new, or whose states were rolled back."""
        self._due.update(self._store.tables[it].destination for it in names if it in self._store.tables)

    def look(self) -> bool:
        """Returns whether a table has changed. One that is locked is left for the next look."""
        store, summary = self._store, summarize_catalog(self._database, self._summary)
        buckets, self._summary = summary.changed_since(self._summary), summary
        if buckets is None:
            self.distrust(store.tables)
        elif buckets:
            self._due |= self._dependents.of(buckets) | self._missing
        has_changed = False
        for table, signature in self._read(self._due).items():
            with suppress(psycopg.errors.LockNotAvailable):
                has_changed |= self._follow(table, signature, waits=False)
        if not self._due:
            store.position.note_target_snapshot(summary.snapshot)
            store.is_due = store.is_due or bool(self._written_in)
            self._written_in = {}
        return has_changed

    def review(self, table: TableName) -> bool:
        """Before a table is written. Returns whether it has changed, in which case its definition is forgotten."""
        with generic_plans(self._database):
            signature = self._read([table])[table]
        return self._follow(table, signature, waits=True)

    def check_files(self, written: Iterable[str], truncated: Collection[str]) -> bool:
        """Before a commit: whether the rows went into the files that were last reviewed, or that we made."""
        store = self._store
        parts = {name: it.partitions for name in written if (it := store.tables[name].target) and not it.is_missing}
        if not parts:
            return True
        ours = [oid for name in truncated for oid in parts.get(name, ())]
        rows = self._database.execute(_FILES, [ours, [oid for it in parts.values() for oid in it]])
        found, is_sound = {oid: (file, is_filled) for oid, file, is_filled in rows}, True
        for name, partitions in parts.items():
            for oid, partition in partitions.items():
                file, is_filled = found.get(oid, (0, False))
                if name in truncated:
                    store.edit(name)
                    partition.file, partition.is_empty = file, not is_filled
                elif file != partition.file:
                    self._definitions.drop(store.tables[name].destination)
                    is_sound = False
                elif is_filled and partition.is_empty:
                    store.edit(name)
                    partition.is_empty = False
        return is_sound

    def note_commit(self, written: Iterable[TableName], snapshot: str) -> None:
        self._written_in |= dict.fromkeys(written, snapshot)

    def forget_unsent_columns(self, state: TableState) -> None:
        """What happens to a column that only the target has is no concern of ours."""
        if state.target_changes:
            with suppress(MappingMismatch):
                output = self._mappings.bind_present(state.facts.relation(state.facts.destination)).output
                sent = {*(it.name for it in output.columns), *state.facts.unsent_columns}
                state.target_changes = {name: it for name, it in state.target_changes.items() if name in sent}

    def _read(self, tables: Collection[TableName]) -> dict[TableName, TargetSignature | None]:
        found = read_signatures(self._database, tables) if tables else {}
        for table, (_, oids) in found.items():
            self._dependents.add(table, oids)
        self._missing.update(tables)
        self._missing.difference_update(found)
        new = [it for table, (it, _) in found.items() if self._is_new(table, it)]
        partitions = {oid: part for it in new for oid, part in it.partitions.items()}
        for oid in empty_tables(self._database, partitions):
            partitions[oid].is_empty = True
        return {table: found[table][0] if table in found else None for table in tables}

    def _is_new(self, table: TableName, signature: TargetSignature) -> bool:
        known = (self._store.tables[name].target for name in self._store.feeders(table))
        return any(it is None or it.oid != signature.oid for it in known)

    def _follow(self, table: TableName, signature: TargetSignature | None, waits: bool) -> bool:
        store, has_changed = self._store, False
        snapshot = self._written_in.get(table) or store.position.target_snapshot
        for name in store.feeders(table):
            state, now = store.tables[name], signature and signature.model_copy(deep=True)
            before = state.target
            follow_target(state, now, _Files(self._database, table, snapshot, waits))
            if state.target != before:
                self.forget_unsent_columns(store.edit(name))
                has_changed = True
        self._due.discard(table)
        if has_changed:
            self._definitions.drop(table)
        return has_changed


class _Files:
    def __init__(self, database: Database, table: TableName, snapshot: str | None, waits: bool) -> None:
        """`snapshot` is one in which the table still had its old files."""
        self._database = database
        self._root = sql.Identifier(*table)
        self._snapshot = snapshot
        self._waits = waits

    def is_empty(self, oid: int) -> bool:
        return self._has_row(oid, compose("true")) is False

    def kept_its_rows(self, oid: int, now: Partition) -> bool:
        was_there = (
            "pg_visible_in_snapshot(greatest(written_by, 0)::text::xid8, {}::pg_snapshot)"
            " AND written_by % 4294967296 <> {}"
        )
        return self._has_row(oid, compose(was_there, self._snapshot, now.written_by)) is True

    def brought_rows(self, oid: int, now: Partition) -> bool:
        is_older = compose("({} - written_by) & 4294967295 < 2147483648", now.attached_by)
        return self._has_row(oid, is_older) is not False

    def _has_row(self, oid: int, condition: sql.Composed) -> bool | None:
        """None if the table cannot be read."""
        database = self._database
        with suppress(psycopg.ProgrammingError), database.transaction(force_rollback=True):
            if not self._waits:
                database.execute("SET LOCAL lock_timeout = '100ms'")
            query = compose(
                "SELECT EXISTS (SELECT FROM ({}) it WHERE {})", first_rows(database, self._root, oid), condition
            )
            return bool(one(database, query))
        return None
