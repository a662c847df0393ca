"""One module's mappings, looked up by incoming table."""

from collections.abc import Iterable
from functools import cache

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.rules import ReadSecret, TableRule
from headrace.mapping.validation import mapping_problems
from headrace.rows import Relation
from headrace.spec.base import fingerprint
from headrace.spec.mappings import TableMapping
from headrace.spec.tables import TableName, TablePattern

_UNMAPPED = TableRule()


class Mappings:
    named_tables: frozenset[TableName]
    """The tables that have a mapping of their own."""
    concealed_columns: frozenset[str]
    """The incoming columns that any mapping drops or rewrites by name."""

    def __init__(self, specs: list[TableMapping], read_secret: ReadSecret) -> None:
        # Admission can be switched off, and a mapping that is half understood could let a value through.
        if problems := mapping_problems(specs):
            raise MappingMismatch("; ".join(f"mappings{path}: {message}" for path, message in problems))
        read_once = cache(read_secret)
        rules = {TablePattern.parse(spec.table): TableRule.of(spec, read_once) for spec in specs}
        self._by_table = {pattern.exact: rule for pattern, rule in rules.items() if pattern.exact}
        self._by_schema = {pattern.schema[0]: rule for pattern, rule in rules.items() if not pattern.exact}
        self.is_empty = not specs
        self.named_tables = frozenset(self._by_table)
        self.concealed_columns = frozenset(
            column.name for rule in rules.values() for column in rule.columns if column.name and column.conceals
        )

    def has_own_mapping(self, table: TableName) -> bool:
        return table in self._by_table

    def destination(self, table: TableName) -> TableName:
        to = self._rule(table).to or self._by_schema.get(table.schema, _UNMAPPED).to
        return table if to is None else to.exact or TableName(to.schema[0], table.name)

    def skipped_opcodes(self, table: TableName) -> frozenset[str]:
        return self._rule(table).skipped_opcodes

    def fingerprint(self, table: TableName) -> str:
        """Changes with the meaning of the table's mapping. Empty when there is none, or it changes nothing."""
        destination, meaning = self.destination(table), self._rule(table).meaning
        return "" if (destination, meaning) == (table, _UNMAPPED.meaning) else fingerprint(destination, meaning)

    def bind(self, relation: Relation) -> BoundMapping:
        return BoundMapping(relation, self.destination(relation.table), self._rule(relation.table))

    def absent_columns(self, table: TableName, columns: Iterable[str]) -> set[str]:
        """Those that the table's mapping names, and that are not among these."""
        return self._rule(table).named_columns.difference(columns)

    def bind_present(self, relation: Relation) -> BoundMapping:
        """Leaves out the rules for absent columns. It is for the caller to make sure that nothing leaks by that."""
        absent = self.absent_columns(relation.table, (it.name for it in relation.columns))
        return BoundMapping(relation, self.destination(relation.table), self._rule(relation.table).without(absent))

    def clear_columns(self, table: TableName, columns: Iterable[str]) -> set[str]:
        """Those of the columns whose values would pass as they are."""
        rule = self._rule(table)
        listed = {it.name: not it.conceals for it in rule.columns}
        return {it for it in columns if listed.get(it, rule.keeps_unlisted)}

    def _rule(self, table: TableName) -> TableRule:
        return self._by_table.get(table) or self._by_schema.get(table.schema, _UNMAPPED)
