"""How far the applier has come in the stream, with the counts that must commit together with that.

It changes only through the methods here, and `MetadataStore.save` writes it in the same transaction as the rows.
"""

from collections import Counter
from typing import Literal

from pydantic import Field

from headrace.policy.continuity import Commit
from headrace.policy.errors.failed_change import ROW_PREFIX
from headrace.spec.base import Model


class AuditCursor(Model):
    began: float
    """When the last audit began, or the one under way; before the first, when it was switched on."""
    ended: float | None = None
    took: float | None = None
    table: str | None = None
    """The table that the audit is at. It goes by the order of names."""
    after: str | None = None
    """The bound up to which that table is done."""


class Position(Model):
    version: Literal[1] = 1
    topic_id: str | None = None
    offset: int = 0
    """The frame to read next, which may start with transactions that were already applied."""
    lsn: int | None = None
    """Every transaction that committed before this is applied. None takes up the stream wherever it is."""
    last_commit: Commit = Commit.before(0)
    source_id: int | None = None
    lineage: str = ""
    has_catalog: bool = False
    resume_token: str | None = None
    """The start or resume whose purge has been done."""
    handler_skips: dict[str, int] = Field(default_factory=dict)
    manual_skips: list[str] = Field(default_factory=list)
    row_skips: list[str] = Field(default_factory=list)
    """The same for copied rows. They hold until no copy is under way."""
    copy_records: int = 0
    """Numbers the records of copied rows, as any number of ranges may stand at one LSN."""
    aborted_at: int | None = None
    """The gradely_id whose abort record is to be closed once it is applied."""
    aborted_offset: int = 0
    unfinished_resyncs: int = 0
    absent_updates: int = 0
    absent_deletes: int = 0
    commits: int = 0
    """Each commit proves by this that it follows the last one, and not what a restore has put in its place."""
    claims: int = 0
    """How often an applier has taken over, which tells a successor from a predecessor that a restore brought back."""
    has_own_id: bool | None = None
    """Another target of the graph keeps its records in the same schema, under the source's own id."""
    target_snapshot: str | None = None
    """A snapshot of the target in which every table had the files that its signature names."""
    audit: AuditCursor | None = None

    @property
    def applied_lsn(self) -> int:
        return self.lsn or 0

    def start_at(self, topic_id: str, offset: int) -> None:
        if topic_id != self.topic_id:
            self.aborted_offset = 0
        self.topic_id, self.offset = topic_id, offset

    def forget_stream(self) -> None:
        self.lsn = None

    def join_stream(self, source_id: int, lineage: str, lsn: int) -> None:
        self.source_id, self.lineage = source_id, lineage
        self.jump_to(lsn)

    def jump_to(self, lsn: int) -> None:
        self.lsn, self.last_commit = lsn, Commit.before(lsn)

    def advance(self, offset: int, lsn: int = 0, last_commit: Commit | None = None) -> None:
        """The LSN never moves back, since capture may send again what was already applied."""
        self.offset = offset
        if last_commit and lsn > self.applied_lsn:
            self.lsn, self.last_commit = lsn, last_commit

    def note_abort(self, lsn: int) -> None:
        self.aborted_at, self.aborted_offset = lsn, self.offset

    def skip(self, change: str) -> None:
        (self.row_skips if change.startswith(ROW_PREFIX) else self.manual_skips).append(change)

    def forget_row_skips(self) -> None:
        self.row_skips = []

    def number_copy_record(self) -> int:
        self.copy_records = self.copy_records % (2**31 - 1) + 1
        return self.copy_records

    def pop_passed_abort(self) -> int | None:
        """The gradely_id of the last abort, once the position is past it."""
        passed = self.aborted_at
        if not (passed and passed < self.applied_lsn and self.offset > self.aborted_offset):
            return None
        self.aborted_at, self.manual_skips = None, []
        return passed

    def count_changes(self, handler_skips: dict[str, int], absent: Counter[bool]) -> None:
        """`absent` is by whether the change was a delete."""
        self.handler_skips = handler_skips
        self.absent_updates += absent[False]
        self.absent_deletes += absent[True]

    def count_resync(self, *, is_unfinished: bool) -> None:
        self.unfinished_resyncs = self.unfinished_resyncs + 1 if is_unfinished else 0

    def count_commit(self) -> None:
        self.commits += 1

    def claim(self, has_own_id: bool) -> None:
        self.claims, self.has_own_id = self.claims + 1, has_own_id

    def note_catalog(self) -> None:
        self.has_catalog = True

    def note_purge(self, resume_token: str) -> None:
        self.resume_token = resume_token

    def note_audit(self, cursor: AuditCursor) -> None:
        self.audit = cursor

    def note_target_snapshot(self, snapshot: str) -> None:
        self.target_snapshot = snapshot
