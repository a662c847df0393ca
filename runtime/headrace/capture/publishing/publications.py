"""The graph's two publications: one for whole tables, and one for tables of which only inserts are sent."""

import json
from typing import NamedTuple

from headrace.capture.catalog.tables import Entry, SourceTable
from headrace.module.postgres.database import Database, one
from headrace.spec.names import Names


class Member(NamedTuple):
    token: str
    """Changes when the table leaves the publication and comes back."""
    columns: list[str]
    entry: Entry | None
    """None if the publication takes the whole schema or database, which overrides a listing."""


class SourcePublication(NamedTuple):
    name: str
    oid: int
    version: str
    owner: int
    owner_name: str
    sends_every_operation: bool
    sends_inserts: bool
    via_root: bool
    sends_generated: bool | None
    """None before PostgreSQL 18."""
    has_all_tables: bool
    schemas: dict[int, int]
    """The oid of each schema's entry, by the schema's."""

    @property
    def has_our_options(self) -> bool:
        return self.sends_inserts and self.via_root and self.sends_generated is not False

    def member(self, table: SourceTable) -> Member | None:
        """As pg_publication_tables would have it. That view locks every table, and so waits for any one."""
        inherited, entry = any(map(self._covers, table.ancestors)), table.entries.get(self.oid)
        if self.via_root:
            is_published = self._covers(table) and not inherited
        else:
            is_published = table.kind != "p" and (self._covers(table) or inherited)
        if not (is_published and table.logged):
            return None
        token = f"{self.oid}.{self.version}.{entry.oid if entry else self.schemas.get(table.schema_oid)}"
        if self.has_all_tables or table.schema_oid in self.schemas:
            entry = None
        if entry and entry.column_numbers:
            return Member(token, [it.name for it in table.columns if it.number in entry.column_numbers], entry)
        kinds = ("", "s") if self.sends_generated else ("",)
        return Member(token, [it.name for it in table.columns if it.generated in kinds], entry)

    def _covers(self, table: SourceTable) -> bool:
        return self.has_all_tables or table.schema_oid in self.schemas or self.oid in table.entries


class OwnerNote(NamedTuple):
    """Kept as a publication's comment. A slot can carry no note of its own, so this speaks for it too."""

    graph: str
    slot: str


_PUBLICATIONS = """
    SELECT pubname::text, p.oid, p.xmin::text, pubowner, pg_get_userbyid(pubowner)::text,
           pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubinsert, pubviaroot,
           to_jsonb(p) ->> 'pubgencols' = 's', puballtables,
           ARRAY(SELECT ARRAY[pnnspid, oid] FROM pg_publication_namespace WHERE pnpubid = p.oid)
    FROM pg_publication p WHERE pubname = ANY (%s)
"""
NOTE_PREFIX = "headrace:v1:"


def read_publications(database: Database, names: Names) -> dict[str, SourcePublication]:
    rows = database.execute(_PUBLICATIONS, [[names.publication, names.insert_only_publication]])
    return {row[0]: SourcePublication._make([*row[:-1], dict(row[-1])]) for row in rows}


def read_row_filter(database: Database, member: Member | None) -> str | None:
    """Waits for any lock on the table."""
    if not (member and member.entry and member.entry.has_row_filter):
        return None
    query = "SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = %s::oid"
    text: str | None = one(database, query, [member.entry.oid])
    return text


def read_owner_notes(database: Database) -> dict[str, OwnerNote]:
    rows = database.execute("SELECT pubname::text, obj_description(oid, 'pg_publication') FROM pg_publication")
    return {
        name: OwnerNote(*json.loads(comment.removeprefix(NOTE_PREFIX)))
        for name, comment in rows
        if comment and comment.startswith(NOTE_PREFIX)
    }
