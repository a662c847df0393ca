"""Holds one range against the target's rows, within a transaction that stands at the range's place in the stream."""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import sql

from headrace.applier.constraints.constraint import to_key
from headrace.applier.copy.loader import Loader
from headrace.applier.copy.resync import Resync
from headrace.applier.copy.stage import Stage
from headrace.applier.copy.verdict import Tally, Verdict, unwritten_columns
from headrace.applier.planning.plans import Plan
from headrace.applier.planning.recorded_rows import mapped_rows, repair_key
from headrace.applier.ranges import scopes
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.state.masking import newly_hidden
from headrace.applier.state.tables import TableState
from headrace.module.postgres.compose import Sql, commas, compose
from headrace.module.postgres.copy_out import copy_out
from headrace.rows import Row, from_copy_text, lines_of, to_copy_text
from headrace.stream.ranges import DigestColumns, Range, digest_of, generated_digest_of, without_last

_MOST_EXTRA_ROWS = 100_000


def digest_columns(plan: Plan, state: TableState, comparison: Comparison) -> DigestColumns | None:
    """None if only the rows will do, because the applier computes some of their values or has yet to blank some."""
    listed = scopes.pairing_key(plan) if comparison.finds_by_keys else []
    if state.hidden or (state.need and newly_hidden(state.recipes or {}, state.facts, plan.bound)):
        return None
    if not plan.written or any(plan.columns[at].name in plan.bound.computed for at in plan.written):
        return None
    if not set(listed) <= set(plan.written):
        return None
    generated = [] if comparison.in_pieces else unwritten_columns(plan, state.facts.unsent_columns)
    is_comparable = not (state.mapping or state.facts.mapping) and plan.table.columns.keys() >= set(generated)
    columns, keys = ([str(plan.bound.origin(plan.columns[at].name)) for at in it] for it in (plan.written, listed))
    return DigestColumns(columns=columns, generated=generated if is_comparable else [], listed=keys)


def select_written(plan: Plan, scope: Sql, generated: Sequence[str] = ()) -> Sql:
    names = [*(plan.columns[at].name for at in plan.written), *generated]
    return compose("SELECT {} FROM {}", commas(sql.Identifier("t", it) for it in names), scope)


@dataclass
class RangeCheck:
    _loader: Loader
    _plan: Plan
    _comparison: Comparison
    _mends: bool

    def __post_init__(self) -> None:
        self._transaction = transaction = self._loader.transaction
        self._database, self._state = transaction.store.database, transaction.store.tables[self._comparison.table]

    def by_digest(self, found: Range, listed: bytes, wanted: DigestColumns) -> Tally | None:
        """None unless the digests agree."""
        plan, count = self._plan, len(wanted.generated)
        scope = self._scope(found, from_copy_text(listed, len(wanted.listed)))
        lines = self._lines(scope, found.rows + 1, wanted.generated)
        if digest_of(without_last(lines, count)) != found.digest:
            return None
        self._strike_out(scope)
        tally = Tally(rows=found.rows)
        if found.generated_digest is None:
            tally.unchecked_columns = set(unwritten_columns(plan, self._state.facts.unsent_columns))
        elif generated_digest_of(lines, count, set(found.patched)) != found.generated_digest:
            tally.differing_columns = set(wanted.generated)
        return tally

    def by_rows(self, found: Range, text: bytes) -> Tally:
        """Raises Misfit."""
        plan, comparison = self._plan, self._comparison
        if self._state.need == "copy":
            return self._add_missing(found, text)
        rows, unstaged = self._map(found, text, is_wanted=comparison.finds_by_keys)
        scope = self._scope_of_rows(found, rows + (unstaged or []))
        self._strike_out(scope)
        if self._state.fill and self._is_plainly_missing(scope):
            self._loader.load(plan, text, scope)
            return Tally(rows=found.rows, differences=found.rows)
        stage = Stage.for_transaction(self._database, "rows", len(plan.columns))
        stage = stage.add(self._database, to_copy_text(rows) if plan.bound.changes_rows else text)
        return self.against(scope, stage, unstaged, found.is_all)

    def stage_piece(self, found: Range, text: bytes, stage: Stage | None) -> Stage:
        plan, (gone, new) = self._plan, split_piece(found, text)
        rows, unstaged = self._map(found, new)
        self._comparison.may_remove &= unstaged == []
        if plan.bound.changes_rows:
            gone = to_copy_text(plan.bound.map_rows(from_copy_text(gone, len(plan.source.columns)))[0])
            new = to_copy_text(rows)
        stage = stage or Stage.for_session(self._database, len(plan.columns))
        return stage.remove(self._database, gone).add(self._database, new)

    def against_all(self, stage: Stage) -> Tally:
        """A first copy adds its rows to whatever is there."""
        scope = scopes.rows_where(self._plan, compose("{}", self._state.need != "copy"))
        return self.against(scope, stage, [] if self._comparison.may_remove else None, is_all=True)

    def against(self, scope: Sql, stage: Stage, unstaged: list[Row] | None, is_all: bool) -> Tally:
        """The stage holds all that the source has of the scope."""
        comparison, fill = self._comparison, self._state.fill
        resync = Resync(self._loader, self._plan, stage, scope, unstaged)
        if fill:
            return resync.resync(fill, is_all)
        if comparison.job:
            resync.repair(comparison.job)
            return Tally()
        if comparison.purpose is Purpose.VERIFY:
            return resync.verify(self._mends)
        return resync.audit(self._mends)

    def is_crowded(self, found: Range) -> bool:
        """Whether the target has so many more rows within the bounds that one transaction should not take them all."""
        template = "SELECT FROM {} OFFSET {} LIMIT 1"
        query = compose(template, scopes.between_bounds(self._plan, found), found.rows + _MOST_EXTRA_ROWS)
        with self._transaction.users_path():
            return bool(self._database.execute(query.as_bytes(self._database), prepare=False).rowcount)

    def _add_missing(self, found: Range, text: bytes) -> Tally:
        """For a first copy. Whatever the stream has brought is current, and any other row with its key is a clash."""
        plan, was_streamed = self._plan, self._state.fill and self._state.fill.was_streamed
        needs_scope = was_streamed or (plan.takes_copy_text and plan.constraints)
        is_by_keys = self._comparison.finds_by_keys and needs_scope
        rows = [plan.bound.redact(it) for it in from_copy_text(text, len(plan.source.columns))] if is_by_keys else []
        scope = self._scope_of_rows(found, rows) if needs_scope else None
        if scope and was_streamed and (present := set(self._lines(scope, found.rows + 1))):
            lines = lines_of(text)
            absent = [it for it in lines if it not in present]
            if not plan.takes_copy_text or len(absent) + len(present) != len(lines):
                places = self._places_found(text)
                absent = [it for at, it in enumerate(lines) if at not in places]
            text = b"\n".join([*absent, b""])
        self._loader.load(plan, text, scope)
        self._loader.note_skipped(found.skipped)
        return Tally(rows=found.rows)

    def _is_plainly_missing(self, scope: Sql) -> bool:
        """Whether the target has none of the rows, and so nothing needs comparing."""
        is_plain = self._plan.takes_copy_text and not (self._state.deferred_since or self._state.skipped)
        return is_plain and not self._lines(scope, 1)

    def _places_found(self, text: bytes) -> set[int]:
        """Only in a shared table can a row with the same key be another's. Its values tell, unless they may differ."""
        plan, facts = self._plan, self._state.facts
        may_differ = plan.table.has_triggers or facts.insert_only or facts.skipped_opcodes or plan.skipped
        alike = not may_differ and Verdict(self._transaction, plan).is_shared
        rows = [plan.bound.redact(it) for it in from_copy_text(text, len(plan.source.columns))]
        with self._transaction.users_path():
            return scopes.places_found(self._database, plan, rows, alike)

    def _map(self, found: Range, text: bytes, is_wanted: bool = False) -> tuple[list[Row], list[Row] | None]:
        """The rows, if they differ from the text or are wanted, and those that `Resync` calls unstaged."""
        plan = self._plan
        is_parsed = plan.bound.changes_rows or is_wanted
        rows, failed = plan.bound.map_rows(from_copy_text(text, len(plan.source.columns)) if is_parsed else [])
        self._loader.insert(plan, [row for _, row in failed])
        self._loader.note_skipped(found.skipped)
        vectors = [*(plan.describe(None, row) for _, row in failed), *(it.vector for it in found.skipped)]
        unstaged = [row for it in vectors for row in mapped_rows(plan, it, plan.compare_key or plan.written)]
        self._comparison.may_remove &= len(unstaged) == len(vectors)
        return rows, unstaged if len(unstaged) == len(vectors) else None

    def _lines(self, scope: Sql, most: int, generated: Sequence[str] = ()) -> list[bytes]:
        query = compose("{} LIMIT {}", select_written(self._plan, scope, generated), most)
        with self._transaction.users_path():
            return [line for block, _ in copy_out(self._database, query) for line in lines_of(block)]

    def _scope_of_rows(self, found: Range, rows: list[Row]) -> Sql:
        plan, comparison, key = self._plan, self._comparison, repair_key(self._plan)
        if key and comparison.job and comparison.job.keys:
            named = (row for it in comparison.job.records for row in mapped_rows(plan, it.vector, key[1]))
            return scopes.with_keys(plan, key[1], [[row[at] for at in key[1]] for row in named])
        if key and (asked := comparison.asked_keys()):
            return scopes.with_keys(plan, key[1], [list(to_key(comparison.moved[it])) for it in asked])
        positions = scopes.pairing_key(plan)
        return self._scope(found, [[row[at] for at in positions] for row in rows])

    def _scope(self, found: Range, keys: list[Row]) -> Sql:
        if self._comparison.finds_by_keys:
            return scopes.with_keys(self._plan, scopes.pairing_key(self._plan), keys)
        return scopes.between_bounds(self._plan, found)

    def _strike_out(self, scope: Sql) -> None:
        if self._comparison.unmatched:
            with self._transaction.users_path():
                self._comparison.unmatched.strike_out(self._database, scope)


def split_piece(found: Range, text: bytes) -> tuple[bytes, bytes]:
    """The lines that it takes back, and those that it adds."""
    new = text.split(b"\n", found.removed)[-1]
    return text[: len(text) - len(new)], new
