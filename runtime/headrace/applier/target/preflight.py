"""The target's settings, privileges and tables, as `headrace check` and the applier's start both judge them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psycopg

from headrace.module.postgres.database import Database
from headrace.spec.commands import Finding, problem
from headrace.spec.tables import TableName, quote

_SERVER = """
    SELECT current_user::text, current_database()::text, current_setting('transaction_read_only')::bool,
           has_database_privilege(current_database(), 'TEMPORARY'),
           has_database_privilege(current_database(), 'CREATE'),
           (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = %s)
"""
_TABLE_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE")
# By a join, since to_regclass raises an error for a schema that the role may not use.
_ACCESS = """
    SELECT current_user::text, n.oid IS NOT NULL, has_schema_privilege(n.oid, 'USAGE') IS TRUE, c.oid IS NOT NULL,
           ARRAY(SELECT it FROM unnest(%s::text[]) it WHERE NOT has_table_privilege(c.oid, it)),
           row_security_active(c.oid) IS TRUE
    FROM (SELECT) one_row LEFT JOIN pg_namespace n ON n.nspname = %s
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = %s AND c.relkind IN ('r', 'p')
"""


class TableAccess(NamedTuple):
    role: str
    has_schema: bool
    may_use_schema: bool
    has_table: bool
    lacking: list[str]
    """The privileges that the role lacks on the table, if there is one."""
    hides_rows: bool


def server_findings(database: Database, schema: str) -> Iterator[Finding]:
    role, name, read_only, may_stage, may_create, may_use = database.execute(_SERVER, [schema]).fetchall()[0]
    may_set = _may_turn_off_triggers(database)
    if read_only:
        yield problem("ReadOnly", "The target is read-only; connect to the primary, or make it writable.")
    for granted, what, grant in (
        (may_set, "turn off triggers", "SET ON PARAMETER session_replication_role"),
        (may_stage, "make temporary tables", f"TEMPORARY ON DATABASE {quote(name)}"),
        (may_create or may_use is not None, f"create schema {schema}", f"CREATE ON DATABASE {quote(name)}"),
        (may_use is not False, f"use schema {schema}", f"USAGE, CREATE ON SCHEMA {quote(schema)}"),
    ):
        if not granted:
            yield problem(
                "PrivilegeMissing", f"Role {role} may not {what} on the target.", f"GRANT {grant} TO {quote(role)};"
            )


def _may_turn_off_triggers(database: Database) -> bool:
    """By trying, since managed services allow it in ways that has_parameter_privilege does not see."""
    try:
        with database.transaction(force_rollback=True):
            database.execute("SET LOCAL session_replication_role = replica")
    except psycopg.errors.InsufficientPrivilege:
        return False
    return True


def access_findings(database: Database, name: TableName) -> Iterator[Finding]:
    """What keeps the applier's role from a table. It works even where the role may not use the table's schema."""
    access = read_access(database, name)
    role = access.role
    if access.has_schema and not access.may_use_schema:
        message = f"Role {role} may not use schema {name.schema} on the target."
        yield problem("PrivilegeMissing", message, grant_on_schema(name.schema, role))
    if access.lacking:
        message = f"Role {role} lacks {', '.join(access.lacking)} on {name}."
        yield problem("PrivilegeMissing", message, grant_on_table(name, role, access.lacking))
    if access.hides_rows:
        message = f"Row-level security would hide rows of {name} from the applier."
        yield problem("RowSecurityActive", message, f"ALTER ROLE {quote(role)} BYPASSRLS;")


def read_access(database: Database, name: TableName) -> TableAccess:
    return TableAccess(*database.execute(_ACCESS, [list(_TABLE_PRIVILEGES), *name]).fetchall()[0])


def grant_on_schema(schema: str, role: str) -> str:
    return f"GRANT USAGE ON SCHEMA {quote(schema)} TO {quote(role)};"


def grant_on_table(name: TableName, role: str, privileges: Sequence[str] = _TABLE_PRIVILEGES) -> str:
    return f"GRANT {', '.join(privileges)} ON {quote(*name)} TO {quote(role)};"
