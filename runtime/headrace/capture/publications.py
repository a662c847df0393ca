"""The graph's two publications: one for whole tables, and one for tables of which only inserts are sent."""

import json
from typing import NamedTuple

from psycopg import sql

from headrace.capture.survey import SourceTable
from headrace.module.database import Database
from headrace.spec.names import Names


class Member(NamedTuple):
    token: str
    """Changes when the table leaves the publication and comes back."""
    columns: list[str]
    row_filter: str | None


class Publication(NamedTuple):
    name: str
    owned: bool
    sends_every_operation: bool
    has_our_options: bool
    listed: dict[int, tuple[str, str]]
    members: dict[int, Member]


class Claim(NamedTuple):
    """Kept as a publication's comment. A slot can carry no note of its own, so this speaks for it too."""

    graph: str
    slot: str


_PUBLICATIONS = """
    SELECT p.oid, p.xmin::text, pubname::text, pg_has_role(pubowner, 'USAGE'),
           pubinsert AND pubupdate AND pubdelete AND pubtruncate,
           pubinsert AND pubviaroot AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'
    FROM pg_publication p WHERE pubname = ANY (%s)
"""
_MEMBERS = """
    SELECT c.oid, n.nspname::text, c.relname::text, r.oid, s.oid, t.attnames::text[], t.rowfilter
    FROM pg_publication_tables t
    JOIN pg_namespace n ON n.nspname = t.schemaname
    JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, t.tablename)
    LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (%(oid)s::oid, c.oid)
    LEFT JOIN pg_publication_namespace s ON (s.pnpubid, s.pnnspid) = (%(oid)s::oid, n.oid)
    WHERE t.pubname = %(name)s
"""
_CLAIM_PREFIX = "headrace:v1:"


def read_publications(database: Database, names: Names) -> dict[str, Publication]:
    found = {}
    wanted = [names.publication, names.insert_only_publication]
    for oid, version, name, *flags in database.execute(_PUBLICATIONS, [wanted]).fetchall():
        rows = database.execute(_MEMBERS, {"oid": oid, "name": name}).fetchall()
        listed = {table: (schema, relname) for table, schema, relname, entry, *_ in rows if entry}
        members = {
            table: Member(f"{oid}.{version}.{entry or schema_entry}", columns or [], row_filter)
            for table, _, _, entry, schema_entry, columns, row_filter in rows
        }
        found[name] = Publication(name, flags[0], flags[1], flags[2], listed, members)
    return found


def read_claims(database: Database) -> dict[str, Claim]:
    rows = database.execute("SELECT pubname::text, obj_description(oid, 'pg_publication') FROM pg_publication")
    return {
        name: Claim(*json.loads(comment.removeprefix(_CLAIM_PREFIX)))
        for name, comment in rows
        if comment and comment.startswith(_CLAIM_PREFIX)
    }


def create_publication(database: Database, name: str, insert_only: bool, claim: Claim) -> None:
    database.execute(sql.SQL("CREATE PUBLICATION {}").format(sql.Identifier(name)))
    adopt_publication(database, name, insert_only, claim)


def adopt_publication(database: Database, name: str, insert_only: bool, claim: Claim) -> None:
    generated = ", publish_generated_columns = stored" if database.info.server_version >= 180000 else ""
    database.execute(
        sql.SQL(
            "ALTER PUBLICATION {0} SET (publish = {1}, publish_via_partition_root{2});"
            " COMMENT ON PUBLICATION {0} IS {3}"
        ).format(
            sql.Identifier(name),
            "insert" if insert_only else "insert, update, delete, truncate",
            sql.SQL(generated),
            _CLAIM_PREFIX + json.dumps(claim),
        )
    )


def add_table(database: Database, publication: str, table: tuple[str, str]) -> None:
    _alter(database, publication, "ADD", table)


def remove_table(database: Database, publication: str, table: tuple[str, str]) -> None:
    _alter(database, publication, "DROP", table)


def set_identity_full(database: Database, table: SourceTable) -> None:
    database.execute(sql.SQL("ALTER TABLE {} REPLICA IDENTITY FULL").format(sql.Identifier(*table.name)))


def drop_publication(database: Database, name: str) -> None:
    database.execute(sql.SQL("DROP PUBLICATION IF EXISTS {}").format(sql.Identifier(name)))


def _alter(database: Database, publication: str, verb: str, table: tuple[str, str]) -> None:
    statement = sql.SQL("ALTER PUBLICATION {} {} TABLE ONLY {}")
    database.execute(statement.format(sql.Identifier(publication), sql.SQL(verb), sql.Identifier(*table)))
