"""Keeps what capture's mappings drop or rewrite from reaching Kafka by another way.

A mapping may wait for a column or table that a migration has yet to add. The name might be a misspelling, so meanwhile
the table sends in clear only the columns that it was sending in clear already.
"""

from collections.abc import Callable, Collection

from headrace.capture.catalog.selection import Selection
from headrace.capture.catalog.tables import SourceTable
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.policy.errors.exceptions import HeadraceError
from headrace.rows import Relation
from headrace.spec.handler import Edge
from headrace.spec.report import CaptureMemory, MappedColumns
from headrace.spec.tables import TableName


class Masking:
    def __init__(self, mappings: Mappings, selection: Selection, memory: CaptureMemory) -> None:
        self.awaited: dict[str, str] = {}
        """A sentence for each table whose mapping waits."""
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
        self._review_named_tables(by_name, is_published)
        for table in tables:
            concealed |= self.bind(table.relation([column.name for column in table.columns])).concealed
        self._owners |= {by_name[name].oid: name for name in self._mappings.named_tables & by_name.keys()}
        memory = self._memory
        if is_published is None or memory.concealed_columns is None or concealed - set(memory.concealed_columns):
            # Whoever wrote the mappings could see these tables, and left them as they are.
            known = {str(it.name) for it in tables if is_published is None or is_published(it)}
            memory.admitted_tables = [
                str(it.name) for it in tables if str(it.name) in known and concealed & {c.name for c in it.columns}
            ]
        memory.concealed_columns = sorted(concealed)
        self._concealed = frozenset(concealed)

    def _review_named_tables(
        self, by_name: dict[TableName, SourceTable], is_published: Callable[[SourceTable], bool] | None
    ) -> None:
        mappings, remembered = self._mappings, self._memory.mapped_tables
        earlier, now, awaited = remembered or {}, {}, {}
        is_unmasking = any(
            it.concealed and TableName.parse(name) not in mappings.named_tables for name, it in earlier.items()
        )
        for name in sorted(mappings.named_tables):
            table, before = by_name.get(name), earlier.get(str(name))
            # Only a graph that has run with this release knows what its mappings have matched so far.
            may_wait = is_published is not None and remembered is not None
            if table is None:
                if before or is_unmasking or not may_wait:
                    raise _mismatch(
                        name, f"A capture mapping names {name}, which is gone, renamed or not among source.tables."
                    )
                awaited[str(name)] = f"A capture mapping waits for table {name}, which the source does not have."
                continue
            columns = [it.name for it in table.columns]
            absent, clear = mappings.absent_columns(name, columns), mappings.clear_columns(name, columns)
            if not absent:
                now[str(name)] = MappedColumns(clear=sorted(clear), concealed=sorted(set(columns) - clear))
                continue
            if before is None and is_published and is_published(table):
                before = MappedColumns(clear=columns)
            if not may_wait or (before and not (absent | clear).isdisjoint(before.concealed)):
                self._bind(mappings.bind, table.relation(columns))
            now[str(name)] = before or MappedColumns(clear=[])
            awaited[str(name)] = f"The mapping of {name} waits for column {min(absent)}, which the table does not have."
        self._memory.mapped_tables, self.awaited = now, awaited

    def bind(self, relation: Relation) -> BoundMapping:
        """For a table that `holds` has let pass."""
        return self._bind(self._mappings.bind_present, relation)

    def _bind(self, bind: Callable[[Relation], BoundMapping], relation: Relation) -> BoundMapping:
        try:
            return bind(relation)
        except MappingMismatch as error:
            raise _mismatch(relation.table, f"In capture, {error}.") from error

    def fits(self, relation: Relation) -> bool:
        """Whether each column that the mapping names is in this shape of the table, or has never been in any."""
        known = (self._memory.mapped_tables or {}).get(str(relation.table))
        absent = self._mappings.absent_columns(relation.table, (it.name for it in relation.columns))
        return not absent or (
            str(relation.table) in self.awaited and known is not None and absent.isdisjoint(known.concealed)
        )

    def holds(self, oid: int, table: TableName, columns: list[str]) -> str | None:
        """Why the table must wait for its mapping, if it must."""
        if self._mappings.has_own_mapping(table):
            absent = self._mappings.absent_columns(table, columns)
            known = (self._memory.mapped_tables or {}).get(str(table))
            new = self._mappings.clear_columns(table, columns).difference(known.clear if known else ())
            if absent and new:
                return f"its mapping names column {min(absent)}, which it lacks, and might mean {min(new)}"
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
