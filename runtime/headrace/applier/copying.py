"""Applies a copy: as a first copy, as a resync, or for a command's repair or comparison."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from headrace.applier.blame import Touch
from headrace.applier.chunks import Chunk, Step
from headrace.applier.compose import compose, copy_in
from headrace.applier.errands import Errand
from headrace.applier.plans import Payload, Plan, Route
from headrace.applier.rules import to_key
from headrace.applier.staging import Staging
from headrace.applier.stored import mapped_rows, repair_key
from headrace.applier.work import Again, Work
from headrace.mapping.errors import FormulaFailed
from headrace.mapping.tables import Mappings
from headrace.policy.classify import is_data_error
from headrace.policy.continuity import Commit
from headrace.policy.errors import HeadraceError
from headrace.rows import Column, Relation, Row, from_copy_text, to_copy_text
from headrace.spec.commands import Verified
from headrace.spec.handler import Edge, ErrorType
from headrace.spec.report import CopyProgress
from headrace.stream import pgoutput
from headrace.stream.messages import ROWS, SKIPPED, TABLE_END, TABLE_START, CopyStart, SkippedVector
from headrace.stream.pgoutput import INSERT, RELATION

_UNMAPPED = Mappings([], lambda name, key: b"")


class Copying:
    def __init__(
        self,
        work: Work,
        start: CopyStart,
        names: frozenset[str],
        errand: Errand | None,
        progress: Callable[[CopyProgress], None],
    ) -> None:
        """`names` are the tables of the copy that this applier takes."""
        self._work = work
        self._kit = work.kit
        self._start = start
        self._names = names
        self._errand = errand
        self._progress = progress
        self._unit = Commit(start.gradely_id, 0, 0)
        self._vectors = self._vectors_before_table = self._rows = self._tables = 0
        self._relation: Relation | None = None
        self._route: Route | None = None
        self._staging: Staging | None = None
        self._blocks: list[bytes] = []
        self._unchecked: set[Plan] = set()

    def take(self, messages: list[bytes]) -> None:
        for message in messages:
            kind = message[0]
            if kind == RELATION:
                self._relation = pgoutput.decode_relation(message)
            elif kind == TABLE_START and self._relation and str(self._relation.table) in self._names:
                self._begin_table(self._relation)
            elif self._route and kind == ROWS:
                self._blocks.append(message[5:])
            elif self._route and kind == SKIPPED:
                self._flush(self._route)
                self._apply([SkippedVector.model_validate_json(message[1:])], [message])
            elif self._route and kind == TABLE_END:
                self._flush(self._route)
                self._end_table(self._route)
        if self._route:
            self._flush(self._route)

    def finish(self) -> None:
        """Rows that went in unparsed touched keys that we never saw, so their tables are checked whole."""
        database = self._kit.database
        for plan in self._unchecked:
            if not all(rule.holds_throughout(database, plan.table.rows) for rule in plan.rules if rule.on_new_rows):
                self._work.lessons.needs_care = True
                raise Again

    def _begin_table(self, relation: Relation) -> None:
        name, kit = str(relation.table), self._kit
        state = kit.ledger.edit(name)
        if not self._errand:
            state.facts = self._start.tables[name]
        self._route = route = kit.router.route(relation, self._names)
        self._staging, self._vectors_before_table = None, self._vectors
        if not isinstance(route, Plan):
            return
        if not state.joined:
            state.had_own_rows = bool(
                kit.database.execute(compose("SELECT FROM {} LIMIT 1", route.table.rows)).rowcount
            )
        if self._errand or (state.need != "copy" and (state.joined or state.had_own_rows)):
            self._staging = Staging(kit.database, route)
        if not self._errand:
            kit.conflicts.close_table(name, "resynced")

    def _flush(self, route: Route) -> None:
        blocks, self._blocks = self._blocks, []
        if not blocks or INSERT in route.skipped:
            return
        count = sum(block.count(b"\n") for block in blocks)
        self._rows += count
        self._progress(
            CopyProgress(
                table=str(route.source.table),
                tables_done=self._tables,
                tables_total=len(self._names),
                rows_done=self._rows,
                rows_estimated=max(self._rows, self._start.rows_estimated),
            )
        )
        unparsed = isinstance(route, Plan) and not route.bound.changes_rows
        if self._staging and unparsed:
            for block in blocks:
                self._staging.add(block)
        elif not (isinstance(route, Plan) and unparsed and self._copy_unparsed(route, blocks, count)):
            for block in blocks:
                self._take_rows(route, from_copy_text(block, len(route.source.columns)))

    def _copy_unparsed(self, plan: Plan, blocks: list[bytes], count: int) -> bool:
        work = self._work
        if work.lessons.needs_care or self._kit.caution or not plan.written or len(plan.written) < len(plan.columns):
            return False
        if self._kit.sieve.is_wary or not work.attempt(
            lambda: copy_in(self._kit.database, plan.copy_statement, blocks)
        ):
            return False
        self._unchecked.add(plan)
        self._vectors += count
        work.vectors += count
        return True

    def _take_rows(self, route: Route, rows: list[Row]) -> None:
        if self._staging and isinstance(route, Plan):
            mapped, failing = [], []
            for row in rows:
                try:
                    mapped.append(route.bound.map_row(row))
                except FormulaFailed:
                    failing.append(row)
            self._staging.add(to_copy_text(mapped))
            rows = failing
        self._insert(route, rows)

    def _insert(self, route: Route, rows: list[Row]) -> None:
        self._apply([route] * len(rows), [(INSERT, None, row) for row in rows])

    def _apply(self, steps: list[Step], payloads: list[Payload]) -> None:
        plain = bool(steps) and isinstance(steps[0], Plan)
        self._work.apply(Chunk(steps, payloads, unit=self._unit, vectors_before=self._vectors, is_plain=plain))
        self._vectors += len(steps)

    def _end_table(self, route: Route) -> None:
        name = str(route.source.table)
        state = self._kit.ledger.edit(name)
        if route.failure and self._errand:
            self._errand.problem = f"{route.destination}: {route.failure.summary}"
        elif route.failure and self._vectors == self._vectors_before_table:
            self._work.check_definitions()
            raise _misfit(route, route.failure.sql_state, route.failure.summary)
        if self._staging and isinstance(route, Plan) and INSERT not in route.skipped:
            with _fitting(route):
                self._reconcile(route, self._staging)
        if not self._errand:
            state.need, state.after, state.joined, state.new_columns = None, 0, True, []
        self._route, self._tables = None, self._tables + 1

    def _reconcile(self, plan: Plan, staging: Staging) -> None:
        name, errand, kit = str(plan.source.table), self._errand, self._kit
        state = kit.ledger.edit(name)
        skipped = state.facts.skipped_opcodes + "".join(map(chr, plan.skipped))
        keeps_rows = state.facts.insert_only or "D" in skipped or "I" in skipped or kit.ledger.is_shared(name)
        removes = not keeps_rows and (bool(errand) or state.need == "requested" or not state.had_own_rows)
        if errand and errand.keys and (key := repair_key(plan)):
            rows = (row for it in errand.records for row in mapped_rows(plan, it.vector, key[1]))
            staging.restrict(key[1], [[row[at] for at in key[1]] for row in rows])
            removes = "D" not in skipped and not state.facts.insert_only
        differences = staging.compare(with_extra_rows=removes)
        if errand and not errand.records:
            self._report(errand, plan, staging, differences)
        if differences and (not errand or errand.mends):
            self._mend(plan, staging)
        if errand and errand.records:
            kit.conflicts.close(kit.conflicts.by_ids([it.id for it in errand.records]), errand.resolution)
        elif errand and (errand.mends or not differences):
            kit.conflicts.close_table(name, errand.resolution if differences else "verified")
        elif not errand and not removes and state.need == "gap":
            state.stale = "its resync after a gap was not allowed to remove rows"
        if removes and not (errand and (errand.records or not errand.mends)):
            state.had_own_rows = False

    def _report(self, errand: Errand, plan: Plan, staging: Staging, differences: int) -> None:
        conflicts, key = self._kit.conflicts, plan.compare_key or plan.written
        pages = conflicts.open_pages(conflicts.by_source(str(plan.source.table))) if differences else ()
        known = ([row for it in page for row in mapped_rows(plan, it.vector, key)] for page in pages)
        unexplained, sample = staging.explain(known) if differences else (0, [])
        if unexplained and not errand.mends:
            self._kit.ledger.edit(str(plan.source.table)).stale = "`verify` found rows that no record explains"
        errand.results.append(
            Verified(
                table=str(plan.destination),
                rows=staging.rows,
                differences=differences,
                unexplained=unexplained,
                sample=sample,
                repaired=errand.mends and bool(differences),
            )
        )

    def _mend(self, plan: Plan, staging: Staging) -> None:
        ledger = self._kit.ledger
        for rule in plan.rules:
            for keys in staging.leaving_keys(rule) if not rule.on_new_rows else ():
                self._work.suspects.add(rule, [Touch(key) for key in keys])
        replacing, new = staging.displace(ledger.own("displaced_rows"), ledger.position.source_id or 0, self._unit.lsn)
        own = [Column(it.name, it.type_oid, it.type_modifier, False) for it in plan.own_columns]
        for pages, extra in ((replacing, own), (new, [])):
            route = _Restoring(plan, extra)
            for page in pages:
                self._insert(route, [list(to_key(row)) for row in page])


class _Restoring(Plan):
    """Inserts rows that are mapped already, and describes them in the stream's terms as far as they can be."""

    def __init__(self, plan: Plan, own_columns: list[Column]) -> None:
        shape = plan.bound.output._replace(columns=(*plan.bound.output.columns, *own_columns))
        super().__init__(
            shape._replace(table=plan.source.table), _UNMAPPED.bind(shape), plan.table, frozenset(), plan.rules
        )
        self._original = plan

    def describe(self, old: Row | None, new: Row | None) -> dict[str, Any]:
        origin = self._original.bound.origin
        named = super().describe(old, new)["new"]
        values = {origin(name): text for name, text in named.items() if origin(name)}
        return self._original.describe(None, None) | {"new": values}


@contextmanager
def _fitting(plan: Plan) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if not is_data_error(error.sqlstate):
            raise
        raise _misfit(plan, str(error.sqlstate), "a value does not fit its column's type") from error


def _misfit(route: Route, sql_state: str, summary: str) -> HeadraceError:
    message = f"The copy of {route.destination} failed: {summary}. Mend that and run `headrace resume`."
    return HeadraceError(
        Edge.APPLIER_TARGET,
        "ChangeDoesNotFit",
        message,
        ErrorType.DML,
        sql_state=sql_state,
        table=str(route.destination),
    )
