"""Keeps a table's changes for as long as reading all of it takes, on disk if need be."""

from collections.abc import Iterator

from headrace.capture.ranges.patching import Change, Entry, KeptChanges, Visibility
from headrace.module.postgres.copy_out import BLOCK_BYTES
from headrace.rows import Relation
from headrace.spool import Spool


class SpooledChanges(KeptChanges):
    _most_bytes = BLOCK_BYTES

    def __init__(self, relation: Relation, is_full_on_root: bool) -> None:
        super().__init__(relation, is_full_on_root)
        self._spool: Spool[list[Entry]] = Spool()
        self._draining: Iterator[list[Entry]] = iter(())

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._spool)

    def take_unseen(self, snapshot: Visibility) -> tuple[list[Change], bool]:
        """The oldest that have not been taken, and whether others follow."""
        if (entries := next(self._draining, None)) is None:
            self._draining = self._spool.drain()
            entries = next(self._draining, None)
        changes = self._changes([it for it in entries or self._entries if not snapshot.sees(it[0])])
        return changes, entries is not None

    def _overflow(self) -> None:
        self._spool.add(self._entries)
        self._entries, self._size = [], 0
