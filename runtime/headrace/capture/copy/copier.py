"""Reads tables under a snapshot and sends them as one unit."""

import hashlib
import threading
from contextlib import ExitStack, suppress

from psycopg import sql

from headrace.capture.copy.requests import CopyJob
from headrace.capture.copy.snapshots import Snapshot
from headrace.capture.publishing.masking import Masking
from headrace.capture.publishing.publisher import Published
from headrace.capture.ranges.keys import KeyRewritten, asked_columns
from headrace.capture.streaming.failures import Failures, Place
from headrace.capture.streaming.framer import Framer
from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import FormulaFailed
from headrace.module.postgres.comparison import Comparisons
from headrace.module.postgres.copy_out import BLOCK_BYTES, copy_out
from headrace.module.postgres.database import Database
from headrace.module.postgres.digests import digest_rows
from headrace.module.postgres.key_ranges import among
from headrace.module.supervisor import Supervisor
from headrace.policy.errors.exceptions import HeadraceError
from headrace.rows import from_copy_text, to_copy_text
from headrace.spec.report import CopyProgress
from headrace.stream import messages, pgoutput
from headrace.stream.messages import COPY_START, ROWS, TABLE_END, TABLE_START, CopyStart, Keys


class Copier:
    def __init__(self, framer: Framer, masking: Masking, failures: Failures, supervisor: Supervisor) -> None:
        self._framer = framer
        self._masking = masking
        self._failures = failures
        self._supervisor = supervisor
        self._rows = 0
        self._digested: list[CopyStart] = []
        self._pending: list[bytes] = []

    def send(self, snapshot: Snapshot, job: CopyJob) -> None:
        tables = snapshot.tables
        estimate = sum(part.rows_estimated for it in tables.values() for part in it.table.leaves or [it.table])
        start = CopyStart(
            lsn=snapshot.lsn,
            tables={name: it.facts for name, it in tables.items()},
            rows_estimated=estimate,
            errand=job.errand,
        )
        try:
            queries = {name: self._query(snapshot.database, it, job.keys) for name, it in tables.items()}
        except KeyRewritten:
            queries, start.tables = {}, {}
            start.refusal = "capture rewrites its key, so the rows cannot be found; use `headrace resync --table`"
        self._rows, self._pending = 0, [messages.encode(COPY_START, start)]
        for done, (name, (bound, query)) in enumerate(queries.items()):
            snapshot.database.working_on = [name]
            key = bound.source.oid.to_bytes(4)
            relation = bound.output._replace(table=bound.source.table)
            self._pending += [pgoutput.encode_relation(relation), bytes([TABLE_START]) + key]
            for block, count in copy_out(snapshot.database, query):
                self._add(bound, block, count, start)
                counts = {"tables_done": done, "tables_total": len(queries), "rows_done": self._rows}
                progress = CopyProgress(table=name, rows_estimated=max(estimate, self._rows), **counts)
                self._supervisor.progressed(copying=not job.errand, copy=progress)
            self._pending.append(bytes([TABLE_END]) + key)
        self._framer.send_part(self._pending, ends=True)

    def start_digests(self, snapshot: Snapshot, job: CopyJob, held: ExitStack) -> None:
        """Marks the snapshot's position, and digests its tables in the background. `held` keeps it open until then."""
        mark = CopyStart(lsn=snapshot.lsn, tables={}, errand=job.errand)

        def digest() -> None:
            digests = {}
            # A table with no digest is compared by a copy, which meets the error again and reports it.
            with suppress(HeadraceError), held:
                for name, it in snapshot.tables.items():
                    if not it.facts.mapping:
                        rows = it.rows(snapshot.database)
                        digests[name] = digest_rows(
                            snapshot.database, it.facts.plain_columns, list(it.facts.generated), rows
                        )
            self._digested.append(mark.model_copy(update={"digests": digests}))

        threading.Thread(target=digest, name="digests", daemon=True).start()
        self._framer.send_part([messages.encode(COPY_START, mark)], ends=True)

    def send_finished_digests(self) -> None:
        while self._digested:
            self._framer.send_part([messages.encode(COPY_START, self._digested.pop())], ends=True)

    def _query(self, database: Database, published: Published, keys: Keys | None) -> tuple[BoundMapping, sql.Composed]:
        bound = self._masking.bind(published.table.relation(published.sent_columns))
        conditions: list[sql.Composable] = [published.rows(database)]
        if "I" in published.facts.skipped_opcodes:
            conditions.append(sql.SQL("false"))
        if keys:
            conditions.append(among(asked_columns(Comparisons(database), published.table, bound, keys), keys.rows))
        columns = sql.SQL(", ").join(sql.Identifier(column.name) for column in bound.source.columns)
        query = sql.SQL("SELECT {} FROM {}")
        return bound, query.format(columns, sql.SQL(" AND ").join(conditions))

    def _add(self, bound: BoundMapping, block: bytes, count: int, start: CopyStart) -> None:
        head = bytes([ROWS]) + bound.source.oid.to_bytes(4)
        if not bound.changes_rows:
            self._pending.append(head + block)
        else:
            mapped = []
            for seq, row in enumerate(from_copy_text(block, len(bound.source.columns)), self._rows + 1):
                try:
                    mapped.append(bound.map_row(row))
                except FormulaFailed as error:
                    # A later copy has another LSN and another order, so a row is known by its content.
                    digest = hashlib.sha256(self._failures.source_id.to_bytes(8) + to_copy_text([row])).hexdigest()
                    place = Place(start.commit, seq, f"row:{digest[:16]}")
                    marker = self._failures.skip_or_stop(error, bound, "I", None, row, None if start.errand else place)
                    self._pending += [head + to_copy_text(mapped), marker]
                    mapped = []
            self._pending.append(head + to_copy_text(mapped))
        self._rows += count
        if sum(map(len, self._pending)) >= BLOCK_BYTES // 2:
            self._framer.send_part(self._pending, ends=False)
            self._pending = []
