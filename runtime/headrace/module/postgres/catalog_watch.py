"""Tells which parts of a server's catalog have changed, so that the cost of looking follows what changed.

Tables and types fall into *buckets* by oid. The server sums up each bucket, and only one whose sum moved is read again.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from headrace.module.postgres.database import Database

T = TypeVar("T", bound=Hashable)

BUCKET_OIDS = 64

_SNAPSHOT = """
    SELECT it::text, pg_snapshot_xmin(it)::text::int8, pg_snapshot_xmax(it)::text::int8 FROM pg_current_snapshot() it
"""
# The count shows rows that have gone, and the sum those written since the last look.
_BUCKETS = f"""
    WITH since AS MATERIALIZED (SELECT age(%s::text::xid) AS oldest)
    SELECT owner::int8 / {BUCKET_OIDS}, count(*) FILTER (WHERE may_go),
           sum(hashtext(writer::text || place::text)) FILTER (WHERE age(writer) <= (TABLE since))
    FROM (
        SELECT oid, xmin, ctid, true FROM pg_class WHERE relkind IN ('r', 'p', 'f') AND relpersistence <> 't'
        UNION ALL SELECT indrelid, xmin, ctid, true FROM pg_index WHERE indisunique OR indisexclusion
        UNION ALL SELECT conrelid, xmin, ctid, true FROM pg_constraint
        UNION ALL SELECT inhrelid, xmin, ctid, true FROM pg_inherits
        UNION ALL SELECT inhparent, xmin, ctid, true FROM pg_inherits
        UNION ALL SELECT prrelid, xmin, ctid, true FROM pg_publication_rel
        UNION ALL SELECT attrelid, xmin, ctid, false FROM pg_attribute WHERE age(xmin) <= (TABLE since)
        UNION ALL SELECT adrelid, xmin, ctid, false FROM pg_attrdef WHERE age(xmin) <= (TABLE since)
        UNION ALL SELECT enumtypid, xmin, ctid, false FROM pg_enum WHERE age(xmin) <= (TABLE since)
    ) AS written(owner, writer, place, may_go) WHERE owner >= 16384 GROUP BY 1
"""
# What bears on every table. A new schema only adds an entry, and is no reason to read the others again.
_GENERAL = """
    SELECT ARRAY(SELECT concat_ws(' ', oid, xmin) FROM pg_namespace WHERE nspname !~ '^pg_') || concat_ws(' ',
        ARRAY(SELECT (oid, xmin) FROM pg_publication ORDER BY oid),
        ARRAY(SELECT oid FROM pg_publication_namespace ORDER BY oid),
        ARRAY(SELECT (oid, rolsuper, rolbypassrls) FROM pg_roles WHERE pg_has_role(oid, 'USAGE') ORDER BY oid))
"""


def bucket_of(oid: int) -> int:
    return oid // BUCKET_OIDS


class CatalogSummary(NamedTuple):
    snapshot: str
    horizon: int
    """Every transaction id below this had ended."""
    next_xid: int
    buckets: dict[int, tuple[int, int | None]]
    general: frozenset[str]

    def changed_since(self, before: "CatalogSummary | None") -> set[int] | None:
        """The buckets to read again, or None for all."""
        if before is None or not before.general <= self.general:
            return None
        if before.buckets is self.buckets:
            return set()
        moved = {
            bucket
            for bucket, (count, recent) in self.buckets.items()
            if (count, recent) != (earlier := before.buckets.get(bucket, (0, None))) and (recent or count != earlier[0])
        }
        return moved | {bucket for bucket in before.buckets.keys() - self.buckets.keys() if before.buckets[bucket][0]}


def summarize_catalog(database: Database, before: CatalogSummary | None) -> CatalogSummary:
    """Takes no lock on any table of the users'."""
    snapshot, horizon, next_xid = database.execute(_SNAPSHOT).fetchall()[0]
    if before and before.snapshot == snapshot:
        return before
    rows = database.execute(_BUCKETS, [(before.horizon if before else horizon) % 2**32])
    buckets = {bucket: (count, recent) for bucket, count, recent in rows}
    return CatalogSummary(snapshot, horizon, next_xid, buckets, frozenset(database.execute(_GENERAL).fetchall()[0][0]))


class Dependents(Generic[T]):
    """Who has to be read again when a bucket changes."""

    def __init__(self) -> None:
        self._by_bucket: dict[int, set[T]] = defaultdict(set)

    def add(self, dependent: T, oids: Iterable[int]) -> None:
        for oid in oids:
            self._by_bucket[bucket_of(oid)].add(dependent)

    def of(self, buckets: Iterable[int]) -> set[T]:
        return {it for bucket in buckets for it in self._by_bucket.get(bucket, ())}
