"""Capture's look at the source: keeps the publications in order and the tables' signatures up to date."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from headrace.capture.catalog.reader import TableReader
from headrace.capture.catalog.samples import Samples, note_empty_partitions
from headrace.capture.catalog.tables import SourceTable
from headrace.capture.publishing.publications import SourcePublication, read_publications
from headrace.capture.publishing.publisher import Published, Publisher
from headrace.capture.publishing.rights import Rights
from headrace.module.postgres.catalog_watch import CatalogSummary, summarize_catalog
from headrace.module.postgres.database import Database, one
from headrace.spec.names import Names
from headrace.stream.messages import Catalog, TableFacts

_LSN = "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"


class SourceCatalog:
    """Any thread may refresh it, each over a connection of its own."""

    def __init__(self, names: Names, publisher: Publisher, horizon: int = 0) -> None:
        self.publisher = publisher
        self.latest = Catalog(tables={})
        """Its `horizon` is that of this very look, or 0 if a table could not be looked at."""
        self.absent: list[str] = []
        """Tables that the spec names exactly and the source lacks."""
        self.publications: dict[str, SourcePublication] = {}
        self._names = names
        self._reader = TableReader(publisher.selection)
        self._samples = Samples(horizon)
        self._summary: CatalogSummary | None = None
        self._described: dict[int, Published] = {}
        self._refreshed_at = 0.0
        self._to_align: set[int] = set()
        self._to_describe: set[int] = set()
        self._lock = threading.RLock()

    def published(self, oid: int) -> SourceTable | None:
        found = self._described.get(oid)
        return found.table if found and found.facts.membership else None

    def described(self, oid: int) -> Published | None:
        return self._described.get(oid)

    def refresh_if_older(self, database: Database, moment: float) -> None:
        """`moment` is by the monotonic clock."""
        with self._lock:
            if self._refreshed_at < moment:
                self.refresh(database)

    def refresh(self, database: Database) -> Catalog:
        with self._lock:
            began, read_after = time.monotonic(), one(database, _LSN)
            summary = self._read(database)
            if self._to_align and self._maintain(database):
                summary = self._read(database)
            tables = self._describe(database, summary) if self._to_describe else self.latest.tables
            horizon = 0 if self._to_describe else summary.horizon
            self._samples.horizon = self._samples.horizon or horizon
            times = {"read_after": read_after, "read_before": one(database, _LSN), "next_xid": summary.next_xid}
            self.latest = Catalog.model_construct(tables=tables, horizon=horizon, **times)
            self._refreshed_at = began
            return self.latest

    def _read(self, database: Database) -> CatalogSummary:
        with _one_snapshot(database):
            summary = summarize_catalog(database, self._summary)
            buckets = summary.changed_since(self._summary)
            if summary is not self._summary and (rights := Rights.read(database)) != self.publisher.rights:
                self.publisher.rights, buckets = rights, None
            if buckets is None:
                self.publications = read_publications(database, self._names)
            touched = self._reader.read(database, buckets)
        self._summary = summary
        self._to_align |= touched
        self._to_describe |= {it for it in touched if it in self._described or it in self._reader.selected}
        self.publisher.require_publications(self.publications)
        if touched or buckets is None:
            self.absent = self.publisher.absent(self._reader.selected.values())
        return summary

    def _maintain(self, database: Database) -> bool:
        """Returns whether it altered anything."""
        reader, publisher, oids = self._reader, self.publisher, self._to_align
        try:
            if not self._described or self._to_describe:
                publisher.review_mappings(reader.selected.values(), self.publications)
        finally:
            # An unsafe table is withdrawn even when a mapping stops capture.
            tables = [reader.selected.get(oid) or reader.every[oid] for oid in oids if oid in reader.every]
            altered, unsettled = publisher.align(database, tables, reader.selected.keys(), self.publications)
        self._to_align = unsettled
        return altered

    def _describe(self, database: Database, summary: CatalogSummary) -> dict[str, TableFacts]:
        tables, oids, self._to_describe = dict(self.latest.tables), self._to_describe, set()
        earlier = {oid: self._described[oid] for oid in oids if oid in self._described}
        for former in earlier.values():
            del tables[str(former.table.name)]
        # However many tables are locked, the next look must come in time to withdraw one that has become unsafe.
        patience = one(database, "SHOW lock_timeout")
        database.execute("SET lock_timeout = '10ms'")
        for oid in oids:
            if table := self._reader.selected.get(oid):
                found = self.publisher.describe(database, table, self.publications)
                self._look_at_rows(database, table, found.facts, summary)
                if oid in earlier and earlier[oid].facts == found.facts:
                    found = found._replace(facts=earlier[oid].facts)
                tables[str(table.name)], self._described[oid] = found.facts, found
            else:
                self._described.pop(oid, None)
        database.execute("SELECT set_config('lock_timeout', %s, false)", [patience])
        return tables

    def _look_at_rows(self, database: Database, table: SourceTable, facts: TableFacts, summary: CatalogSummary) -> None:
        if facts.withheld:
            return
        try:
            note_empty_partitions(database, facts)
            self._samples.add_to(facts, database, table, summary.next_xid)
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected, psycopg.ProgrammingError):
            # It is locked, or has been altered again since it was read.
            facts.is_locked = True
            self._to_describe.add(table.oid)


@contextmanager
def _one_snapshot(database: Database) -> Iterator[None]:
    with database.transaction():
        database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield
