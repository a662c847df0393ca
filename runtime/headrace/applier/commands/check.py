"""`check` and `schema`: how the target differs from what the stream will bring, with the SQL that mends it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from headrace.applier.commands.enum_values import enum_findings
from headrace.applier.connector import TargetConnector
from headrace.applier.planning.planner import Planner
from headrace.applier.planning.plans import Plan, find_misfit
from headrace.applier.state.store import MetadataStore
from headrace.applier.target import preflight
from headrace.applier.target.tables import TargetTable
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.module.commands import Body
from headrace.module.postgres.database import Database
from headrace.policy.errors.exceptions import HeadraceError
from headrace.spec.commands import Finding, problem, warning
from headrace.spec.tables import TableName, quote
from headrace.stream.definitions import DefinedTable

MENDED_BY_DDL = ("TableMissing", "ColumnMissing", "EnumValueMissing", "PrivilegeMissing")
"""The findings whose cures `headrace schema` prints. Each cure only adds something."""

_NAMES = """
    SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = ANY (%s::oid[]) AND c.oid::regclass::text = ANY (%s::text[]) ORDER BY 1, 2
"""
_LATER_TABLES = """
    SELECT pg_has_role(coalesce(c.relowner, n.nspowner), 'USAGE') IS TRUE OR EXISTS (
               SELECT FROM pg_default_acl, aclexplode(defaclacl) it WHERE defaclnamespace IN (0, n.oid)
               AND it.privilege_type = 'INSERT' AND (it.grantee = 0 OR pg_has_role(it.grantee, 'USAGE'))),
           pg_get_userbyid(c.relowner)::text
    FROM (SELECT) one_row LEFT JOIN pg_namespace n ON n.nspname = %(schema)s
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = %(name)s
"""


def check(target: TargetConnector, body: Body) -> Iterator[Finding]:
    try:
        with target.reading() as store:
            yield from preflight.server_findings(store.database, store.schema)
            yield from _table_findings(store, target.planner(store), body)
    except HeadraceError as error:
        yield problem(error.report.reason, str(error))


def schema(target: TargetConnector, body: Body) -> Iterator[Body]:
    with target.reading() as store:
        findings = _table_findings(store, target.planner(store), body)
        yield from ({"sql": it.cure} for it in findings if it.reason in MENDED_BY_DDL)


def _table_findings(store: MetadataStore, planner: Planner, body: Body) -> Iterable[Finding]:
    """Each is given once, though several tables may share a schema, a type or a destination."""
    tables = map(DefinedTable.model_validate, body.get("shapes", []))
    return {it.message: it for table in tables for it in _findings(store, planner, table)}.values()


def _findings(store: MetadataStore, planner: Planner, incoming: DefinedTable) -> Iterator[Finding]:
    try:
        bound = planner.mappings.bind_present(incoming.relation(incoming.destination))
    except MappingMismatch as error:
        yield problem("MappingMismatch", f"In the applier, {error}.")
        return
    database, defined, name = store.database, incoming.through(bound), bound.output.table
    for column in sorted(planner.mappings.absent_columns(incoming.destination, incoming.definitions)):
        message = f"The applier's mapping of {incoming.destination} names column {column}, which the stream lacks."
        if (state := store.tables.get(str(incoming.source))) and state.joined:
            yield warning("MappingWaits", message)
        else:
            yield problem("MappingMismatch", message)
    access = preflight.read_access(database, name)
    table = planner.definitions.get(name) if access.may_use_schema else None
    yield from preflight.access_findings(database, name)
    if not access.has_table:
        yield problem("TableMissing", f"The target has no table {name}.", _create_table(defined, access))
    if table:
        yield from _logging_findings(database, table)
        yield from _column_findings(bound, table, defined)
    yield from enum_findings(database, defined, table)
    yield from _later_table_findings(database, name, access.role)


def _later_table_findings(database: Database, name: TableName, role: str) -> Iterator[Finding]:
    is_covered, owner = database.execute(_LATER_TABLES, name._asdict()).fetchall()[0]
    if not is_covered:
        schema, maker = f"IN SCHEMA {quote(name.schema)}", f" FOR ROLE {quote(owner)}" if owner else ""
        on_tables, on_sequences = "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON", "GRANT USAGE, SELECT, UPDATE ON"
        later = f"ALTER DEFAULT PRIVILEGES{maker} {schema}"
        grants = [
            f"{later} {on_tables} TABLES",
            f"{later} {on_sequences} SEQUENCES",
            f"{on_sequences} ALL SEQUENCES {schema}",
        ]
        message = f"Role {role} could not write to a table that is created later in schema {name.schema}."
        cure = "\n".join(f"{it} TO {quote(role)};" for it in grants)
        yield warning("DefaultPrivilegeMissing", message, cure)


def _logging_findings(database: Database, table: TargetTable) -> Iterator[Finding]:
    rows = database.execute(_NAMES, [table.oids, table.unlogged]).fetchall() if table.unlogged else []
    for name in map(TableName._make, rows):
        what = name if name == table.name else f"{name}, a partition of {table.name},"
        message = f"{what} is unlogged, so a crash of the target would empty it."
        yield problem("TableNotLogged", message, f"ALTER TABLE {quote(*name)} SET LOGGED;")


def _column_findings(bound: BoundMapping, table: TargetTable, defined: DefinedTable) -> Iterator[Finding]:
    name = table.name
    if lacking := [it.name for it in bound.output.columns if it.name not in table.columns]:
        for column in lacking:
            cure = f"ALTER TABLE {quote(*name)} ADD COLUMN {quote(column)} {defined.definitions[column].type_name};"
            yield problem("ColumnMissing", f"{name} has no column {column} on the target.", cure)
    # Being unlogged has a finding of its own, and must not hide another misfit.
    elif failure := find_misfit(bound, replace(table, unlogged=[]), defined.unsent_columns):
        yield problem("ChangeDoesNotFit", f"In {name}, {failure.summary}.")
    else:
        yield from _warnings(Plan(bound.source, bound, table, frozenset(), [], {}), defined)


def _warnings(plan: Plan, defined: DefinedTable) -> Iterator[Finding]:
    name = plan.destination
    for column in plan.columns:
        definition = defined.definitions[column.name]
        wanted = column.type_name if definition.is_computed else definition.type_name
        # The source spells a type of its own with the schema, and the target only where it must.
        if wanted.rpartition(".")[2] != column.type_name.rpartition(".")[2]:
            message = f"{name}.{column.name} is {column.type_name} on the target and {wanted} in the stream."
            cure = f"ALTER TABLE {quote(*name)} ALTER COLUMN {quote(column.name)} TYPE {wanted};"
            yield warning("TypeDiffers", message, cure)
    if defined.primary_key and not any(it.plain or it.primary for it in plan.table.indexes):
        message = f"{name} has no index on the target, so each update and delete reads the whole table."
        cure = f"ALTER TABLE {quote(*name)} ADD PRIMARY KEY ({', '.join(map(quote, defined.primary_key))});"
        yield warning("KeyMissing", message, cure)


def _create_table(defined: DefinedTable, access: preflight.TableAccess) -> str:
    name, columns = defined.destination, {it: defined.definitions[it] for it in defined.by_name}
    lines = [f"{quote(column)} {it.type_name}{' NOT NULL' * it.not_null}" for column, it in columns.items()]
    if defined.primary_key:
        lines.append(f"PRIMARY KEY ({', '.join(map(quote, defined.primary_key))})")
    schema = [f"CREATE SCHEMA IF NOT EXISTS {quote(name.schema)};", preflight.grant_on_schema(name.schema, access.role)]
    table = [
        f"CREATE TABLE {quote(*name)} (\n    " + ",\n    ".join(lines) + "\n);",
        preflight.grant_on_table(name, access.role),
    ]
    return "\n".join(table if access.has_schema else schema + table)
