"""Keeps the publications equal to the tables that are both selected and safe, and describes each as it is published."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from typing import NamedTuple

from psycopg import sql

from headrace.capture.catalog.reader import read_tables
from headrace.capture.catalog.selection import Selection
from headrace.capture.catalog.tables import SourceTable
from headrace.capture.publishing.masking import Masking
from headrace.capture.publishing.membership import Alteration, Membership
from headrace.capture.publishing.publications import (
    Member,
    OwnerNote,
    SourcePublication,
    read_publications,
    read_row_filter,
)
from headrace.capture.publishing.rights import MAKE_FULL, Rights, installation, later_table_findings
from headrace.capture.publishing.safety import lacking_identity, publishing_problems, reading_problems
from headrace.mapping.tables import Mappings
from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.database import Database, one
from headrace.policy.errors.exceptions import Unreachable
from headrace.rows import Column
from headrace.spec.commands import Finding, problem, warning
from headrace.spec.handler import Edge
from headrace.spec.module import CaptureConfig
from headrace.spec.report import CaptureMemory
from headrace.spec.tables import TableName, quote
from headrace.stream.messages import ColumnFacts, Partition, TableFacts

_DATABASE_OWNER = "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()"
Publications = dict[str, SourcePublication]


class Published(NamedTuple):
    table: SourceTable
    member: Member | None
    facts: TableFacts

    @property
    def sent_columns(self) -> list[str]:
        return self.member.columns if self.member else []

    def rows(self, database: Database) -> Sql:
        """What follows FROM, ending in a condition. It waits for any lock on the table."""
        return compose("{} WHERE {}", self.table.rows, sql.SQL(read_row_filter(database, self.member) or "true"))


class Publisher:
    def __init__(self, config: CaptureConfig, mappings: Mappings, memory: CaptureMemory) -> None:
        self.selection = Selection(config.source)
        self.mappings = mappings
        self.masking = Masking(mappings, self.selection, memory)
        self.rights = Rights()
        self._config = config
        self._membership = Membership()

    def findings(self, database: Database, first_start: bool) -> list[Finding]:
        tables, found = read_tables(database, self.selection), self.read_publications(database)
        self.rights = Rights.read(database)
        self.review_mappings(tables, None if first_start else found)
        missing = [
            problem("TableMissing", f"Table {name} does not exist on the source; create it or correct source.tables.")
            for name in self.absent(tables)
        ]
        setup = list(self._setup_findings(database, tables, found))
        problems = [finding for table in tables for finding in self._problems(database, table, found)]
        waiting = [warning("MappingWaits", it) for it in self.masking.awaited.values()]
        return [*missing, *setup, *problems, *waiting]

    def _setup_findings(self, database: Database, tables: list[SourceTable], found: Publications) -> Iterator[Finding]:
        """What no single table lacks."""
        role, source, rights = _role(database), self._config.source, self.rights
        may_publish = self._config.names.publication in found or rights.may_create_itself
        owners = Counter(it.owner for it in tables)
        if source.publication.managed and not (
            rights.has_functions or (may_publish and self._may_publish_all(tables, found))
        ):
            owner = owners.most_common(1)[0][0] if owners else one(database, _DATABASE_OWNER)
            message = f"Role {role} may not publish the tables; install Headrace's functions as their owner, {owner}."
            yield problem("PrivilegeMissing", message, installation(database.info.dbname, role, owner))
            # The tables are then judged as they will be, so that none is blamed for what this cures.
            self.rights = rights.with_functions_of(owner)
        keyless = (part for it in tables if not self.selection.insert_only(it.name) for part in lacking_identity(it))
        if self._makes_full and not all(map(rights.may_make_full, keyless)):
            cure = f"GRANT EXECUTE ON FUNCTION headrace.{MAKE_FULL} TO {quote(role)};"
            yield problem("PrivilegeMissing", f"Role {role} may not set a replica identity.", cure)
        yield from later_table_findings(database, [it for it in tables if it.name not in self.selection.exact], role)

    def _may_publish_all(self, tables: list[SourceTable], found: Publications) -> bool:
        return all(_publisher_of(it, found) or self.rights.may_alter(it.owner) for it in tables)

    @property
    def _makes_full(self) -> bool:
        source = self._config.source
        return source.keyless_tables == "SetReplicaIdentityFull" and source.publication.managed

    def read_publications(self, database: Database) -> Publications:
        return read_publications(database, self._config.names)

    def create(self, database: Database) -> None:
        """Makes the publications that are missing."""
        names, found = self._config.names, self.read_publications(database)
        if self._config.source.publication.managed:
            rights = Rights.read(database)
            with database.transaction():
                for name in {names.publication, names.insert_only_publication} - found.keys():
                    rights.keep_publication(database, name, None, name != names.publication, self._owner_note)

    def require_publications(self, found: Publications) -> None:
        names = self._config.names
        needs_inserts = self.selection.has_insert_only and self._config.source.publication.managed
        for name in [names.publication, *[names.insert_only_publication] * needs_inserts]:
            if name not in found:
                raise publication_missing(name)

    def review_mappings(self, tables: Collection[SourceTable], found: Publications | None) -> None:
        """`found` is None before the graph's first start."""
        self.masking.review(tables, None if found is None else lambda it: bool(_publisher_of(it, found)))

    def describe(self, database: Database, table: SourceTable, found: Publications) -> Published:
        """Asks the server nothing."""
        publication = _publisher_of(table, found)
        member = publication.member(table) if publication else None
        reasons = [it.sentence for it in self._problems(database, table, found)]
        if not member:
            reasons.append(f"{table.name} is not in the publication yet; a lock or a privilege is in the way.")
        generated = {it.name: it.expression or 0 for it in table.columns if it.generated}
        constraints = {it.name: it.version for it in table.columns if it.not_null}
        clear = self.mappings.clear_columns(table.name, (it.name for it in table.columns))
        facts = TableFacts(
            oid=table.oid,
            destination=self.mappings.destination(table.name),
            by_pattern=table.name not in self.selection.exact,
            insert_only=bool(self.selection.insert_only(table.name)),
            full_identity=table.sends_whole_rows,
            withheld=reasons[0] if reasons else None,
            membership=member.token if member and not self._held(table) else "",
            mapping=self.mappings.fingerprint(table.name),
            skipped_opcodes="".join(sorted(self.mappings.skipped_opcodes(table.name))),
            file=table.file,
            unsent_columns=[name for name in generated if member and name not in member.columns],
            partitions={leaf.oid: _partition(leaf) for leaf in table.leaves},
            last_column=table.last_column,
            concealed=[it.number for it in table.columns if it.name not in clear],
            types={oid: it.facts for oid, it in table.types.items()},
            generated=generated,
            constraints=constraints
            | {name: xid for it in [*table.leaves, table] for name, xid in it.constraints.items()},
            publication_owner=publication.owner if publication else 0,
            exposure=table.named_by if publication and publication.oid not in table.entries else 0,
        )
        published = Published(table, member, facts)
        facts.columns = self._column_facts(published)
        return published

    def _column_facts(self, published: Published) -> list[ColumnFacts]:
        """As they leave capture, and so with no value of a column that a mapping conceals."""
        table = published.table
        if not published.facts.membership:
            return []
        columns = {it.name: it for it in table.columns}
        bound = self.masking.bind(table.relation(published.sent_columns))

        def describe(output: Column) -> ColumnFacts:
            if source := columns.get(bound.origin(output.name) or ""):
                return ColumnFacts(
                    column=output, number=source.number, version=source.version, backfill=source.backfill
                )
            read = [columns[name] for name in bound.inputs(output.name)]
            inputs = [(it.number, it.type_oid) for it in read]
            version, formula = sum(it.version for it in read), bound.formula_digest(output.name)
            return ColumnFacts(column=output, version=version, inputs=inputs, formula=formula)

        return list(map(describe, bound.output.columns))

    def align(
        self, database: Database, tables: list[SourceTable], selected: Container[int], found: Publications
    ) -> tuple[bool, set[int]]:
        """Returns whether it altered anything, and the tables to try again."""
        altered, alterations = False, list[Alteration]()
        for publication in filter(self._may_alter, found.values()):
            insert_only = publication.name != self._config.names.publication
            if not publication.has_our_options or publication.sends_every_operation == insert_only:
                self.rights.keep_publication(
                    database, publication.name, publication.owner_name, insert_only, self._owner_note
                )
                altered = True
            for table in tables:
                is_wanted = (
                    table.oid in selected
                    and self.selection.insert_only(table.name) == insert_only
                    and not self._obstacles(database, table, found)
                )
                alterations += filter(None, [_alteration(publication, table, is_wanted, insert_only)])
        left = self._membership.alter(database, self.rights, alterations)
        return altered or len(left) < len(alterations), {it.table.oid for it in left}

    def _problems(self, database: Database, table: SourceTable, found: Publications) -> list[Finding]:
        return [*self._obstacles(database, table, found), *reading_problems(table, _role(database))]

    def _obstacles(self, database: Database, table: SourceTable, found: Publications) -> list[Finding]:
        """What keeps the table from being published."""
        name, source, role = table.name, self._config.source, _role(database)
        insert_only = bool(self.selection.insert_only(name))
        may_make_full = self.rights.may_make_full if self._makes_full else lambda _: False
        obstacles = list(publishing_problems(table, insert_only, may_make_full, database.info.server_version))
        if held := self._held(table):
            obstacles.append(problem("MappingMissing", f"{name} waits, because {held}."))
        publication = _publisher_of(table, found)
        if not publication and source.publication.managed and not self.rights.may_alter(table.owner):
            message = (
                f"Role {role} may not publish {name}. Have a member of its owner, {table.owner}, install Headrace's"
                " functions, or have a DBA publish it."
            )
            obstacles.append(problem("PrivilegeMissing", message))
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
        return self.masking.holds(table.oid, table.name, [column.name for column in table.columns])

    def _may_alter(self, publication: SourcePublication) -> bool:
        return self._config.source.publication.managed and self.rights.may_alter(publication.owner_name)

    def absent(self, tables: Iterable[SourceTable]) -> list[str]:
        present = {it.name for table in tables for it in [table, *table.leaves]} if self.selection.exact else set()
        return sorted(str(name) for name in self.selection.exact.keys() - present)

    @property
    def _owner_note(self) -> OwnerNote:
        return OwnerNote(self._config.graph, self._config.names.slot)


def publication_missing(name: str) -> Unreachable:
    message = (
        f"Publication {name} is missing. Have an admin create it, or let `headrace resume` do so; a resync follows."
    )
    return Unreachable(Edge.SOURCE_CAPTURE, "PublicationMissing", message)


def _role(database: Database) -> str:
    return database.info.parameter_status("session_authorization") or ""


def _publisher_of(table: SourceTable, found: Publications) -> SourcePublication | None:
    holding = [it for it in found.values() if it.member(table)]
    return max(holding, key=lambda it: it.sends_every_operation, default=None)


def _alteration(
    publication: SourcePublication, table: SourceTable, is_wanted: bool, insert_only: bool
) -> Alteration | None:
    is_listed = publication.oid in table.entries
    make_full = lacking_identity(table) if is_wanted and not insert_only else []
    adds = is_wanted and not (is_listed or publication.member(table))
    removes = is_listed and not is_wanted
    listing = adds if adds or removes else None
    return Alteration(publication, table, make_full, listing) if make_full or adds or removes else None


def _partition(leaf: SourceTable) -> Partition:
    path = [it.xid for it in leaf.attachments]
    origin = {"attached_by": path[-1], "was_attached": not all(it.from_the_start for it in leaf.attachments)}
    return Partition(file=leaf.file, written_by=leaf.written_by, came_filled=True, path=path, **origin)
