"""The key by which a table of the source is cut into ranges, and its bounds as they travel."""

import json
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken
from psycopg import sql

from headrace.capture.catalog.tables import SourceTable
from headrace.mapping.bound import BoundMapping
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.database import Database
from headrace.module.postgres.key_ranges import KeyColumn, Values, among, between, bound_after, listed
from headrace.rows import NULL, Row
from headrace.stream.messages import Keys
from headrace.stream.ranges import Span


class Unreadable(Exception):
    """The table cannot be read in ranges. The text says why, as a clause."""


class TooLargeToSend(Unreadable):
    """It is to be asked for in pieces, or by fewer keys."""


class RangeKey:
    """A table with no key has no columns here, and is a single range."""

    def __init__(
        self,
        database: Database,
        comparisons: Comparisons,
        table: SourceTable,
        bound: BoundMapping,
        secret: str,
        keys: Keys | None,
    ) -> None:
        """With `keys`, it is the columns by which those pick rows."""
        sent = [it.name for it in bound.source.columns]
        names = [bound.origin(it) or "" for it in keys.columns] if keys else table.key or table.primary_key
        if "" in names:
            raise Unreadable("capture rewrites its key, so the rows cannot be found")
        self._names = names if set(names) <= set(sent) else []
        self._positions = [sent.index(it) for it in self._names]
        self.columns = _key_columns(comparisons, table, self._names)
        streamed = {bound.origin(it.name): it.name for it in bound.output.columns}
        self.order = [
            (streamed.get(name), it.order(database)) for name, it in zip(self._names, self.columns, strict=True)
        ]
        self._cipher = None if bound.concealed.isdisjoint(self._names) else Fernet(secret)

    def condition(self, span: Span, columns: Sequence[KeyColumn] | None = None) -> Sql:
        columns = columns or self.columns
        if not span.keys:
            return between(columns, self._open(span.after), self._open(span.until))
        return among(columns, span.keys.rows)

    def bound_after(self, database: Database, rows: Sql, span: Span, count: int) -> str | None:
        """The key of the span's row of that number, or the span's own end if it has no more rows than that."""
        rows = compose("{} AND {}", rows, self.condition(span))
        found = None if span.keys else bound_after(database, self.columns, rows, count)
        return self._seal(found) if found else span.until

    def are_in(self, database: Database, span: Span, rows: list[Row]) -> list[bool]:
        """Only the source can say, since it alone knows how it sorts."""
        if not (span.after or span.until or span.keys):
            return [True] * len(rows)
        keys = [[None if row[at] == NULL else row[at].decode() for at in self._positions] for row in rows]
        columns = [it._replace(value=it.typed(sql.Identifier("new", f"c{at}"))) for at, it in enumerate(self.columns)]
        template = 'SELECT ({}) IS TRUE FROM (SELECT * FROM {}) "new" ORDER BY n'
        query = compose(template, self.condition(span, columns), listed(keys, len(columns)))
        return [it for (it,) in database.execute(query, prepare=False)]

    def _seal(self, values: Values) -> str:
        text = json.dumps(values)
        return self._cipher.encrypt(text.encode()).decode() if self._cipher else text

    def _open(self, bound: str | None) -> Values | None:
        if bound is None:
            return None
        try:
            values: Values = json.loads(self._cipher.decrypt(bound) if self._cipher else bound)
        except (InvalidToken, ValueError):
            values = []
        if len(values) != len(self.columns) or not values:
            raise Unreadable("its key has changed since the last range")
        return values


def _key_columns(comparisons: Comparisons, table: SourceTable, names: list[str]) -> list[KeyColumn]:
    by_name = {it.name: it for it in table.columns}
    types = {name: comparisons.type(by_name[name].type_oid) for name in names}
    return [
        KeyColumn(sql.Identifier(*table.name, name), type, comparisons.equality(type, by_name[name].collation))
        for name, type in types.items()
    ]
