"""Brings a range that was read under a snapshot forward to a later place in the stream. No I/O.

The order of commits in the WAL is not the order in which they become visible, so no position of the stream need match
a snapshot. Each change is therefore judged by its transaction's id.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from headrace.rows import UNCHANGED, Relation, Row
from headrace.stream import pgoutput
from headrace.stream.pgoutput import DELETE, INSERT, RELATION, TRUNCATE, UPDATE

Change = tuple[Row | None, Row | None]
"""The old row and the new. An insert alone has no old row."""
Entry = tuple[int, bytes | None]
"""A transaction and its message. None stands for what cannot be applied to a range."""

_BYTES_PER_ENTRY = 128


class Unpatchable(Exception):
    """The range has to be read again."""


class Visibility(NamedTuple):
    """What a snapshot sees of the transactions that commit."""

    xmax: int
    running: frozenset[int]

    @classmethod
    def parse(cls, snapshot: str) -> "Visibility":
        _, xmax, running = snapshot.split(":")
        return cls(int(xmax), frozenset(map(int, filter(None, running.split(",")))))

    def sees(self, xid: int) -> bool:
        """The stream's ids have 32 bits, and a snapshot's have 64."""
        widened = self.xmax + (xid - self.xmax + 2**31) % 2**32 - 2**31
        return widened < self.xmax and widened not in self.running


class KeptChanges:
    """One table's changes as the source sent them, from a point between two transactions on."""

    _most_bytes = 16 * 2**20

    def __init__(self, relation: Relation, is_full_on_root: bool = False) -> None:
        """Under FULL on a partitioned table the source describes every column as part of the key, whatever it logs."""
        self.has_overflowed = False
        self._relation = relation
        self._is_full_on_root = is_full_on_root
        self._fits = True
        self._entries: list[Entry] = []
        self._size = 0

    def add(self, xid: int, message: bytes) -> None:
        kind = message[0]
        if kind == RELATION:
            self._fits = self._is_shape(pgoutput.decode_relation(message))
        elif kind in (INSERT, UPDATE, DELETE, TRUNCATE) and not self.has_overflowed:
            self._entries.append((xid, message if self._fits and kind != TRUNCATE else None))
            self._size += len(message) + _BYTES_PER_ENTRY
            if self._size > self._most_bytes:
                self._overflow()

    def make_room(self, snapshot: Visibility) -> None:
        """While the stream is behind, most of what it brings is in the snapshot already."""
        if self._size > self._most_bytes // 2:
            self._forget_seen(snapshot)

    def _forget_seen(self, snapshot: Visibility) -> None:
        """For the oldest snapshot that is still to be patched. Every later one sees as much."""
        self._entries = [it for it in self._entries if not snapshot.sees(it[0])]
        self._size = sum(len(message or b"") + _BYTES_PER_ENTRY for _, message in self._entries)

    def unseen(self, snapshot: Visibility) -> list[Change]:
        self._forget_seen(snapshot)
        return self._changes(self._entries)

    def _overflow(self) -> None:
        self.has_overflowed, self._entries = True, []

    def _changes(self, entries: list[Entry]) -> list[Change]:
        messages = [message for _, message in entries if message]
        if self.has_overflowed or len(messages) < len(entries):
            raise Unpatchable
        return [
            (old or new, pgoutput.fill_unchanged(self._relation, old, new) if old and new else new)
            if message[0] == UPDATE
            else (old, new)
            for message, (old, new) in zip(messages, pgoutput.decode_changes(messages), strict=True)
        ]

    def _is_shape(self, described: Relation) -> bool:
        compared = 3 if described.full_identity and self._is_full_on_root else 4
        return [it[:compared] for it in described.columns] == [it[:compared] for it in self._relation.columns]


def patch(
    rows: list[Row], relation: Relation, changes: list[Change], are_in_range: Callable[[list[Row]], Sequence[bool]]
) -> list[Row]:
    """The rows may have further columns after the relation's, which a row loses when it is changed."""
    identity = [at for at, it in enumerate(relation.columns) if it.identity]

    def key(row: Row) -> tuple[bytes, ...]:
        return tuple([row[at] for at in identity])

    arriving = {
        at: new for at, (old, new) in enumerate(changes) if new is not None and (not old or key(old) != key(new))
    }
    is_inside = dict(zip(arriving, are_in_range(list(arriving.values())), strict=True)) if arriving else {}
    by_key = defaultdict(list)
    for row in rows:
        by_key[key(row)].append(row)
    for at, (old, new) in enumerate(changes):
        before = by_key[key(old)].pop() if old is not None and by_key.get(key(old)) else None
        if new is None or not is_inside.get(at, before is not None):
            continue
        if UNCHANGED in new:
            if before is None:
                # It has moved in from another range, which has its large value.
                raise Unpatchable
            new = [was if value == UNCHANGED else value for was, value in zip(before, new, strict=False)]
        by_key[key(new)].append(new)
    return [row for alike in by_key.values() for row in alike]
