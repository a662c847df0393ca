"""How the target's tables differ from what the stream will bring, with the DDL that mends it."""

from collections.abc import Iterator

from headrace.applier.checks import privilege_findings
from headrace.applier.kit import Kit
from headrace.applier.plans import Plan, find_misfit
from headrace.mapping.errors import MappingMismatch
from headrace.module.database import one
from headrace.spec.commands import Finding, problem
from headrace.spec.tables import quote
from headrace.stream.shapes import Shape

MENDED_BY_DDL = ("TableMissing", "ColumnMissing")


def table_findings(kit: Kit, shapes: list[Shape]) -> Iterator[Finding]:
    seen = set()
    for incoming in shapes:
        try:
            bound = kit.router.mappings.bind(incoming.relation)
        except MappingMismatch as error:
            yield problem("MappingMismatch", f"In the applier, {error}.")
            continue
        shape, name = incoming.through(bound), bound.output.table
        table = kit.definitions.get(name)
        if table is None:
            if name not in seen:
                yield problem("TableMissing", f"The target has no table {name}.", _create_table(kit, shape))
            seen.add(name)
            continue
        lacking = [it.name for it in bound.output.columns if it.name not in table.columns]
        for column in lacking:
            cure = f"ALTER TABLE {quote(*name)} ADD COLUMN {quote(column)} {shape.type_to_create(column)};"
            yield problem("ColumnMissing", f"{name} has no column {column} on the target.", cure)
        yield from privilege_findings(kit.database, table)
        if not lacking and (failure := find_misfit(bound, table, shape.unsent_columns)):
            yield problem("ChangeDoesNotFit", f"In {name}, {failure.summary}.")
        elif not lacking:
            yield from _warnings(Plan(incoming.relation, bound, table, frozenset(), []), shape)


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


def _create_table(kit: Kit, shape: Shape) -> str:
    name = shape.relation.table
    lines = [
        f"{quote(it.name)} {shape.type_to_create(it.name)}{' NOT NULL' if it.name in shape.not_null else ''}"
        for it in shape.relation.columns
    ]
    if shape.primary_key:
        lines.append(f"PRIMARY KEY ({', '.join(map(quote, shape.primary_key))})")
    has_schema = one(kit.database, "SELECT to_regnamespace(%s)::oid", [quote(name.schema)])
    schema = "" if has_schema else f"CREATE SCHEMA IF NOT EXISTS {quote(name.schema)};\n"
    return f"{schema}CREATE TABLE {quote(*name)} (\n    " + ",\n    ".join(lines) + "\n);"
