"""The selected tables as they leave capture, for commands that compare a target with them."""

from collections.abc import Iterator

from headrace.capture.publisher import Publisher
from headrace.capture.safety import unpublishable_columns
from headrace.capture.tables import SourceTable
from headrace.stream.shapes import Shape


def describe_shapes(tables: list[SourceTable], publisher: Publisher, version: int) -> Iterator[Shape]:
    for table in tables:
        unsent = unpublishable_columns(table, version)
        columns = [it for it in table.columns if it.name not in unsent]
        types = {it.name: table.types[it.type_oid] for it in columns if it.type_oid in table.types}
        labels = {name: [it.labels for it in type.walk() if it.kind != "d"] for name, type in types.items()}
        shape = Shape(
            source=table.name,
            relation=table.relation([it.name for it in columns]),
            types={it.name: it.type_name for it in columns},
            not_null=[it.name for it in columns if it.not_null],
            primary_key=table.primary_key,
            unsent_columns=unsent,
            enum_labels={name: parts for name, parts in labels.items() if any(parts)},
        )
        yield shape.through(publisher.concealment.bind(shape.relation))
