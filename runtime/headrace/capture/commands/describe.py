"""The selected tables as they leave capture, for the commands that compare a target with them."""

from collections.abc import Iterator

from headrace.capture.catalog.reader import read_tables
from headrace.capture.catalog.tables import SourceColumn, SourceTable
from headrace.capture.publishing.publisher import Publisher
from headrace.capture.publishing.safety import unpublishable_columns
from headrace.module.postgres.database import Database
from headrace.stream.definitions import ColumnDefinition, DefinedTable


def describe_tables(database: Database, publisher: Publisher) -> Iterator[DefinedTable]:
    for table in read_tables(database, publisher.selection):
        unsent = unpublishable_columns(table, database.info.server_version)
        definitions = {it.name: _definition(table, it) for it in table.columns if it.name not in unsent}
        yield DefinedTable(
            oid=table.oid,
            source=table.name,
            destination=table.name,
            full_identity=table.sends_whole_rows,
            unsent_columns=unsent,
            definitions=definitions,
            primary_key=table.primary_key,
        ).through(publisher.masking.bind(table.relation(list(definitions))))


def _definition(table: SourceTable, column: SourceColumn) -> ColumnDefinition:
    type = table.types.get(column.type_oid)
    labels = [it.labels for it in type.walk() if it.kind != "d"] if type else []
    return ColumnDefinition(type_name=column.type_name, not_null=column.not_null, enum_labels=labels * any(labels))
