"""The audit: walks every table in the order of their names, again and again, and keeps its place in the position."""

import time
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime

from headrace.applier.ranges.comparer import Comparer
from headrace.applier.ranges.comparison import Comparison, Purpose
from headrace.applier.state.position import AuditCursor
from headrace.applier.state.store import MetadataStore
from headrace.module.reporter import Reporter, summarize
from headrace.spec.module import ApplierConfig
from headrace.spec.report import AuditProgress

_MOST_LAG_SECONDS = 2
_MARGIN = 0.9


class Audit:
    def __init__(self, config: ApplierConfig, store: MetadataStore, comparer: Comparer, reporter: Reporter) -> None:
        self._every = config.audit.every_seconds
        self._mends = config.audit.repair
        self._store = store
        self._comparer = comparer
        self._reporter = reporter
        self._cursor = store.position.audit or AuditCursor(began=time.time())
        self._names = self._tables()
        self._comparison: Comparison | None = None
        self._left_out = self._reasons()

    def step(self) -> None:
        """Between units."""
        store, behind_since = self._store, self._reporter.behind_since
        if not (self._every and store.position.has_catalog):
            return
        self._comparer.is_audit_held = bool(behind_since and time.time() - behind_since > _MOST_LAG_SECONDS)
        if self._cursor.table is None and time.time() >= self._due_at:
            self._names = self._tables()
            self._move(began=time.time(), table=self._names[0] if self._names else "")
        self._go_on()
        if store.position.audit != self._cursor:
            store.position.note_audit(self._cursor)
            store.is_due = True
        self._report()

    @property
    def _due_at(self) -> float:
        """The next audit is to end within `every` of the last one's start. A first copy has only just proved all."""
        cursor = self._cursor
        return cursor.began + (self._every / 2 if cursor.took is None else self._every * _MARGIN - cursor.took)

    def _go_on(self) -> None:
        if self._comparison and self._comparison.has_ended:
            self._pass(self._comparison.table)
        while (name := self._cursor.table) is not None and name not in self._store.tables:
            self._pass(name)
        comparison = self._comparison
        if comparison is None and name is not None:
            self._comparison = Comparison(name, Purpose.AUDIT, self._mends, resumes_after=self._cursor.after)
            self._comparer.add(self._comparison)
        elif comparison and comparison.spans and not comparison.spans[0].keys:
            # The list of a table that sorts differently here does not outlast the connection.
            self._move(after=None if comparison.unmatched else comparison.spans[0].after)

    def _pass(self, name: str) -> None:
        self._comparison = None
        if (at := bisect_right(self._names, name)) < len(self._names):
            self._move(table=self._names[at], after=None)
        else:
            self._move(table=None, after=None, ended=time.time(), took=time.time() - self._cursor.began)
            self._left_out = self._reasons()

    def _move(self, **changes: object) -> None:
        self._cursor = self._cursor.model_copy(update=changes)

    def _tables(self) -> list[str]:
        return sorted(name for name, it in self._store.tables.items() if not it.gone)

    def _reasons(self) -> list[str]:
        states = ((name, it) for name, it in self._store.tables.items() if it.unaudited and not it.gone)
        return summarize({name: f"{name} is left out, because {it.unaudited}." for name, it in states})

    def _report(self) -> None:
        cursor, comparison = self._cursor, self._comparison
        is_under_way = cursor.table is not None
        self._reporter.figures.audit = AuditProgress(
            last_ended=datetime.fromtimestamp(int(cursor.ended), UTC) if cursor.ended else None,
            tables_done=bisect_left(self._names, cursor.table or "") if is_under_way else None,
            tables_total=len(self._names) if is_under_way else None,
            current=comparison.progress() if comparison else None,
            left_out=self._left_out or None,
        )
