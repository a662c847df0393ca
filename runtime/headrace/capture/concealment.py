"""Keeps what capture's mappings drop or rewrite from reaching Kafka by another way."""

from collections.abc import Callable, Collection, Iterable

from headrace.capture.selection import Selection
from headrace.capture.tables import SourceTable
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.policy.errors import HeadraceError
from headrace.rows import Relation
from headrace.spec.handler import Edge
from headrace.spec.report import CaptureMemory
from headrace.spec.tables import TableName


class Concealment:
    def __init__(self, mappings: Mappings, selection: Selection, memory: CaptureMemory) -> None:
        self._mappings = mappings
        self._selection = selection
        self._memory = memory
        self._concealed = mappings.concealed_columns
        self._owners: dict[int, TableName] = {}

    def review(self, tables: Collection[SourceTable], is_published: Callable[[SourceTable], bool] | None) -> None:
        """Raises unless every mapping still fits its table. `is_published` is None before the graph's first start."""
        if self._mappings.is_empty:
            tables = ()
        by_name = {table.name: table for table in tables}
        concealed = set(self._mappings.concealed_columns)
        for name in sorted(self._mappings.named_tables - by_name.keys()):
            raise _mismatch(name, f"A capture mapping names {name}, which is gone, renamed or not among source.tables.")
        for table in tables:
            concealed |= self.bind(table.relation([column.name for column in table.columns])).concealed
        self._owners |= {by_name[name].oid: name for name in self._mappings.named_tables}
        memory = self._memory
        if is_published is None or memory.concealed_columns is None or concealed - set(memory.concealed_columns):
            # Whoever wrote the mappings could see these tables, and left them as they are.
            known = {str(it.name) for it in tables if is_published is None or is_published(it)}
            memory.admitted_tables = [
                str(it.name) for it in tables if str(it.name) in known and concealed & {c.name for c in it.columns}
            ]
        memory.concealed_columns = sorted(concealed)
        self._concealed = frozenset(concealed)

    def bind(self, relation: Relation) -> BoundMapping:
        try:
            return self._mappings.bind(relation)
        except MappingMismatch as error:
            raise _mismatch(relation.table, f"In capture, {error}.") from error

    def holds(self, oid: int, table: TableName, columns: Iterable[str]) -> str | None:
        """Why the table must wait for a mapping of its own, if it must."""
        if self._mappings.has_own_mapping(table):
            return None
        if oid in self._owners:
            return f"it was {self._owners[oid]}, which a mapping names; give it a mapping of its own"
        if table in self._selection.exact or str(table) in self._memory.admitted_tables:
            return None
        for column in sorted(self._concealed.intersection(columns)):
            return f"capture drops or rewrites its column {column} elsewhere; give it a mapping of its own"
        return None


def _mismatch(table: TableName, message: str) -> HeadraceError:
    advice = " Capture has stopped so that no value leaks; correct source.mappings."
    return HeadraceError(Edge.CAPTURE_QUEUE, "MappingMismatch", message + advice, table=str(table))
