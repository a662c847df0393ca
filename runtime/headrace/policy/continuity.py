"""Proof that a stream which starts again is the continuation of what was already seen.

A source restored from a backup keeps its system id, its timeline and its slots, and in time writes past our position.
Only the transactions that it sends again tell it apart: they must end with the very one that we saw last.
"""

import hashlib
from typing import NamedTuple


class Commit(NamedTuple):
    lsn: int
    xid: int
    time: int
    """Microseconds since 2000, as PostgreSQL counts."""

    @classmethod
    def before(cls, lsn: int) -> "Commit":
        """Stands for the unknown last transaction of a stream that is joined at `lsn`."""
        return cls(lsn - 1, 0, 0)

    @classmethod
    def of_copy(cls, lsn: int) -> "Commit":
        """Commit LSNs are even, so this names no transaction, and sorts where rows copied at `lsn` stand."""
        return cls((lsn - 1) | 1, 0, 0)

    @property
    def is_of_copy(self) -> bool:
        return self.lsn % 2 == 1


class HistoryDiverged(Exception):
    pass


class Replay:
    """Follows the transactions between where a stream starts again and the position that was already reached."""

    def __init__(self, starts_at: int, reached: int, last: Commit) -> None:
        self.reached = reached
        self._last = last
        self._owed = last.xid != 0 and starts_at <= last.lsn

    def is_repeat(self, commit: Commit) -> bool:
        if commit.lsn >= self.reached:
            self.passed(commit.lsn)
            return False
        if commit == self._last:
            self._owed = False
        elif commit.lsn >= self._last.lsn:
            raise HistoryDiverged
        return True

    def passed(self, lsn: int) -> None:
        """Notes that every commit before `lsn` has been sent."""
        if self._owed and lsn >= self.reached:
            raise HistoryDiverged


def source_id(graph: str, system_id: int, database_oid: int) -> int:
    digest = hashlib.sha256(f"{graph}/{system_id}/{database_oid}".encode()).digest()
    # 53 bits, so that a JSON reader which uses doubles keeps it exact.
    return int.from_bytes(digest[:8]) >> 11
