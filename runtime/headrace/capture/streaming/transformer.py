"""Drops what was already sent or is not selected, and applies capture's mappings.

While no table needs any of that, the source's messages pass through unparsed.
"""

from contextlib import suppress
from typing import NamedTuple

from headrace.capture.publishing.source_catalog import SourceCatalog
from headrace.capture.streaming.failures import Failures, Place
from headrace.capture.streaming.framer import kinds_of
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed, MappingMismatch
from headrace.module.postgres.database import Database
from headrace.policy.continuity import Commit, Replay
from headrace.rows import UNCHANGED, Relation
from headrace.stream import pgoutput
from headrace.stream.messages import LOST, PARTITION_WRITTEN, SKIPPED, encode
from headrace.stream.pgoutput import BEGIN, COMMIT, DELETE, INSERT, RELATION, TRUNCATE, UPDATE

_CHANGES = (INSERT, UPDATE, DELETE)


class TableMapping(NamedTuple):
    bound: BoundMapping | None
    """None for a table whose rows may not be sent."""
    skipped: frozenset[str] = frozenset()


class Transformer:
    def __init__(self, catalog: SourceCatalog, database: Database, failures: Failures, replay: Replay) -> None:
        self.commit = Commit.before(0)
        self.in_transaction = False
        self.vectors = 0
        self.unknown_partition_at: int | None = None
        """The last commit that wrote to a partition which the catalog did not have."""
        self._catalog = catalog
        self._publisher = catalog.publisher
        self._failures = failures
        self.replay = replay
        self._database = database
        self._routes: dict[bytes, TableMapping] = {}
        self._unsent_relations: dict[bytes, bytes] = {}
        self._described: list[Relation] = []
        """The relations that the source has described since its last change."""
        self._keyed_roots: dict[int, list[str]] = {}
        self._is_repeat = False
        self._seq = 0

    def process(self, messages: list[bytes], out: list[bytes]) -> None:
        """Appends to `out`, so that what came before a failure can still be sent."""
        kinds = kinds_of(messages)
        is_replaying = self.commit.lsn < self.replay.reached
        if self._routes or self._unsent_relations or self._described or RELATION in kinds or is_replaying:
            for message in messages:
                self._process(message, out)
        elif messages:
            out += messages
            self._follow(messages, kinds)

    def _follow(self, messages: list[bytes], kinds: bytes) -> None:
        begun = kinds.rfind(BEGIN)
        if begun >= 0:
            self.commit, self._seq = pgoutput.decode_begin(messages[begun]), 0
        self._seq += sum(kinds.count(kind, begun + 1) for kind in (*_CHANGES, TRUNCATE))
        self.vectors += sum(kinds.count(kind) for kind in _CHANGES)
        self.in_transaction = kinds[-1] != COMMIT

    def _process(self, message: bytes, out: list[bytes]) -> None:
        kind = message[0]
        if kind == BEGIN:
            self.commit, self._seq, self.in_transaction = pgoutput.decode_begin(message), 0, True
            self._is_repeat = self.replay.is_repeat(self.commit)
        elif kind == COMMIT:
            self.in_transaction = False
        elif kind == RELATION:
            self._described.append(pgoutput.decode_relation(message))
        elif self._described and kind in (*_CHANGES, TRUNCATE):
            self._route_described(message, out)
        if self._is_repeat:
            return
        if kind in (BEGIN, COMMIT):
            out.append(message)
        if self._unsent_relations and self.in_transaction:
            out += self._unsent_relations.values()
            self._unsent_relations = {}
        if kind in _CHANGES:
            self._change(message, out)
        elif kind == TRUNCATE:
            self._truncate(message, out)

    def _route_described(self, message: bytes, out: list[bytes]) -> None:
        """Before a change in a partition, the source describes first the table and then the partition."""
        described, self._described = self._described, []
        if message[0] != TRUNCATE and described[-1].oid != (root := int.from_bytes(message[1:5])):
            self._note_partition(root, described.pop(), out)
        for relation in described:
            if relation.full_identity and (key := self._keyed_roots.get(relation.oid)):
                columns = tuple(it._replace(identity=it.name in key) for it in relation.columns)
                relation = relation._replace(full_identity=False, columns=columns)
            self._route(relation)

    def _note_partition(self, root: int, partition: Relation, out: list[bytes]) -> None:
        table = self._catalog.published(root)
        if not self._is_repeat:
            out.append(bytes([PARTITION_WRITTEN]) + root.to_bytes(4) + partition.oid.to_bytes(4))
            if not (table and any(it.oid == partition.oid for it in table.leaves)):
                self.unknown_partition_at = self.commit.lsn
        # Under FULL on the root alone, old rows hold the partition's key and no more, though the root claims them all.
        key = [it.name for it in partition.columns if it.identity]
        if key and not partition.full_identity and (table is None or set(key) == set(table.primary_key)):
            self._keyed_roots[root] = key

    def _route(self, relation: Relation) -> None:
        key, publisher = relation.oid.to_bytes(4), self._publisher
        self._routes[key] = TableMapping(None)
        if relation.table not in publisher.selection:
            return
        bound = None
        with suppress(MappingMismatch):
            bound = publisher.mappings.bind_present(relation) if publisher.masking.fits(relation) else None
        if bound is None:
            # This aborts unless the mapping fits the table as it is now; then the old rows give way to a resync.
            self._catalog.refresh(self._database)
            return
        if publisher.masking.holds(relation.oid, relation.table, [it.name for it in relation.columns]):
            return
        self._routes[key] = route = TableMapping(bound, publisher.skipped_opcodes(relation.table))
        self._unsent_relations[key] = pgoutput.encode_relation(bound.output._replace(table=relation.table))
        if not (bound.changes_rows or route.skipped):
            del self._routes[key]

    def _change(self, message: bytes, out: list[bytes]) -> None:
        key = message[1:5]
        route = self._routes.get(key)
        if route and not route.bound:
            self._lose(key, out)
        elif not route or chr(message[0]) not in route.skipped:
            self._seq += 1
            self.vectors += 1
            out.append(self._map(message, route.bound) if route and route.bound else message)

    def _truncate(self, message: bytes, out: list[bytes]) -> None:
        kept = []
        for key in pgoutput.truncated_relations(message):
            route = self._routes.get(key)
            if route and not route.bound:
                self._lose(key, out)
            elif not route or "T" not in route.skipped:
                kept.append(key)
        if kept:
            self._seq += 1
            out.append(pgoutput.encode_truncate(kept))

    def _lose(self, key: bytes, out: list[bytes]) -> None:
        if self._catalog.published(int.from_bytes(key)):
            out.append(bytes([LOST]) + key)

    def _map(self, message: bytes, bound: BoundMapping) -> bytes:
        old, new = pgoutput.decode_change(message)
        if old and new and UNCHANGED in new:
            new = pgoutput.fill_unchanged(bound.source, old, new)
        try:
            mapped_old = None if old is None else bound.map_old(old)
            mapped_new = None if new is None else bound.map_row(new)
        except FormulaFailed as error:
            place = Place(self.commit, self._seq, f"{self.commit.lsn}:{self._seq}")
            return encode(SKIPPED, self._failures.skip_or_stop(error, bound, chr(message[0]), old, new, place))
        return pgoutput.encode_change(message[0], message[1:5], mapped_old, mapped_new)
