"""The beginning and the end of a table's copy, each within the transaction of a range."""

from psycopg import sql

from headrace.applier.commit.transaction import Transaction
from headrace.applier.copy.resync import displaced_since
from headrace.applier.copy.scrubbing import scrub_records
from headrace.applier.copy.verdict import Verdict
from headrace.applier.planning.failures import still_referenced
from headrace.applier.planning.plans import Plan, Route
from headrace.applier.state.conflict_table import ConflictTable
from headrace.applier.state.masking import newly_hidden, recipes_of
from headrace.applier.state.tables import Fill, TableState
from headrace.module.postgres.compose import commas, compose
from headrace.module.postgres.database import one
from headrace.policy.continuity import Commit


def begin_fill(transaction: Transaction, route: Route, empty_partitions: list[int], in_pieces: bool) -> Fill:
    """The route no longer fits the table's state afterwards, if the fill has `pieces` or the state `own_before`."""
    store, position = transaction.store, transaction.store.position
    state = store.edit(str(route.source.table))
    since = Commit.of_copy(position.applied_lsn).lsn, position.copy_records
    fill = state.fill = state.fill or Fill()
    fill.since, fill.skipped_before, fill.was_empty = since, state.ever_skipped, True
    is_shared = False
    if isinstance(route, Plan):
        fill.was_empty, is_shared = (
            not route.table.has_rows(store.database),
            in_pieces and Verdict(transaction, route).is_shared,
        )
        _note_rows(transaction, route, state, fill.was_empty)
    if in_pieces:
        fill.pieces = "loaded" if fill.was_empty and not is_shared else "staged"
    if not state.joined and (fill.was_empty or state.need == "copy"):
        state.prove(with_extra_rows=True)
    state.joined = True
    state.partition_log.note_copy(empty_partitions)
    return fill


def finish_fill(transaction: Transaction, route: Route, fill: Fill, is_whole: bool = True) -> None:
    """Unless it needs another pass. `is_whole` is as for a tally."""
    store, name = transaction.store, str(route.source.table)
    state = store.edit(name)
    if next_pass := fill.next_pass():
        state.restart_fill()
        state.fill = next_pass
        return
    if state.need == "copy" or not isinstance(route, Plan) or (fill.was_empty and not fill.kept):
        ConflictTable(store).close_table(name, "resynced")
        state.prove(with_extra_rows=True, with_generated=False)
    else:
        _check_references(transaction, route, state.deferred_since or (fill.since or (0,))[0])
        Verdict(transaction, route).of_resync(fill.kept, is_whole)
    state.note_copied()
    if isinstance(route, Plan):
        state.recipes = recipes_of(state.facts, route.bound)
    state.blank_columns = {it: value for it, value in state.blank_columns.items() if not _sends(route, it)}
    if fill.needs_pass:
        state.doubt("rows kept moving to other keys while it was copied")
    store.position.count_resync(is_unfinished=False)


def note_unchecked(state: TableState, plan: Plan, may_have_stale_rows: bool) -> None:
    """Before rows are written by this plan. A stale row may refer to one that has gone, with no change to blame."""
    checks = [it for it in plan.table.constraints if it.on_new_rows and it.validated]
    if checks and (may_have_stale_rows or not set(checks) <= set(plan.constraints)):
        state.unchecked += 1


def _note_rows(transaction: Transaction, plan: Plan, state: TableState, is_empty: bool) -> None:
    store = transaction.store
    if is_empty:
        state.had_own_rows, state.own_before = False, None
        state.blank_columns = {it.name: None for it in plan.own_columns} | state.blank_columns
    elif not state.joined:
        state.had_own_rows = plan.table.oids[0] not in state.inherited
        if state.need == "copy":
            state.own_before = int(one(store.database, "SELECT pg_current_xact_id()::xid::text"))
    if hidden := newly_hidden(state.recipes or {}, state.facts, plan.bound):
        state.hidden |= hidden
        scrub_records(store, plan, hidden)
    if not state.joined:
        state.recipes = recipes_of(state.facts, plan.bound)


def _check_references(transaction: Transaction, plan: Plan, since: int) -> None:
    """What a row gave up in one range had to be back by the last."""
    displaced = displaced_since(transaction.store, plan, since)
    for constraint in (it for it in plan.referenced_by if it.columns and it.validated):
        columns = commas(
            compose("row_data ->> {}::text AS {}", it, sql.Identifier(it)) for it in constraint.columns or ()
        )
        with transaction.users_path():
            if not constraint.holds_throughout(
                transaction.store.database, compose("(SELECT {} FROM {}) t", columns, displaced)
            ):
                raise still_referenced(constraint)


def _sends(route: Route, column: str) -> bool:
    return not isinstance(route, Plan) or column in route.position
