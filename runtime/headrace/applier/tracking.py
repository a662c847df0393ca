"""Each table's standing with the stream, and what a change in the source's catalog means for it. No I/O."""

from typing import Literal

from pydantic import Field

from headrace.spec.base import Model
from headrace.spec.tables import TableName
from headrace.stream.messages import TableFacts

Need = Literal["copy", "resync", "gap", "requested"]
_URGENCY: list[Need | None] = [None, "copy", "resync", "gap", "requested"]


class TableState(Model):
    version: Literal[1] = 1
    facts: TableFacts
    destination: TableName
    mapping: str = ""
    need: Need | None = None
    """The copy that it waits for: its first, or a resync of its own accord, after a gap, or on request.

    Meanwhile its vectors are passed over.
    """
    after: int = 0
    """A copy that starts before this offset will not do."""
    may_wait: bool = False
    """A pattern picked it up later, so the rest goes on if the target lacks it."""
    joined: bool = False
    had_own_rows: bool = False
    gone: bool = False
    stale: str | None = None
    """Why it differs in a way that only a person's resync mends."""
    skipped: int = 0
    new_columns: list[str] = Field(default_factory=list)
    """Added on the source, and not yet shown to have the same old values on the target."""
    truncated_by: int = 0

    def require(self, need: Need, after: int = 0) -> None:
        # A table that never had its first copy has nothing to heal.
        if self.need != "copy" or need == "requested":
            self.need = max(self.need, need, key=_URGENCY.index)
        self.after = max(self.after, after)

    def follow(self, facts: TableFacts) -> bool:
        """Takes in the table's new facts, and says whether they show a gap."""
        before, self.gone = self.facts, False
        if not facts.membership:
            # It is out of the publication. What was sent before still applies, and the comparison waits for its return.
            self.facts = before.model_copy(update={"withheld": facts.withheld})
            return False
        self.facts = facts
        if (before.oid, before.membership) != (facts.oid, facts.membership):
            was_flowing = self.need is None and not before.withheld and before.insert_only == facts.insert_only
            self.require("gap")
            return was_flowing
        if before.mapping != facts.mapping or self._was_rewritten(before):
            self.require("resync")
        else:
            known = {it.column.name for it in before.columns}
            self.new_columns += [it.column.name for it in facts.columns if it.column.name not in known]
            self.stale = self._partition_change(before) or self.stale
        return False

    def _was_rewritten(self, before: TableFacts) -> bool:
        """Whether rows changed with no vector to say so. TRUNCATE and VACUUM FULL renew the file too, but no column."""
        now = self.facts
        names = {it.column.name: it.number for it in before.columns}
        numbers = {number: name for name, number in names.items() if number}
        if any(
            names.get(it.column.name, it.number) != it.number
            or numbers.get(it.number, it.column.name) != it.column.name
            for it in now.columns
        ):
            return True
        moved = before.file != now.file or any(
            oid in before.partitions and before.partitions[oid].file != it.file for oid, it in now.partitions.items()
        )
        return moved and not {it.version for it in now.columns} <= {it.version for it in before.columns}

    def _partition_change(self, before: TableFacts) -> str | None:
        if before.partitions.keys() - self.facts.partitions.keys():
            return "a partition was detached or dropped"
        for oid, now in self.facts.partitions.items():
            earlier = before.partitions.get(oid)
            if earlier is None and now.came_filled:
                return "a filled partition was attached"
            if earlier and earlier.attached_by != now.attached_by:
                return "a partition was detached and attached again"
            if earlier and earlier.file != now.file and now.written_by != self.truncated_by:
                return "a partition was truncated or rewritten"
        return None

    def truncated(self, xid: int) -> None:
        """Both sides are empty at this point, though the catalog may already have told of later changes."""
        self.truncated_by = xid
        if all(it.written_by == xid for it in self.facts.partitions.values()):
            self.stale = None

    def difference(self, name: str, is_missing: bool) -> str | None:
        """A sentence for InSync, if the table is known to differ."""
        if self.gone:
            return None
        if self.facts.withheld:
            return self.facts.withheld
        if is_missing:
            return f"{name} waits until the target has {self.destination}; `headrace schema` prints the DDL."
        if self.need:
            return f"{name} waits for its {'first copy' if self.need == 'copy' else 'resync'}."
        if self.stale:
            return f"{name} may differ, because {self.stale}; run `headrace verify` or `headrace resync`."
        if self.new_columns:
            return f"{name} has a new column {self.new_columns[0]} that the target lacks; see `headrace schema`."
        if self.skipped:
            return f"{name} has skipped vectors; see `headrace conflicts list`."
        return None
