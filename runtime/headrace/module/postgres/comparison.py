"""How PostgreSQL compares two values. Matching, folding, constraint checks, resync and repair all ask here.

Two texts may be one value: 'a' and 'A' as citext or under a nondeterministic collation, 1.0 and 1.00 as numeric. So
text stands in for a value only where `is_exact` says that it may.
"""

from functools import cache
from typing import NamedTuple

from psycopg import sql

from headrace.module.postgres.compose import Sql, compose
from headrace.module.postgres.database import Database, one
from headrace.module.postgres.types import FIRST_USER_OID, Type, Types

TEXT_TYPES = frozenset({25, 1043})
INTEGER_TYPES = frozenset({20, 21, 23})
_EXACT_TYPES = TEXT_TYPES | INTEGER_TYPES | {16, 17, 19, 26, 790, 829, 1082, 1083, 1114, 1184, 1560, 1562, 2950}
"""Also bool, bytea, name, oid, money, macaddr, date, time, the timestamps, the bit strings and uuid."""
_POLYMORPHIC = {"a": "anyarray", "c": "record", "e": "anyenum", "m": "anymultirange", "r": "anyrange"}

# The default operator classes, chosen as CREATE INDEX chooses them.
_CLASSES = """
    SELECT (array_agg(o.amopopr ORDER BY c.opcintype = %(type)s::oid DESC, t.typispreferred DESC, m.amname))[1],
           bool_or(m.amname = 'hash' AND EXISTS (
               SELECT FROM pg_amproc WHERE (amprocfamily, amproclefttype, amprocnum) = (c.opcfamily, c.opcintype, 2)))
    FROM pg_opclass c JOIN pg_am m ON m.oid = c.opcmethod JOIN pg_type t ON t.oid = c.opcintype
    JOIN pg_amop o ON (o.amopfamily, o.amoplefttype, o.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
         AND (m.amname, o.amopstrategy) IN (('btree', 3), ('hash', 1))
    WHERE c.opcdefault AND (c.opcintype = %(type)s::oid OR t.typtype = 'p' AND t.typname = %(polymorphic)s
          OR c.opcintype IN (SELECT casttarget FROM pg_cast
                             WHERE (castsource, castmethod, castcontext) = (%(type)s::oid, 'b', 'i')))
"""
_OPERATOR = """
    SELECT format('OPERATOR(%%s.%%s)', o.oprnamespace::regnamespace, o.oprname),
           CASE WHEN l.typtype <> 'p' THEN format_type(l.oid, -1) END,
           CASE WHEN r.typtype <> 'p' THEN format_type(r.oid, -1) END
    FROM pg_operator o JOIN pg_type l ON l.oid = o.oprleft JOIN pg_type r ON r.oid = o.oprright WHERE o.oid = %s::oid
"""
_COLLATION = """
    SELECT format('%%s.%%I', collnamespace::regnamespace, collname), collisdeterministic
    FROM pg_collation WHERE oid = %s::oid
"""


class Comparison(NamedTuple):
    """An operator with the types and the collation that it compares in. It is nearly always an equality."""

    operator: str | None
    """None for a type that has no equality, whose values are then compared as text."""
    left: str
    right: str
    collation: str | None
    is_exact: bool
    """Values are equal only if their texts are."""
    hashes: bool
    is_composite: bool

    def holds(self, left: Sql, right: Sql) -> Sql:
        if self.operator is None:
            return compose('({})::text COLLATE "C" = ({})::text', left, right)
        return sql.SQL(f" {self.operator} ").join(self.operands(left, right))

    def operands(self, left: Sql, right: Sql) -> tuple[Sql, Sql]:
        return compose("({})::{}", left, sql.SQL(self.left)), self._collated(right, self.right)

    def holds_or_both_null(self, left: Sql, right: Sql) -> Sql:
        # IS NULL is true also of a composite whose fields all are, but it alone can use an index.
        both = "pg_catalog.num_nulls({}, {}) = 2" if self.is_composite else "({}) IS NULL AND ({}) IS NULL"
        return compose("({} OR {})", self.holds(left, right), compose(both, left, right))

    @property
    def has_canonical(self) -> bool:
        return self.is_exact or self.hashes

    def canonical(self, value: Sql) -> Sql:
        """A text that equal values share. If it is a hash, then very rarely unequal ones do too."""
        if self.is_exact or not self.hashes:
            return compose("({})::text", value)
        return compose("pg_catalog.hash_record_extended(ROW({}), 0)::text", self._collated(value, self.left))

    def _collated(self, value: Sql, type: str) -> Sql:
        collation = sql.SQL(f" COLLATE {self.collation}" if self.collation else "")
        return compose("({})::{}{}", value, sql.SQL(type), collation)


class Comparisons:
    """Reads them from a server's catalog."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._built_in = cache(lambda oid: Types(database, [oid]))
        self._row = cache(lambda query, oid: database.execute(query, [oid]).fetchall()[0])
        self._classes = cache(self._read_classes)
        self.spell = cache(lambda oid, modifier: str(one(database, "SELECT format_type(%s, %s)", [oid, modifier])))

    def type(self, oid: int, modifier: int = -1) -> Type:
        return (self._built_in(oid) if oid < FIRST_USER_OID else Types(self._database, [oid])).get(oid, modifier)

    def is_deterministic(self, collation: int) -> bool:
        return not collation or bool(self._row(_COLLATION, collation)[1])

    def equality(self, type: Type, collation: int) -> Comparison:
        """The type's own, as a plain index on such a column uses."""
        classes = [self._classes(it.oid, it.kind) for it in type.walk() if it.kind != "d"]
        if not all(operator for operator, _ in classes):
            return Comparison(None, "text", "text", None, True, False, type.base.kind == "c")
        return self.by_operator(classes[0][0], type, type, collation)

    def by_operator(self, operator: int, left: Type, right: Type, collation: int) -> Comparison:
        """A domain is cast to its base type, since an operator on any enum or any array takes no domain."""
        name, left_name, right_name = self._row(_OPERATOR, operator)
        parts = [it for type in (left, right) for it in type.walk() if it.kind != "d"]
        return Comparison(
            name,
            left_name or left.base.name,
            right_name or right.base.name,
            self._row(_COLLATION, collation)[0] if collation else None,
            self.is_deterministic(collation) and all(it.kind in "ae" or it.oid in _EXACT_TYPES for it in parts),
            all(self._classes(it.oid, it.kind)[1] for it in parts),
            left.base.kind == "c",
        )

    def _read_classes(self, oid: int, kind: str) -> tuple[int, bool]:
        operator, hashes = self._database.execute(
            _CLASSES, {"type": oid, "polymorphic": _POLYMORPHIC.get(kind)}
        ).fetchall()[0]
        return operator or 0, bool(hashes)
