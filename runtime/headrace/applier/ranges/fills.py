"""The beginning and the end of a table's copy by ranges, and which tables can be copied so."""

from headrace.applier.copy.load import note_copied, note_empty
from headrace.applier.copy.verdict import Verdict
from headrace.applier.planning.plans import Plan
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import newly_hidden, recipes_of
from headrace.applier.state.store import MetadataStore
from headrace.applier.state.tables import Fill, TableState
from headrace.stream.ranges import Range


def obstacle_to_fill(store: MetadataStore, plan: Plan, state: TableState, is_empty: bool) -> str | None:
    """Why the table has to be copied in one piece."""
    verdict = Verdict(store, plan)
    may_lose_data = not is_empty and (plan.own_columns or not verdict.owns_every_row or verdict.keeps_by_design)
    reasons = {
        "it has rows that did not come from its source": not (is_empty or state.joined),
        "another table or graph feeds it too": verdict.is_shared and (not state.joined or has_checks(plan)),
        "a mapping now hides some of its values": state.hidden
        or newly_hidden(state.recipes or {}, state.facts, plan.bound),
        "a trigger or rule would see its rows twice": plan.table.has_triggers,
        "a row that breaks a constraint could not be taken out again": may_lose_data and has_checks(plan),
    }
    return next((why for why, holds in reasons.items() if holds), None)


def has_checks(plan: Plan) -> bool:
    return any(it.on_new_rows and it.validated for it in plan.table.constraints)


def begin_fill(state: TableState, plan: Plan, first: Range, is_empty: bool) -> Fill:
    if is_empty:
        note_empty(state, plan)
    if not state.joined:
        state.recipes, state.joined = recipes_of(state.facts, plan.bound), True
        state.prove(with_extra_rows=True)
    state.partition_log.note_copy(first.empty_partitions)
    state.fill = Fill(was_empty=is_empty)
    return state.fill


def finish_fill(store: MetadataStore, plan: Plan, state: TableState, fill: Fill) -> None:
    if fill.was_empty and not fill.kept:
        ConflictTable(store).close_table(str(plan.source.table), "resynced")
        state.prove(with_extra_rows=True, with_generated=False)
    else:
        Verdict(store, plan).of_resync(fill.kept)
    note_copied(state, plan)
    state.is_unchecked = has_checks(plan)
    store.position.count_resync(is_unfinished=False)
