"""Each table's state: the copy that it waits for, and each reason to doubt that it is equal."""

from typing import Any, Literal

from pydantic import Field

from headrace.applier.state.masking import Recipe
from headrace.applier.state.partition_log import ATTACHED, REMOVED, PartitionLog
from headrace.applier.state.signatures import TargetSignature
from headrace.policy.continuity import Commit
from headrace.spec.base import Model
from headrace.spec.tables import TableName
from headrace.stream.messages import TableFacts

Need = Literal["copy", "resync", "gap", "requested"]
_URGENCY: list[Need | None] = [None, "copy", "resync", "gap", "requested"]
EVERY_COLUMN = ""
_MOST_PASSES, _MOST_PASSES_FOR_STALE_ROWS = 3, 10


class Fill(Model):
    """A copy that is under way. Unless it comes in pieces, the table's changes are applied as far as they can be."""

    pieces: Literal["loaded", "staged"] | None = None
    """Where those go: straight into the table, or beside it until the last."""
    since: tuple[int, int] | None = None
    """The id of the last record before its first range. None until that range has come."""
    skipped_before: int = 0
    was_empty: bool = False
    was_streamed: bool = False
    """A change has been applied to the table meanwhile."""
    after: str | None = None
    """The bound up to which the ranges are done."""
    listed_files: list[int] | None = None
    """The target's files, if its rows have been listed so that the ranges can strike them out."""
    may_remove: bool = True
    rows: int = 0
    kept: int = 0
    """Rows that only the target has, and that may not be removed."""
    again: dict[str, list[str]] = Field(default_factory=dict)
    """The rows to fetch again: by their key in the stream as a JSON list, their key on the target."""
    passes: int = 0
    """How often it has been through all of the table."""
    needs_pass: bool = False
    """It has left out a row that is not on that list."""
    clashes: Literal["listed", "lost"] | None = None
    """Whether changes have clashed in this pass, and what became of their keys. Each leaves its old row behind."""
    is_current: bool = False
    """The pass before left no stale row."""

    def lose_keys(self) -> None:
        """For rows that were to be fetched again, and cannot be."""
        self.needs_pass, self.clashes = True, self.clashes and "lost"

    def next_pass(self) -> "Fill | None":
        """None if none is needed, or if there have been too many. Stale rows are worth more than absent ones."""
        is_stale = self.clashes == "lost"
        if not self.needs_pass or self.passes >= (_MOST_PASSES_FOR_STALE_ROWS if is_stale else _MOST_PASSES):
            return None
        anew = {"after": None, "kept": 0, "needs_pass": False, "clashes": None}
        return self.model_copy(update=anew | {"passes": self.passes + 1, "is_current": not is_stale})


class TableState(Model):
    version: Literal[1] = 1
    facts: TableFacts
    destination: TableName
    mapping: str = ""
    need: Need | None = None
    """The copy that it waits for: its first, or a resync of its own accord, after a gap, or on request.

    Until that has begun, its changes are passed over.
    """
    fill: Fill | None = None
    is_repair: bool = False
    """That copy is for `verify --repair`, so a row that fails is recorded, and stops nothing."""
    own_before: int | None = None
    """During a first copy onto rows that were there: a transaction of the target that is later than all of those."""
    deferred_since: int | None = None
    """The gradely_id from which a resync has displaced rows whose replacements had to wait."""
    copy_aborted: bool = False
    unchecked: int = 0
    """Counts the times that rows went in while a constraint could not be checked, until all have been checked."""
    cause: str | None = None
    """Why it waits for a resync of its own accord."""
    after: int = 0
    """Release 0.1.0 took no copy from before this offset."""
    waiting_since: float | None = None
    may_wait: bool = False
    """A pattern picked it up later, so the rest goes on if the target lacks it."""
    joined: bool = False
    had_own_rows: bool = False
    was_not_copied: bool | None = None
    """It joined with no first copy, and has not been found equal since. Release 0.1.0 did not note this."""
    detached_from: str | None = None
    inherited: list[int] = Field(default_factory=list)
    """Tables of the target whose rows came from this one while it had another name, or was a partition."""
    gone: bool = False
    is_locked: bool = False

    skipped: int = 0
    ever_skipped: int = 0
    unaudited: str | None = None
    """Why the last audit left it out."""
    stale: str | None = None
    """Why it differs in a way that only a person's resync mends."""
    leftovers: str | None = None
    """Why the target may hold rows that the source no longer has."""
    keeps_leftovers: bool = False
    """They went with a partition that was removed, so only a person may have them removed."""
    missed_removals: bool = False
    """While it waited for its resync, a row may have gone or changed its key."""
    unproved: str | None = None
    source_changes: dict[str, str] = Field(default_factory=dict)
    target_changes: dict[str, str] = Field(default_factory=dict)
    """What has happened to each column whose stored values may have changed on that side."""
    doubts: int = 0
    """Counts the reasons that have arisen, so that a comparison clears none that is later than itself."""
    doubted_at: int = 0
    """The LSN before which all of them arose on the source."""

    new_columns: list[str] = Field(default_factory=list)
    """Added on the source, and not yet shown to have the same old values on the target."""
    backfills: dict[str, str | None] = Field(default_factory=dict)
    """Those old values on the source."""
    columns_added_at: int = 0
    """They are compared once the stream has come this far."""
    blank_columns: dict[str, str | None] = Field(default_factory=dict)
    """The target's columns that hold one known value in every row that the stream has not given another."""

    recipes: dict[str, Recipe] | None = None
    """How the values that the target's columns hold were made."""
    seen_columns: list[str] = Field(default_factory=list)
    """Every column that the table has had while it was mapped. A mapping does not wait for one that has gone."""
    hidden: dict[str, list[str]] = Field(default_factory=dict)
    """The target's columns that may still hold what a mapping now hides, with the names that it was streamed under."""

    was_truncated: bool = False
    """Since the catalog last told of a new file."""
    truncated_by: int = 0
    partition_log: PartitionLog = Field(default_factory=PartitionLog)
    target: TargetSignature | None = None

    def model_post_init(self, _: Any) -> None:
        # Release 0.1.0 kept these reasons in `stale`, and the transaction of the last TRUNCATE by itself.
        if self.stale and "leftovers" not in self.model_fields_set and "verify" not in self.stale:
            self.leftovers, self.keeps_leftovers = self.stale, self.stale == REMOVED
        if self.truncated_by and not self.partition_log.truncated.xid:
            self.partition_log.truncated = Commit(-1, self.truncated_by, 0)

    def require(self, need: Need, cause: str | None = None) -> None:
        self.stop_fill()
        # A table that never had its first copy has nothing to heal.
        if self.need != "copy" or need == "requested":
            self.need = max(self.need, need, key=_URGENCY.index)
        if need == "requested":
            self.own_before = None
        self.is_repair = False
        if need == "gap":
            self.note_gap()
        self.cause = self.cause or cause
        self.doubts += 1

    def stop_fill(self) -> None:
        """Its copy starts again, and then compares the rows that it has brought so far."""
        if self.fill:
            self.need = "resync" if self.need == "copy" and self.fill.pieces != "staged" else self.need
            self.fill, self.doubts = None, self.doubts + 1

    def restart_fill(self) -> None:
        """The same, with no change passed over meanwhile."""
        was_flowing = bool(self.fill) and self.is_flowing
        self.stop_fill()
        self.fill = Fill() if was_flowing else None

    @property
    def is_flowing(self) -> bool:
        return not self.need or bool(self.fill and not self.fill.pieces)

    @property
    def has_only_current_rows(self) -> bool:
        """It may lack some, but none that it has is stale."""
        return self.is_flowing and (self.need in (None, "copy") or bool(self.fill and self.fill.is_current))

    def require_for_columns(self, columns: dict[str, str], cause: str) -> None:
        """A resync, since these columns hold other values now."""
        self.source_changes |= columns
        key = {EVERY_COLUMN, *(it.column.name for it in self.facts.columns if it.column.identity)}
        self.missed_removals = self.missed_removals or (self.joined and not key.isdisjoint(columns))
        self.require("resync", cause)

    def note_missed_removal(self) -> None:
        self.missed_removals = self.missed_removals or self.joined

    def note_absent_row(self) -> None:
        self.partition_log.found_absent = bool(self.partition_log.strays)
        if self.partition_log.may_lack_rows:
            self.require("resync", ATTACHED)

    def note_streamed(self) -> None:
        if self.fill:
            self.fill.was_streamed = True

    def note_written(self, column: str) -> None:
        self.blank_columns.pop(column, None)

    def note_gap(self) -> None:
        self.stop_fill()
        self.note_missed_removal()
        self.partition_log.note_gap()

    def doubt(self, reason: str, at: int = 0) -> None:
        self.unproved = self.unproved or reason
        self.note_doubt(at)

    def note_doubt(self, at: int = 0) -> None:
        self.restart_fill()
        self.doubts, self.doubted_at = self.doubts + 1, max(self.doubted_at, at)

    def note_truncation(self, commit: Commit, was_applied: bool) -> None:
        """Both sides are empty at this point, though the catalog may already have told of later changes."""
        self.was_truncated = True
        if self.facts.partitions:
            self.partition_log.note_truncation(commit, self.facts.partitions if self.facts.last_column else ())
        if commit.lsn >= self.doubted_at:
            self.keeps_leftovers = False
            if was_applied:
                self.prove(with_extra_rows=True)
        self.missed_removals = self.missed_removals or not was_applied

    def judge_partitions(self, lsn: int) -> None:
        if reason := self.partition_log.judge(lsn):
            self.leftovers = self.leftovers if self.keeps_leftovers else reason
            self.keeps_leftovers = self.keeps_leftovers or reason == REMOVED
            self.note_doubt()

    def prove(self, with_extra_rows: bool, with_generated: bool = True) -> None:
        """The target has been found or made equal, as far as the arguments say."""
        unseen = set() if with_generated else {*self.facts.generated, *(self.target.generated if self.target else ())}
        self.stale = self.unproved = None
        self.source_changes = {name: it for name, it in self.source_changes.items() if name in unseen}
        self.target_changes = {name: it for name, it in self.target_changes.items() if name in unseen}
        if with_extra_rows:
            self.forget_leftovers()

    def forget_leftovers(self) -> None:
        self.leftovers, self.keeps_leftovers, self.hidden = None, False, {}

    def note_copied(self) -> None:
        self.need = self.cause = self.detached_from = self.fill = None
        self.own_before = self.deferred_since = None
        self.copy_aborted, self.is_repair = False, self.is_repair and bool(self.unchecked)
        self.joined, self.missed_removals, self.inherited = True, False, []
        self.new_columns, self.backfills, self.columns_added_at, self.was_not_copied = [], {}, 0, False

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing to do or to say about it."""
        log = self.partition_log
        is_pending = self.new_columns or log.suspects or log.strays
        return not self.skipped and (self.gone or not (is_pending or self.difference("") or self.open_doubt("")))

    def difference(self, name: str) -> str | None:
        """A sentence for InSync, if the table is known or likely to differ."""
        if self.gone:
            return None
        if self.facts.withheld:
            return self.facts.withheld
        if self.need:
            because = f", because {self.cause}" if self.cause and self.need == "resync" else ""
            return f"{name} waits for its {'first copy' if self.need == 'copy' else 'resync'}{because}."
        if self.unchecked:
            return f"{name} has been copied, and its constraints are being checked."
        if self.target and (self.target.is_missing or self.target.is_unlogged):
            trouble = "has no table" if self.target.is_missing else "is in an unlogged table"
            return f"{name} {trouble} on the target; `headrace check` gives the cure."
        if reason := self.leftovers or self.stale:
            return f"{name} may differ, because {reason}; run `headrace verify` or `headrace resync`."
        if self.new_columns and not self.columns_added_at:
            return f"{name} has a new column {self.new_columns[0]} that the target lacks; see `headrace schema`."
        if self.skipped:
            return f"{name} has skipped changes; see `headrace conflicts list`."
        return None

    def open_doubt(self, name: str) -> str | None:
        """A sentence for InSync, if nothing shows that the table is equal."""
        changes = (
            f"column {column} {what} on the {side}"
            for side, columns in (("source", self.source_changes), ("target", self.target_changes))
            for column, what in columns.items()
        )
        if self.gone:
            return None
        if reason := self.unproved or next(changes, None):
            return f"{name} is not proved equal, because {reason}; run `headrace verify`."
        if self.is_locked:
            return f"{name} has changed on the source, and a lock there keeps capture from seeing how."
        return None
