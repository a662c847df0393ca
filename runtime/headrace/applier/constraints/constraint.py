"""The constraints that replica mode turns off: foreign keys, and deferrable unique and exclusion constraints.

A change *touches* a key of such a constraint. At the end of a source transaction no touched key may *offend*.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from psycopg import sql

from headrace.module.postgres.compose import Sql, commas, compose, run_on_columns, slot, unnested
from headrace.module.postgres.database import Database
from headrace.rows import NULL
from headrace.spec.tables import TableName

Key = tuple[bytes, ...]
OfKey = Callable[[list[Sql]], Sql]

ALL_ROWS = 2**31 - 1


@dataclass(eq=False)
class Constraint:
    """One constraint, as seen from one table."""

    oid: int
    name: str
    sql_state: str
    expressions: list[str]
    """The key, as SQL over the table's bare column names."""
    columns: list[str] | None
    """The same, if it is of columns alone."""
    types: list[str]
    condition: OfKey
    canonical: OfKey | None = None
    """A text that equal keys share. None where two different keys can offend together, and dropping one cures both."""
    surplus: OfKey | None = None
    """For a key that offends, how many of the rows that hold it are too many."""
    on_new_rows: bool = True
    """False for the referenced side of a foreign key, where a key is touched by its going."""
    other_table: TableName | None = None
    primary: bool = False
    validated: bool = True
    lacks_parent: OfKey | None = None
    """On the referring side of a foreign key: true if any row that holds the key offends."""
    parent_columns: Sequence[str] = ()
    """The columns that it refers to, if a parent with the same text there is sure to satisfy it."""

    def typed(self, key: Sequence[Sql]) -> list[Sql]:
        return [compose("{}::{}", it, sql.SQL(type)) for it, type in zip(key, self.types, strict=True)]

    def offends(self, key: Sequence[Sql]) -> Sql:
        return self.condition(self.typed(key))

    def group(self, key: Sequence[Sql]) -> Sql:
        """Of the changes that touched the keys of one group, the last is to blame."""
        return compose(
            "{}::text || ({})::text",
            f"{self.oid} ",
            self.canonical(self.typed(key)) if self.canonical else "",
        )

    def blamable(self, key: Sequence[Sql], was_left: Sql) -> Sql:
        """How many of the last changes to touch the key would each be blamed in turn; 0 if it does not offend.

        `was_left` says whether a row may have given the key up since. If not, the child is surely still there, and
        finding it might take a scan of the whole table.
        """
        typed = self.typed(key)
        if self.lacks_parent and self.surplus:
            template = "CASE WHEN NOT {} THEN 0 WHEN {} THEN {} ELSE {} END"
            return compose(template, self.lacks_parent(typed), was_left, self.surplus(typed), ALL_ROWS)
        return compose("CASE WHEN {} THEN {} ELSE 0 END", self.offends(key), self.surplus(typed) if self.surplus else 1)

    def standing(self, database: Database, keys: Sequence[Key], left: Sequence[bool]) -> dict[Key, tuple[str, int]]:
        """The group and the `blamable` of those keys that offend."""
        slots = [slot(at) for at in range(len(self.types))]
        query = compose(
            "SELECT n, {}, blamable FROM (SELECT *, {} AS blamable FROM {} OFFSET 0) s WHERE blamable > 0",
            self.group(slots),
            self.blamable(slots, compose("{}::bool", slot(len(slots)))),
            unnested(len(slots) + 1, numbered=True),
        )
        columns = [*zip(*keys, strict=True), [b"t" if it else b"f" for it in left]]
        rows = run_on_columns(database, query.as_bytes(database), columns, prepare=False) if keys else ()
        return {keys[n - 1]: (group, count) for n, group, count in rows}

    def offending(self, database: Database, keys: Sequence[Key]) -> set[Key]:
        slots = [slot(at) for at in range(len(self.types))]
        query = compose("SELECT * FROM {} WHERE {}", unnested(len(slots)), self.offends(slots)).as_bytes(database)
        rows = run_on_columns(database, query, zip(*keys, strict=True), prepare=False) if keys else ()
        return {to_key(row) for row in rows}

    def holds_throughout(self, database: Database, rows: Sql) -> bool:
        names = [sql.Identifier(f"c{at}") for at in range(len(self.types))]
        query = compose(
            "SELECT FROM (SELECT DISTINCT {} FROM {}) AS s({}) WHERE {} LIMIT 1",
            commas(compose('({})::text COLLATE "default"', sql.SQL(it)) for it in self.expressions),
            rows,
            commas(names),
            self.offends([slot(at) for at in range(len(names))]),
        )
        return not database.execute(query).rowcount


def to_key(texts: Sequence[str | None]) -> Key:
    return tuple(NULL if text is None else text.encode() for text in texts)


class TouchedKeys:
    """The keys that a batch touched, without their changes."""

    def __init__(self) -> None:
        self._keys: dict[Constraint, set[Key]] = defaultdict(set)
        self._parents: dict[int, set[Key]] = defaultdict(set)

    def note(self, constraint: Constraint, keys: Iterable[Key]) -> None:
        self._keys[constraint].update(keys)

    def note_written(self, constraint: Constraint, keys: Iterable[Key]) -> None:
        (self._keys[constraint] if constraint.on_new_rows else self._parents[constraint.oid]).update(keys)

    def note_truncation(self) -> None:
        """It takes parents away without touching their keys."""
        self._parents.clear()

    def offending(self, database: Database) -> dict[Constraint, set[Key]]:
        found = {}
        for constraint, keys in self._keys.items():
            # A parent that we wrote needs no look-up: if it has gone since, its going touched the key again.
            known = self._parents[constraint.oid] if constraint.parent_columns else set()
            found[constraint] = constraint.offending(database, list(keys - known))
        return {constraint: keys for constraint, keys in found.items() if keys}
