"""Tells whether rows left the source with a partition, which the stream itself never says. No I/O.

The source announces a partition before the first change in it, and again after any DDL on it. So a partition that was
never announced since it was empty took no rows with it. One that was announced once and has rows was not truncated.
"""

from collections.abc import Iterable

from pydantic import Field

from headrace.policy.continuity import Commit
from headrace.spec.base import Model
from headrace.stream.messages import NO_ROWS, Catalog, Partition

REMOVED = "a partition was detached or dropped"
ATTACHED = "a partition was attached with rows"
RENEWED = "a partition was truncated or rewritten"
_MOST_WRITES_KEPT = 2


class Suspect(Model):
    """A partition that has gone or has a new file. It is judged once the stream has come as far as the catalog."""

    oid: int
    now: Partition | None
    read_after: int
    read_before: int


class PartitionLog(Model):
    writes: dict[int, list[int]] = Field(default_factory=dict)
    """The first commits that announced each partition since it was empty. One with an unknown past has no entry."""
    strays: dict[int, int] = Field(default_factory=dict)
    """The partitions that were announced before any catalog had them, with the commit."""
    suspects: list[Suspect] = Field(default_factory=list)
    truncated: Commit = Commit.before(0)
    """The last TRUNCATE of the whole table."""
    may_lack_rows: bool = False
    """An attached partition showed no row older than that. Any that it had were changed since, and will be absent."""
    found_absent: bool = False
    """A change found no row while there were strays."""

    def follow(self, before: dict[int, Partition], now: dict[int, Partition], catalog: Catalog) -> bool:
        """Returns whether a partition may have brought rows."""
        brought = False
        for oid in before.keys() - now.keys():
            self._suspect(oid, None, catalog)
        for oid, partition in now.items():
            earlier = before.get(oid)
            self.strays.pop(oid, None)
            if _was_attached_again(earlier, partition) if earlier else partition.came_filled:
                brought = True
                self.writes.pop(oid, None)
            elif earlier is None and catalog.read_before:
                self.writes.setdefault(oid, [])
                self.may_lack_rows |= partition.was_attached and not partition.is_empty
            # A table's first file is named after it.
            has_new_file = partition.file != earlier.file if earlier else oid in self.writes and partition.file != oid
            kept_rows = earlier and partition.oldest_row is not None and partition.oldest_row < catalog.horizon
            if has_new_file and not kept_rows:
                self._suspect(oid, partition, catalog)
        found_absent, self.found_absent = self.found_absent, self.found_absent and bool(self.strays)
        return brought or (found_absent and self.may_lack_rows)

    def look_for_strays(self, catalog: Catalog) -> None:
        """For a catalog that has none of them."""
        for oid in [oid for oid, lsn in self.strays.items() if lsn < catalog.read_after]:
            del self.strays[oid]
            self._suspect(oid, None, catalog)

    def is_news(self, oid: int, is_known: bool) -> bool:
        return len(self.writes[oid]) < _MOST_WRITES_KEPT if oid in self.writes else not is_known

    def note_write(self, oid: int, lsn: int, is_known: bool) -> None:
        if not is_known and all(it.oid != oid for it in self.suspects):
            self.strays.setdefault(oid, lsn)
            self.writes.setdefault(oid, [])
        if oid in self.writes:
            self.writes[oid] = [*self.writes[oid], lsn][:_MOST_WRITES_KEPT]

    def note_truncation(self, commit: Commit, announced: Iterable[int]) -> None:
        """`announced` are the partitions whose writes will be."""
        self.truncated = commit
        self.suspects = [it for it in self.suspects if it.read_before > commit.lsn]
        self.writes = {oid: [] for oid in (*announced, *(it.oid for it in self.suspects))}
        self.strays = {}

    def note_gap(self) -> None:
        self.writes = {}

    def note_copy(self, empty_partitions: Iterable[int]) -> None:
        self.suspects, self.strays, self.may_lack_rows, self.found_absent = [], {}, False, False
        self.writes = {oid: self.writes.get(oid, []) for oid in empty_partitions}

    def is_due(self, lsn: int) -> bool:
        """Whether the stream has come far enough to judge a suspect."""
        return any(it.read_before <= lsn for it in self.suspects)

    def judge(self, lsn: int) -> str | None:
        """What may have taken rows away, of all that happened before `lsn`."""
        due = [it for it in self.suspects if it.read_before <= lsn]
        self.suspects = [it for it in self.suspects if it.read_before > lsn]
        guilty = [it for it in due if not self._is_harmless(it)]
        for it in due:
            if it.now is None:
                self.writes.pop(it.oid, None)
        return REMOVED if any(it.now is None for it in guilty) else RENEWED if guilty else None

    def _suspect(self, oid: int, now: Partition | None, catalog: Catalog) -> None:
        self.suspects.append(Suspect(oid=oid, now=now, read_after=catalog.read_after, read_before=catalog.read_before))

    def _is_harmless(self, suspect: Suspect) -> bool:
        now, truncated = suspect.now, self.truncated
        writes = [it for it in self.writes.get(suspect.oid, ()) if it < suspect.read_before]
        if now and now.written_by == truncated.xid:
            in_same_transaction = writes.count(truncated.lsn)
            if not in_same_transaction or (in_same_transaction == 1 and (now.oldest_row or 0) % 2**32 == truncated.xid):
                return True
        if suspect.oid not in self.writes:
            return False
        if now is None:
            return not writes
        if writes:
            return len(writes) == 1 and now.oldest_row not in (None, NO_ROWS)
        return now.is_empty or now.oldest_row == NO_ROWS or truncated.lsn >= suspect.read_after


def _was_attached_again(earlier: Partition, now: Partition) -> bool:
    return earlier.attached_by != now.attached_by or bool(earlier.path and now.path and earlier.path != now.path)
