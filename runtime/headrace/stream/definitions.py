"""What CREATE TABLE needs to know of a table beyond its facts. `check` and `schema` carry it to the appliers."""

from pydantic import Field

from headrace.mapping.bound import BoundMapping
from headrace.spec.base import Model
from headrace.spec.tables import TableName
from headrace.stream.messages import ColumnFacts, TableFacts


class ColumnDefinition(Model):
    type_name: str
    is_computed: bool = False
    """A formula's result. Its type would do for a new column, and an existing one need not have it."""
    not_null: bool = False
    enum_labels: list[list[str]] = Field(default_factory=list)
    """If it holds an enum: the labels of each part of the type as it is walked, domains left out."""


class DefinedTable(TableFacts):
    source: TableName
    definitions: dict[str, ColumnDefinition]
    primary_key: list[str]

    def through(self, mapping: BoundMapping) -> "DefinedTable":
        output, computed = mapping.output, mapping.result_types()
        renamed = {mapping.origin(it.name): it.name for it in output.columns}
        key = [renamed[name] for name in self.primary_key if name in renamed]
        if len(key) < len(self.primary_key):
            key = [it.name for it in output.columns if it.identity and not output.full_identity]
        definitions = {name: ColumnDefinition(type_name=it, is_computed=True) for name, it in computed.items()}
        definitions |= {renamed[name]: it for name, it in self.definitions.items() if name in renamed}
        columns = [ColumnFacts(column=it, version=0) for it in output.columns]
        changes = {"destination": output.table, "columns": columns, "definitions": definitions, "primary_key": key}
        return self.model_copy(update=changes)
