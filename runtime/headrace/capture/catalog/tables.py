"""A table as the source's catalog defines it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from psycopg import sql

from headrace.module.postgres.compose import rows_of
from headrace.module.postgres.types import Type
from headrace.rows import Column, Relation
from headrace.spec.tables import TableName


class SourceColumn(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int
    type_name: str
    not_null: bool
    generated: str
    """s for stored, v for virtual, or empty."""
    number: int
    version: int
    backfill: str | None
    expression: int | None
    """A digest of the expression that generates it."""
    collation: int


class Entry(NamedTuple):
    """A table's listing in one publication."""

    oid: int
    column_numbers: list[int] | None
    has_row_filter: bool


class Attachment(NamedTuple):
    """How a partition came to be under its parent."""

    xid: int
    command: int
    created_at_command: int
    """-1 unless the same transaction created the table."""
    from_the_start: bool


@dataclass
class SourceTable:
    oid: int
    schema: str
    relname: str
    schema_oid: int
    parent: int | None
    kind: str
    logged: bool
    replica_identity: str
    identity_columns: list[str]
    primary_key: list[str]
    file: int
    written_by: int
    named_by: int
    """The transaction that last gave it its name, schema or owner."""
    last_column: int
    owner: str
    readable: bool
    hides_rows: bool
    rows_estimated: int
    constraints: dict[str, int]
    entries: dict[int, Entry]
    """By the oid of the publication."""
    attachment: Attachment | None = None
    columns: list[SourceColumn] = field(default_factory=list)
    types: dict[int, Type] = field(default_factory=dict)
    leaves: list["SourceTable"] = field(default_factory=list)
    ancestors: list["SourceTable"] = field(default_factory=list)
    """For a leaf, those below its selected table."""

    @property
    def name(self) -> TableName:
        return TableName(self.schema, self.relname)

    @property
    def rows(self) -> sql.Composable:
        return rows_of(self.name, self.kind == "p")

    @property
    def attachments(self) -> list[Attachment]:
        return [it.attachment for it in [*self.ancestors, self] if it.attachment]

    @property
    def key(self) -> list[str]:
        """The columns whose old values every update and delete carries, unless those are all of them.

        The partitions decide what the source logs, so FULL on the root alone brings no more than their key.
        """
        if self.replica_identity != "f":
            return self.identity_columns
        keyed = [set(it.identity_columns) for it in self.leaves if it.replica_identity != "f"]
        return self.primary_key if keyed and all(it == set(self.primary_key) for it in keyed) else []

    @property
    def sends_whole_rows(self) -> bool:
        return self.replica_identity == "f" and not self.key

    def relation(self, sent: list[str]) -> Relation:
        full, key = self.sends_whole_rows, self.key
        columns = tuple(
            Column(it.name, it.type_oid, it.type_modifier, full or it.name in key)
            for it in self.columns
            if it.name in sent
        )
        return Relation(self.oid, self.name, full, columns)
