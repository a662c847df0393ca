"""What a change in the source's catalog means for a table: nothing, a doubt, or a resync. No I/O."""

from headrace.applier.state.partition_log import ATTACHED
from headrace.applier.state.signatures import altered_columns, is_replaced
from headrace.applier.state.tables import EVERY_COLUMN, TableState
from headrace.mapping.bound import BoundMapping
from headrace.stream.messages import NO_ROWS, Catalog, TableFacts


def follow(state: TableState, facts: TableFacts, catalog: Catalog, was_watched: bool = True) -> bool:
    """Takes in the table's new facts, and says whether they show a gap. Capture did not watch while it was stopped."""
    before, was_gone = state.facts, state.gone
    state.gone, state.is_locked = False, facts.is_locked
    if not facts.membership:
        # It is out of the publication. What was sent before still applies, and the comparison waits for its return.
        state.facts = before.model_copy(update={"withheld": facts.withheld})
        return False
    if facts.is_locked:
        return False
    state.facts = facts
    is_same_table = before.oid == facts.oid and bool(before.membership)
    if is_same_table:
        _follow_contents(state, before, catalog)
    if is_same_table and not was_gone and before.membership == facts.membership:
        return False
    if is_same_table and not was_gone and _changed_only_its_owner(before, facts):
        if not was_watched:
            state.doubt("its publication was altered while capture was stopped", catalog.read_before)
        return False
    was_flowing = state.need is None and not (before.withheld or was_gone) and before.insert_only == facts.insert_only
    state.require("gap")
    return was_flowing


def judge_new_columns(state: TableState, bound: BoundMapping | None) -> bool:
    """A new column needs no copy if the target's old rows got the same values. Returns whether the state changed."""
    outputs = {bound.origin(it.name): it.name for it in bound.output.columns} if bound else {}
    present = state.target.by_name if state.target else {}
    lacking = [it for it in state.new_columns if it in outputs and outputs[it] not in present]
    if (lacking, 0) == (state.new_columns, state.columns_added_at):
        return False
    read = {it for name in bound.computed for it in bound.inputs(name)} if bound else set()
    if computed := [it for it in state.new_columns if it in read]:
        cause = f"column {computed[0]} is new, and a formula gives its old rows' values"
        state.require_for_columns(dict.fromkeys(computed, "was added"), cause)
    for origin in (it for it in state.new_columns if it in outputs and it not in lacking):
        column, wanted = outputs[origin], state.backfills.pop(origin, state.facts.by_name[origin].backfill)
        if state.target and column in state.target.generated:
            state.source_changes[origin] = "was added"
        elif column not in state.blank_columns or state.blank_columns.pop(column) != wanted:
            cause = f"the old rows may have other values in new column {origin}"
            state.require_for_columns({origin: "was added"}, cause)
    state.new_columns, state.columns_added_at = lacking, 0
    return True


def _changed_only_its_owner(before: TableFacts, now: TableFacts) -> bool:
    """The middle of a membership's three parts moves with any ALTER of the publication itself."""
    is_same_listing = before.membership.split(".")[::2] == now.membership.split(".")[::2]
    return is_same_listing and before.publication_owner not in (0, now.publication_owner)


def _follow_contents(state: TableState, before: TableFacts, catalog: Catalog) -> None:
    now, at = state.facts, catalog.read_before
    if before.relation(now.destination) != now.relation(now.destination):
        state.stop_fill()
    if before.mapping != now.mapping:
        state.require_for_columns({EVERY_COLUMN: "was mapped anew"}, "its mapping was edited")
    if state.partition_log.follow(before.partitions, now.partitions, catalog):
        state.require("resync", ATTACHED)
    _follow_columns(state, before, catalog)
    _follow_files(state, before, catalog)
    if before.exposure not in (0, now.exposure) and now.exposure:
        state.doubt("it was renamed or moved on the source, and may have been out of the publication", at)


def _follow_columns(state: TableState, before: TableFacts, catalog: Catalog) -> None:
    now, earlier = state.facts, before.by_name
    present = {*now.by_name, *now.generated, EVERY_COLUMN}
    state.source_changes = {name: it for name, it in state.source_changes.items() if name in present}
    state.new_columns = [it for it in state.new_columns if it in present]

    numbers = {it.number for it in before.columns if it.number}
    moved = {
        name: "was renamed or replaced"
        for name, it in now.by_name.items()
        if (is_replaced(earlier[name], it) if name in earlier else it.number in numbers)
    }
    if moved:
        state.require_for_columns(moved, f"column {next(iter(moved))} was renamed or replaced on the source")

    altered = altered_columns(before, now)
    unsent = [it for it in now.unsent_columns if it not in before.unsent_columns]
    if altered := altered | dict.fromkeys(unsent, "was added"):
        state.source_changes |= altered
        state.note_doubt(catalog.read_before)

    added = [it for name, it in now.by_name.items() if name not in earlier]
    if before.last_column and now.last_column - before.last_column > len(added) + len(unsent):
        # A column came and went, and may have left its values on the target.
        state.blank_columns = {}
    if computed := {it.column.name: "was added" for it in added if not it.number}:
        state.require_for_columns(computed, f"column {min(computed)} is new, and a formula gives its old rows' values")
    for it in added:
        state.new_columns.append(it.column.name)
        state.backfills[it.column.name], state.columns_added_at = it.backfill, catalog.read_before


def _follow_files(state: TableState, before: TableFacts, catalog: Catalog) -> None:
    """TRUNCATE is in the stream and VACUUM FULL changes no row, but a new file may also come of an ALTER TABLE."""
    now, earlier = state.facts, before.by_name
    files = [(before.partitions[oid].file, it) for oid, it in now.partitions.items() if oid in before.partitions]
    # With no earlier partition left, the new ones must tell. A table's first file is named after it.
    files = files or [(oid, it) for oid, it in now.partitions.items() if it.file != oid]
    renewed = [it.oldest_row for old_file, it in files if old_file != it.file]
    renewed += [now.oldest_row] * (before.file != now.file)
    if not renewed:
        return
    if added := dict.fromkeys(now.by_name.keys() - earlier.keys(), "was added"):
        # Whatever renewed the file has wiped out the catalog's note of the old rows' value.
        cause = f"column {min(added)} was added on the source, with old values that are not known"
        state.require_for_columns(added, cause)
    if len(renewed) < len(files) or any(it is not None and it < catalog.horizon for it in renewed):
        return
    altered = [(earlier[name], it) for name, it in now.by_name.items() if name in earlier]
    altered = [
        (was, it) for was, it in altered if was.version != it.version and (it.number or was.inputs or not it.inputs)
    ]
    plain = [(was, it) for was, it in altered if it.number]
    if plain and all(was.backfill and not it.backfill and was.column == it.column for was, it in plain):
        # VACUUM FULL does just that to a column, so it is no reason for a copy.
        if set(renewed) != {NO_ROWS}:
            state.doubt("it was rewritten on the source", catalog.read_before)
    elif altered:
        rewritten = {it.column.name: "was rewritten" for _, it in altered}
        state.require_for_columns(rewritten, "it was rewritten on the source")
    elif now.exposure and not files and not state.was_truncated:
        # If a TRUNCATE is the cause and has yet to arrive, it clears this.
        state.doubt("it was rewritten on the source, and may have been unlogged for a time")
    state.was_truncated = False
