"""The enum values that a target lacks, with the statements that add them in the source's order.

A column's two types are paired part by part and not by name, because that is how the target reads a value's text.
"""

from collections.abc import Iterator

from psycopg import errors, sql

from headrace.applier.target.tables import TargetTable
from headrace.module.postgres.database import Database, one
from headrace.module.postgres.types import Type, Types
from headrace.spec.commands import Finding, warning
from headrace.spec.tables import TableName, quote
from headrace.stream.definitions import DefinedTable

_NAME = """
    SELECT nspname::text, typname::text FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
    WHERE t.oid = %s::oid
"""


def enum_findings(database: Database, defined: DefinedTable, table: TargetTable | None) -> Iterator[Finding]:
    for name, definition in defined.definitions.items():
        if not (wanted := definition.enum_labels):
            continue
        column = table.columns.get(name) if table else None
        type = column.type if column else _type_named(database, definition.type_name)
        parts = [it for it in type.walk() if it.kind != "d"] if type else []
        if len(parts) == len(wanted):
            for part, labels in zip(parts, wanted, strict=True):
                if part.kind == "e" and not set(labels) <= set(part.labels):
                    yield _finding(database, part, labels)


def _type_named(database: Database, name: str) -> Type | None:
    """The type that a column would have once `headrace schema` had created it."""
    try:
        oid = one(database, "SELECT to_regtype(%s)::oid", [name])
    except errors.InsufficientPrivilege:
        # The role may not use the type's schema. The values are found once the column exists.
        return None
    return Types(database, [oid]).get(oid) if oid else None


def _finding(database: Database, enum: Type, wanted: list[str]) -> Finding:
    def literal(label: str) -> str:
        return sql.quote(label, database).lstrip()

    name = TableName(*database.execute(_NAME, [enum.oid]).fetchall()[0])
    present = set(enum.labels)
    first_shared = next((label for label in wanted if label in present), None)
    places = ["" if first_shared is None else f" BEFORE {literal(first_shared)}"]
    places += [f" AFTER {literal(label)}" for label in wanted[:-1]]
    lacking = {literal(label): place for label, place in zip(wanted, places, strict=True) if label not in present}
    message = f"Enum {name} lacks {', '.join(lacking)} on the target, so a row that holds such a value would fail."
    cures = (f"ALTER TYPE {quote(*name)} ADD VALUE IF NOT EXISTS {it}{lacking[it]};" for it in lacking)
    return warning("EnumValueMissing", message, "\n".join(cures))
