"""A table as the target's catalog defines it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.target.search_path import users_path
from headrace.module.postgres.comparison import Comparison
from headrace.module.postgres.compose import Sql, compose, rows_of
from headrace.module.postgres.database import Database
from headrace.module.postgres.types import Type
from headrace.spec.tables import TableName


class TargetColumn(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int
    type_name: str
    not_null: bool
    generated: bool
    always_identity: bool
    has_default: bool
    backfill: str | None
    default: str | None
    type: Type
    cast_name: str
    """The type to cast text to. It leaves out domains and lengths, since a cast would cut a value short in silence."""
    element_name: str
    """Its base type in full, or that of its elements if it is an array."""
    equality: Comparison

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.name)

    def of(self, alias: str) -> sql.Identifier:
        return sql.Identifier(alias, self.name)

    def cast(self, text: Sql) -> Sql:
        if self.cast_name == "regclass":
            # Its cast from text, unlike its input function, takes nothing but a name.
            return compose("pg_catalog.regclassin({}::cstring)", text)
        return compose("{}::{}", text, sql.SQL(self.cast_name))

    def is_same(self, value: Sql) -> Sql:
        """Whether `t` holds this very value, whatever the type's own idea of equality."""
        return compose('{}::text COLLATE "C" IS NOT DISTINCT FROM {}::text', self.of("t"), value)

    def equals(self, alias: str, value: Sql) -> Sql:
        """By the type's own operator, which an index can serve."""
        return self.equality.holds(self.of(alias), value)


class Index(NamedTuple):
    name: str
    primary: bool
    enforced: bool
    """It is unique or exclusive, and checked at once, which replica mode leaves on."""
    plain: bool
    """A b-tree of columns alone, on the whole table, comparing as their types do."""
    keys: list[str]
    reads: list[str]


class Check(NamedTuple):
    name: str
    expression: str
    reads: list[str | None]


@dataclass
class TargetTable:
    name: TableName
    oids: list[int]
    """Its own, then its partitions'."""
    partitioned: bool
    has_triggers: bool
    """Triggers or rules that fire in replica mode, and so see the order of changes."""
    unlogged: list[str]
    """Those of it and its partitions that a crash would empty."""
    family: list[TableName]
    """The tables that hold some or all of the same rows: itself, its partitions and what it is a partition of."""
    columns: dict[str, TargetColumn]
    indexes: list[Index]
    checks: list[Check]
    constraints: list[Constraint]
    runs_users_code: bool = False
    """Reading or writing it may call a function that is not built in."""

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(*self.name)

    @cached_property
    def primary_keys(self) -> set[str]:
        """Its own and its partitions', by name."""
        return {it.name for it in self.indexes if it.primary}

    @property
    def rows(self) -> Sql:
        return rows_of(self.name, self.partitioned)

    def has_rows(self, database: Database) -> bool:
        with users_path(database, self.runs_users_code):
            return bool(database.execute(compose("SELECT FROM {} LIMIT 1", self.rows)).rowcount)
