"""The target's settings, privileges and tables, as `headrace check` and the applier's start both judge them."""

from collections.abc import Iterator

from headrace.applier.definitions import TargetTable
from headrace.applier.ledger import Ledger
from headrace.module.database import Database
from headrace.spec.commands import Finding, problem
from headrace.spec.tables import quote

_SERVER = """
    SELECT current_user::text, current_database()::text, current_setting('transaction_read_only')::bool,
           has_parameter_privilege('session_replication_role', 'SET'),
           has_database_privilege(current_database(), 'TEMPORARY'),
           has_database_privilege(current_database(), 'CREATE'),
           (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = %s)
"""
_TABLE = """
    SELECT current_user::text, row_security_active(%(oid)s::oid),
           ARRAY(SELECT it FROM unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) it
                 WHERE NOT has_table_privilege(%(oid)s::oid, it))
"""


def server_findings(ledger: Ledger) -> Iterator[Finding]:
    role, name, read_only, may_set, may_stage, may_create, may_use = ledger.database.execute(
        _SERVER, [ledger.schema]
    ).fetchall()[0]
    if read_only:
        yield problem("ReadOnly", "The target is read-only; connect to the primary, or make it writable.")
    for granted, what, grant in (
        (may_set, "turn off triggers", "SET ON PARAMETER session_replication_role"),
        (may_stage, "make temporary tables", f"TEMPORARY ON DATABASE {quote(name)}"),
        (may_create or may_use is not None, f"create schema {ledger.schema}", f"CREATE ON DATABASE {quote(name)}"),
        (may_use is not False, f"use schema {ledger.schema}", f"USAGE, CREATE ON SCHEMA {quote(ledger.schema)}"),
    ):
        if not granted:
            yield problem(
                "PrivilegeMissing", f"Role {role} may not {what} on the target.", f"GRANT {grant} TO {quote(role)};"
            )


def privilege_findings(database: Database, table: TargetTable) -> Iterator[Finding]:
    role, hides_rows, lacking = database.execute(_TABLE, {"oid": table.oids[0]}).fetchall()[0]
    if lacking:
        cure = f"GRANT {', '.join(lacking)} ON {quote(*table.name)} TO {quote(role)};"
        yield problem("PrivilegeMissing", f"Role {role} lacks {', '.join(lacking)} on {table.name}.", cure)
    if hides_rows:
        message = f"Row-level security would hide rows of {table.name} from the applier."
        yield problem("RowSecurityActive", message, f"ALTER ROLE {quote(role)} BYPASSRLS;")
