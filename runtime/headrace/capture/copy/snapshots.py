"""A view of the source that matches one position of the stream exactly."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from psycopg import sql

from headrace.capture.catalog.reader import read_tables
from headrace.capture.catalog.samples import note_empty_partitions
from headrace.capture.publishing.publisher import Published
from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.module.postgres.database import Database, Server, one
from headrace.policy.errors.exceptions import Contention
from headrace.spec.handler import Edge
from headrace.stream.pgoutput import parse_lsn

# pg_class is read under the snapshot, while these functions tell of the table as it is now.
_MOVED_ON = """
    SELECT EXISTS (SELECT FROM pg_class WHERE oid = ANY (%(oids)s::oid[])
                   AND (relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
                        OR (pg_identify_object_as_address(tableoid, oid, 0)).object_names[2] IS DISTINCT FROM relname))
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = ANY (%(oids)s::oid[]) AND attnum > 0 AND NOT attisdropped
                   AND (pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum)).object_names[3]
                       IS DISTINCT FROM attname)
"""


class Snapshot(NamedTuple):
    database: Database
    lsn: int
    """It shows exactly the transactions that committed before this."""
    tables: dict[str, Published]


@contextmanager
def open_snapshot(server: Server, catalog: SourceCatalog, names: list[str], patience: float) -> Iterator[Snapshot]:
    """Raises Contention if open writers outlast `patience`, or if DDL gets in between."""
    # A writer that began before its table was published is streamed only in part, and the slot waits such writers out.
    publisher, known = catalog.publisher, catalog.latest.tables
    published = {name: known[name].membership for name in names if name in known}
    with server.connect() as database:
        with server.connect(replication=True) as replication:
            replication.execute(sql.SQL("SET lock_timeout = {}").format(int(patience * 1000)))
            create = sql.SQL("CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')")
            slot = sql.Identifier(f"headrace_copy_{uuid.uuid4().hex}")
            _, lsn, exported, _ = replication.execute(create.format(slot)).fetchall()[0]
            database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            database.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(exported))
        found = publisher.read_publications(database)
        described = (
            publisher.describe(database, it, found)
            for it in read_tables(database, publisher.selection)
            if str(it.name) in published
        )
        tables = {
            str(it.table.name): it
            for it in described
            if not it.facts.withheld and published[str(it.table.name)] == it.facts.membership
        }
        _hold_still(database, list(tables.values()))
        for it in tables.values():
            note_empty_partitions(database, it.facts)
        yield Snapshot(database, parse_lsn(lsn), tables)


def _hold_still(database: Database, tables: list[Published]) -> None:
    """A table that was rewritten after the snapshot would read as empty."""
    oids = [part.oid for it in tables for part in [it.table, *it.table.leaves]]
    for _ in ("before locking by name", "under the locks"):
        if one(database, _MOVED_ON, {"oids": oids}):
            raise Contention(Edge.SOURCE_CAPTURE, "TableAltered", "A table was altered as its copy began.")
        if tables:
            names = sql.SQL(", ").join(it.table.rows for it in tables)
            database.execute(sql.SQL("LOCK TABLE {} IN ACCESS SHARE MODE").format(names))
