"""Keeps the publications equal to the tables that are both selected and safe, and describes them in a catalog."""

import threading
from typing import NamedTuple

import psycopg

from headrace.capture import publications
from headrace.capture.concealment import Concealment
from headrace.capture.partitions import Partitions
from headrace.capture.publications import Claim, Member, Publication, read_publications
from headrace.capture.safety import (
    lacking_identity,
    publishing_problems,
    reading_problems,
    unpublishable_columns,
)
from headrace.capture.selection import Selection
from headrace.capture.survey import SourceTable, catalog_stamp, read_tables
from headrace.mapping.tables import Mappings
from headrace.module.database import Database, one
from headrace.policy.errors import Unreachable
from headrace.spec.commands import Finding, problem
from headrace.spec.handler import Edge
from headrace.spec.module import CaptureConfig
from headrace.spec.report import CaptureMemory
from headrace.spec.tables import TableName, quote
from headrace.stream.messages import Catalog, ColumnFacts, TableFacts


class Published(NamedTuple):
    table: SourceTable
    member: Member | None
    facts: TableFacts

    @property
    def sent_columns(self) -> list[str]:
        listed = self.member.columns if self.member else []
        return [name for name in listed if name not in self.facts.unsent_columns]


class Publisher:
    def __init__(self, config: CaptureConfig, mappings: Mappings, memory: CaptureMemory) -> None:
        self.selection = Selection(config.source)
        self.mappings = mappings
        self.concealment = Concealment(mappings, self.selection, memory)
        self.catalog = Catalog(tables={})
        self.oids: set[int] = set()
        self.absent: list[str] = []
        """Tables that the spec names exactly and the source lacks."""
        self.streamed: list[str] = []
        """The publications to read."""
        self._config = config
        self._partitions = Partitions()
        self._tables: list[SourceTable] = []
        self._stamp: object = None
        self._lock = threading.Lock()

    def findings(self, database: Database, first_start: bool) -> list[Finding]:
        tables, found = read_tables(database, self.selection), read_publications(database, self._config.names)
        self.concealment.review(tables, None if first_start else _published(found))
        missing = [
            problem("TableMissing", f"Table {name} does not exist on the source; create it or correct source.tables.")
            for name in self._absent(tables)
        ]
        role = one(database, "SELECT current_user::text")
        return missing + [
            finding
            for table in tables
            for finding in [*self._obstacles(database, table, found, role), *reading_problems(table, role)]
        ]

    def create(self, database: Database) -> None:
        """Makes the publications that are missing."""
        names, found = self._config.names, read_publications(database, self._config.names)
        if self._config.source.publication.managed:
            with database.transaction():
                for name in {names.publication, names.insert_only_publication} - found.keys():
                    publications.create_publication(database, name, name != names.publication, self._claim)

    def refresh(self, database: Database) -> Catalog:
        with self._lock:
            stamp = catalog_stamp(database, self._tables)
            if stamp != self._stamp:
                settled = self._maintain(database)
                self.catalog = Catalog(tables={name: it.facts for name, it in self.describe(database).items()})
                self.oids = {facts.oid for facts in self.catalog.tables.values() if facts.membership}
                self._stamp = stamp if settled else None
            return self.catalog

    def describe(self, database: Database) -> dict[str, Published]:
        """Changes nothing, so it can run under a copy's snapshot."""
        found, role = read_publications(database, self._config.names), one(database, "SELECT current_user::text")
        described = {}
        for table in read_tables(database, self.selection):
            publication = _publisher_of(table, found)
            member = publication.members[table.oid] if publication else None
            reasons = [it.sentence for it in self._obstacles(database, table, found, role)]
            reasons += [it.sentence for it in reading_problems(table, role)]
            if not member:
                reasons.append(f"{table.name} is not in the publication yet; a lock or a privilege is in the way.")
            facts = TableFacts(
                oid=table.oid,
                destination=self.mappings.destination(table.name),
                by_pattern=table.name not in self.selection.exact,
                insert_only=bool(self.selection.insert_only(table.name)),
                full_identity=table.replica_identity == "f",
                withheld=reasons[0] if reasons else None,
                membership=member.token if member and not self._held(table) else "",
                mapping=self.mappings.fingerprint(table.name),
                skipped_opcodes="".join(sorted(self.mappings.skipped_opcodes(table.name))),
                file=table.file,
                unsent_columns=unpublishable_columns(table, database.info.server_version),
                partitions=self._partitions.describe(database, table),
            )
            described[str(table.name)] = published = Published(table, member, facts)
            facts.columns = self._column_facts(published)
        return described

    def _column_facts(self, published: Published) -> list[ColumnFacts]:
        """As they leave capture, and so with no value of a column that a mapping conceals."""
        table = published.table
        if not published.facts.membership:
            return []
        columns = {it.name: it for it in table.columns}
        bound = self.concealment.bind(table.relation(published.sent_columns))
        any_altered = sum(it.version for it in table.columns)
        return [
            ColumnFacts(column=output, number=source.number, version=source.version, backfill=source.backfill)
            if (source := columns.get(bound.origin(output.name) or ""))
            else ColumnFacts(column=output, version=any_altered)
            for output in bound.output.columns
        ]

    def _maintain(self, database: Database) -> bool:
        """Returns whether nothing is left to try again."""
        names, found = self._config.names, read_publications(database, self._config.names)
        needs_inserts = self.selection.has_insert_only and self._config.source.publication.managed
        for name in [names.publication, *[names.insert_only_publication] * needs_inserts]:
            if name not in found:
                raise publication_missing(name)
        self.streamed = list(found)
        self._tables = tables = read_tables(database, self.selection)
        self.absent = self._absent(tables)
        try:
            self.concealment.review(tables, _published(found))
        finally:
            # An unsafe table is withdrawn even when a mapping stops capture.
            settled = all([self._align(database, it, tables, found) for it in found.values() if self._may_alter(it)])  # noqa: C419
        return settled

    def _align(
        self, database: Database, publication: Publication, tables: list[SourceTable], found: dict[str, Publication]
    ) -> bool:
        insert_only = publication.name != self._config.names.publication
        if not publication.has_our_options or publication.sends_every_operation == insert_only:
            publications.adopt_publication(database, publication.name, insert_only, self._claim)
        role = one(database, "SELECT current_user::text")
        wanted = {
            table.oid: table
            for table in tables
            if self.selection.insert_only(table.name) == insert_only
            and not self._obstacles(database, table, found, role)
        }
        settled = True
        for oid in publication.listed.keys() | wanted.keys():
            table = wanted.get(oid)
            make_full = lacking_identity(table) if table and not insert_only else []
            if table and not make_full and oid in publication.members:
                continue
            try:
                with database.transaction():
                    for part in make_full:
                        publications.set_identity_full(database, part)
                    if not table:
                        publications.remove_table(database, publication.name, publication.listed[oid])
                    elif oid not in publication.members:
                        publications.add_table(database, publication.name, table.name)
            except (psycopg.ProgrammingError, psycopg.errors.LockNotAvailable):
                settled = False
        return settled

    def _obstacles(
        self, database: Database, table: SourceTable, found: dict[str, Publication], role: str
    ) -> list[Finding]:
        """What keeps the table from being published."""
        name, source = table.name, self._config.source
        insert_only = bool(self.selection.insert_only(name))
        may_make_full = source.keyless_tables == "SetReplicaIdentityFull" and source.publication.managed
        obstacles = list(publishing_problems(table, insert_only, may_make_full, database.info.server_version))
        if held := self._held(table):
            obstacles.append(problem("MappingMissing", f"{name} waits, because {held}."))
        publication = _publisher_of(table, found)
        if not publication and source.publication.managed and not table.owned:
            message = f"Role {role} must own {name} to publish it; grant it the owner's role, or have a DBA publish it."
            obstacles.append(problem("PrivilegeMissing", message, f"GRANT {quote(table.owner)} TO {quote(role)};"))
        if not source.publication.managed:
            altered = f"ALTER PUBLICATION {quote(self._config.names.publication)}"
            if not publication:
                via_root = f" {altered} SET (publish_via_partition_root);" if table.kind == "p" else ""
                cure = f"{altered} ADD TABLE ONLY {quote(*name)};{via_root}"
                obstacles.append(problem("TableNotPublished", f"{name} is not in the publication.", cure))
            elif not insert_only and not publication.sends_every_operation:
                cure = f"{altered} SET (publish = 'insert, update, delete, truncate');"
                obstacles.append(problem("TableNotPublished", f"Some changes of {name} are not published.", cure))
        return obstacles

    def skipped_opcodes(self, table: TableName) -> frozenset[str]:
        # A DBA's publication may send more of an insertOnly table than its inserts.
        unwanted = "UDT" if self.selection.insert_only(table) and not self._config.source.publication.managed else ""
        return self.mappings.skipped_opcodes(table) | frozenset(unwanted)

    def _held(self, table: SourceTable) -> str | None:
        return self.concealment.holds(table.oid, table.name, (column.name for column in table.columns))

    def _may_alter(self, publication: Publication) -> bool:
        return self._config.source.publication.managed and publication.owned

    def _absent(self, tables: list[SourceTable]) -> list[str]:
        present = {it.name for table in tables for it in [table, *table.leaves]}
        return sorted(str(name) for name in self.selection.exact.keys() - present)

    @property
    def _claim(self) -> Claim:
        return Claim(self._config.graph, self._config.names.slot)


def publication_missing(name: str) -> Unreachable:
    message = (
        f"Publication {name} is missing. Have an admin create it, or let `headrace resume` do so; a resync follows."
    )
    return Unreachable(Edge.SOURCE_CAPTURE, "PublicationMissing", message)


def _published(found: dict[str, Publication]) -> set[int]:
    return {oid for publication in found.values() for oid in publication.members}


def _publisher_of(table: SourceTable, found: dict[str, Publication]) -> Publication | None:
    holding = [it for it in found.values() if table.oid in it.members]
    return max(holding, key=lambda it: it.sends_every_operation, default=None)
