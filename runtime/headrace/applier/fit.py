"""How the target's tables differ from what the stream will bring, with the SQL that mends each difference."""

from collections.abc import Iterator
from dataclasses import replace

from headrace.applier.checks import Access, access_findings, grant_on_schema, grant_on_table, read_access
from headrace.applier.definitions import TargetTable
from headrace.applier.enum_values import enum_findings
from headrace.applier.kit import Kit
from headrace.applier.plans import Plan, find_misfit
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.module.database import Database
from headrace.spec.commands import Finding, problem
from headrace.spec.tables import TableName, quote
from headrace.stream.shapes import Shape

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


def table_findings(kit: Kit, shapes: list[Shape]) -> Iterator[Finding]:
    """Each is given once, though several tables may share a schema, a type or a destination."""
    seen = set()
    for shape in shapes:
        for finding in _findings(kit, shape):
            if finding.message not in seen:
                seen.add(finding.message)
                yield finding


def _findings(kit: Kit, incoming: Shape) -> Iterator[Finding]:
    try:
        bound = kit.router.mappings.bind_present(incoming.relation)
    except MappingMismatch as error:
        yield problem("MappingMismatch", f"In the applier, {error}.")
        return
    database, shape, name = kit.database, incoming.through(bound), bound.output.table
    for column in sorted(
        kit.router.mappings.absent_columns(incoming.relation.table, incoming.types | incoming.result_types)
    ):
        message = f"The applier's mapping of {incoming.relation.table} names column {column}, which the stream lacks."
        is_flowing = (state := kit.ledger.tables.get(str(incoming.source))) is not None and state.joined
        yield (
            Finding(severity="warning", reason="MappingWaits", message=message)
            if is_flowing
            else problem("MappingMismatch", message)
        )
    access = read_access(database, name)
    table = kit.definitions.get(name) if access.may_use_schema else None
    yield from access_findings(database, name)
    if not access.has_table:
        yield problem("TableMissing", f"The target has no table {name}.", _create_table(shape, access))
    if table:
        yield from _logging_findings(database, table)
        yield from _column_findings(bound, table, shape)
    yield from enum_findings(database, shape, table)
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
        yield Finding(severity="warning", reason="DefaultPrivilegeMissing", message=message, cure=cure)


def _logging_findings(database: Database, table: TargetTable) -> Iterator[Finding]:
    rows = database.execute(_NAMES, [table.oids, table.unlogged]).fetchall() if table.unlogged else []
    for name in map(TableName._make, rows):
        what = name if name == table.name else f"{name}, a partition of {table.name},"
        message = f"{what} is unlogged, so a crash of the target would empty it."
        yield problem("TableNotLogged", message, f"ALTER TABLE {quote(*name)} SET LOGGED;")


def _column_findings(bound: BoundMapping, table: TargetTable, shape: Shape) -> Iterator[Finding]:
    name = table.name
    if lacking := [it.name for it in bound.output.columns if it.name not in table.columns]:
        for column in lacking:
            cure = f"ALTER TABLE {quote(*name)} ADD COLUMN {quote(column)} {shape.type_to_create(column)};"
            yield problem("ColumnMissing", f"{name} has no column {column} on the target.", cure)
    # Being unlogged has a finding of its own, and must not hide another misfit.
    elif failure := find_misfit(bound, replace(table, unlogged=[]), shape.unsent_columns):
        yield problem("ChangeDoesNotFit", f"In {name}, {failure.summary}.")
    else:
        yield from _warnings(Plan(bound.source, bound, table, frozenset(), [], {}), shape)


def _warnings(plan: Plan, shape: Shape) -> Iterator[Finding]:
    name = plan.destination
    for column in plan.columns:
        wanted = shape.types.get(column.name, column.type_name)
        # The source spells a type of its own with the schema, and the target only where it must.
        if wanted.rpartition(".")[2] != column.type_name.rpartition(".")[2]:
            message = f"{name}.{column.name} is {column.type_name} on the target and {wanted} in the stream."
            cure = f"ALTER TABLE {quote(*name)} ALTER COLUMN {quote(column.name)} TYPE {wanted};"
            yield Finding(severity="warning", reason="TypeDiffers", message=message, cure=cure)
    if shape.primary_key and not any(it.plain or it.primary for it in plan.table.indexes):
        message = f"{name} has no index on the target, so each update and delete reads the whole table."
        cure = f"ALTER TABLE {quote(*name)} ADD PRIMARY KEY ({', '.join(map(quote, shape.primary_key))});"
        yield Finding(severity="warning", reason="KeyMissing", message=message, cure=cure)


def _create_table(shape: Shape, access: Access) -> str:
    name = shape.relation.table
    lines = [
        f"{quote(it.name)} {shape.type_to_create(it.name)}{' NOT NULL' if it.name in shape.not_null else ''}"
        for it in shape.relation.columns
    ]
    if shape.primary_key:
        lines.append(f"PRIMARY KEY ({', '.join(map(quote, shape.primary_key))})")
    schema = [f"CREATE SCHEMA IF NOT EXISTS {quote(name.schema)};", grant_on_schema(name.schema, access.role)]
    table = [f"CREATE TABLE {quote(*name)} (\n    " + ",\n    ".join(lines) + "\n);", grant_on_table(name, access.role)]
    return "\n".join(table if access.has_schema else schema + table)
