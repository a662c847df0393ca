"""What a change in the target's catalog means for a table: nothing, or a doubt. No I/O."""

from typing import Protocol

from headrace.applier.state.signatures import TargetSignature, altered_columns
from headrace.applier.state.tables import TableState
from headrace.stream.messages import Partition

_MOST_FORMER_PARTITIONS = 100


class Files(Protocol):
    """Answers from a look at a partition's first rows."""

    def is_empty(self, oid: int) -> bool: ...

    def kept_its_rows(self, oid: int, now: Partition) -> bool: ...

    def brought_rows(self, oid: int, now: Partition) -> bool: ...


def follow_target(state: TableState, now: TargetSignature | None, files: Files) -> None:
    """`now` is None if the target has no such table. Nothing is changed unless every look at a file succeeds."""
    before = state.target
    if now is None:
        state.target = (before or TargetSignature(oid=0)).model_copy(update={"is_missing": True})
        return
    if before is None or before.oid != now.oid:
        if before and state.joined:
            state.doubt("it was made anew on the target")
        state.target, state.blank_columns = now, {}
        return
    reason = _follow_files(before, now, files)
    altered = altered_columns(before, now) | dict.fromkeys(before.by_name.keys() - now.by_name.keys(), "was dropped")
    state.target = now
    state.blank_columns = {name: it for name, it in state.blank_columns.items() if name not in altered and not reason}
    if all(before.partitions.get(oid, it).file == it.file for oid, it in now.partitions.items()):
        state.blank_columns |= {name: it.backfill for name, it in now.by_name.items() if name not in before.by_name}
    if state.joined and reason:
        state.doubt(f"{reason} on the target")
    if state.joined and altered:
        state.target_changes |= altered
        state.note_doubt()


def _follow_files(before: TargetSignature, now: TargetSignature, files: Files) -> str | None:
    gone = [oid for oid in before.partitions if oid not in now.partitions]
    now.former_partitions = [*before.former_partitions, *gone][-_MOST_FORMER_PARTITIONS:]
    reason = None if all(before.partitions[it].is_empty for it in gone) else "a partition was detached or dropped"
    for oid, partition in now.partitions.items():
        earlier = before.partitions.get(oid)
        if earlier and (earlier.file, earlier.path) == (partition.file, partition.path):
            partition.is_empty = earlier.is_empty
            continue
        partition.is_empty = files.is_empty(oid)
        if partition.is_empty and (earlier is None or earlier.is_empty):
            continue
        if earlier and earlier.path == partition.path:
            if not files.kept_its_rows(oid, partition):
                reason = f"{'it' if oid == now.oid else 'a partition'} was truncated or rewritten"
        elif earlier or files.brought_rows(oid, partition):
            reason = "a partition was attached with rows"
    return reason
