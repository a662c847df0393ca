"""A server's types all the way down: through domains, arrays, ranges and composites to the plain types and enums."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from headrace.module.postgres.database import Database
from headrace.stream.messages import TypeFacts

FIRST_USER_OID = 10_000
"""A type below this has the same oid on every server."""

_TYPES = """
    SELECT t.oid, CASE WHEN t.typsubscript = 'array_subscript_handler'::regproc THEN 'a' ELSE t.typtype::text END,
           t.typname::text, format_type(t.oid, -1), coalesce(nullif(t.typrelid, 0), t.oid),
           ARRAY(SELECT hashtext(concat_ws(' ', e.oid, e.xmin, e.enumlabel)) FROM pg_enum e
                 WHERE e.enumtypid = t.oid ORDER BY e.oid)
           || ARRAY(SELECT hashtext(string_agg(concat_ws(' ', attnum, atttypid, atttypmod), ',' ORDER BY attnum))
                    FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 GROUP BY attrelid),
           ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
           ARRAY(SELECT ARRAY[part::int8, modifier] FROM (
                     SELECT t.typbasetype, t.typtypmod, 0 WHERE t.typtype = 'd'
                     UNION ALL SELECT t.typelem, -1, 0 WHERE t.typsubscript = 'array_subscript_handler'::regproc
                     UNION ALL SELECT rngsubtype, -1, 0 FROM pg_range WHERE rngtypid = t.oid
                     UNION ALL SELECT rngtypid, -1, 0 FROM pg_range WHERE rngmultitypid = t.oid
                     UNION ALL SELECT atttypid, atttypmod, attnum FROM pg_attribute
                               WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
                 ) parts(part, modifier, n) ORDER BY n)
    FROM pg_type t WHERE t.oid = ANY (%s::oid[])
"""


class Type(NamedTuple):
    oid: int
    kind: str
    """As pg_type's typtype, with a for an array."""
    short_name: str
    name: str
    """For a cast, with no length or precision."""
    defined_by: int
    """The oid under which the catalog lists its labels or its attributes."""
    own_marks: list[int]
    labels: list[str]
    modifier: int
    parts: tuple["Type", ...]

    @property
    def base(self) -> "Type":
        return self.parts[0].base if self.kind == "d" else self

    @property
    def form(self) -> str:
        """The same on two servers if the types there keep the same digits of a value."""
        base = self.base
        if base.kind == "b":
            return f"{base.short_name}({base.modifier})"
        return f"{base.kind}({','.join(part.form for part in base.parts)})"

    @property
    def facts(self) -> TypeFacts:
        return TypeFacts(form=self.form, marks=[mark for it in self.walk() for mark in it.own_marks])

    def walk(self) -> Iterator["Type"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Types:
    def __init__(self, database: Database, oids: Iterable[int]) -> None:
        self._rows: dict[int, tuple[Any, ...]] = {}
        wanted = set(oids)
        while wanted:
            rows = database.execute(_TYPES, [list(wanted)]).fetchall()
            self._rows |= {row[0]: row for row in rows}
            wanted = {part for row in rows for part, _ in row[-1]} - self._rows.keys()

    def get(self, oid: int, modifier: int = -1) -> Type:
        # A type may be dropped between the reading of a column and this; the next look sees that the column has gone.
        *head, parts = self._rows.get(oid) or (oid, "b", "", "text", oid, [], [], [])
        inner = tuple(self.get(part, modifier if head[1] == "a" else own) for part, own in parts)
        return Type._make([*head, modifier, inner])
