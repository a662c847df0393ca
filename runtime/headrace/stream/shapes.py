"""A table's definition on its way from the source, through the mappings, to a target."""

from typing import Protocol

from pydantic import Field

from headrace.rows import Relation
from headrace.spec.base import Model
from headrace.spec.tables import TableName


class Mapped(Protocol):
    output: Relation

    def origin(self, output_name: str, /) -> str | None: ...

    def result_types(self) -> dict[str, str]: ...


class Shape(Model):
    source: TableName
    relation: Relation
    types: dict[str, str]
    """By column. A formula's result is missing here."""
    not_null: list[str]
    primary_key: list[str]
    unsent_columns: list[str]
    result_types: dict[str, str] = Field(default_factory=dict)
    """For the formulas' results: types that would do for a new column, which an existing one need not have."""
    enum_labels: dict[str, list[list[str]]] = Field(default_factory=dict)
    """For the columns that hold an enum: the labels of each part of the type as it is walked, domains left out."""

    def type_to_create(self, column: str) -> str:
        return self.types.get(column) or self.result_types[column]

    def through(self, mapping: Mapped) -> "Shape":
        origins = {column.name: mapping.origin(column.name) for column in mapping.output.columns}
        renamed = {origin: name for name, origin in origins.items() if origin}
        key = [renamed[name] for name in self.primary_key if name in renamed]
        if len(key) < len(self.primary_key):
            rewritten = [column.name for column in mapping.output.columns if column.identity]
            key = [] if mapping.output.full_identity else rewritten
        changes = {
            "relation": mapping.output,
            "types": {renamed[name]: type for name, type in self.types.items() if name in renamed},
            "not_null": [renamed[name] for name in self.not_null if name in renamed],
            "primary_key": key,
            "enum_labels": {renamed[name]: labels for name, labels in self.enum_labels.items() if name in renamed},
            "result_types": {renamed[name]: type for name, type in self.result_types.items() if name in renamed}
            | mapping.result_types(),
        }
        return self.model_copy(update=changes)
