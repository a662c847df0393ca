"""The conflict table, and how its records come to be closed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import RawCursor, sql
from psycopg.rows import dict_row

from headrace.applier.state.store import PROCESS_ID, RECORDS, RESOLUTIONS, MetadataStore
from headrace.applier.target.pipeline import StatementPipeline
from headrace.module.postgres.compose import Sql, all_of, commas, compose, unnested
from headrace.policy.errors.classify import error_code
from headrace.policy.errors.failed_change import FailedChange
from headrace.rows import Row
from headrace.spec.commands import Conflict, ConflictFilter, ConflictPage
from headrace.spec.tables import TableName

_KEY = sql.SQL("source_id, gradely_id, change_vector_seq")
_PAGE = 2_000
_TAKES_NO_ROW = sql.SQL("c.opcode <> 'T' AND c.vector_data -> 'old' IS NULL")


class ConflictTable:
    def __init__(self, store: MetadataStore) -> None:
        self._store = store
        self._database = store.database
        self._records = store.own(RECORDS)
        self._resolutions = store.own(RESOLUTIONS)

    def write(self, pipeline: StatementPipeline, rows: list[Row]) -> None:
        """A change that fails again takes the place of its earlier record, and is open again."""
        aborted = b"%d" % (self._store.position.aborted_at or 0)
        if again := [f"{int(row[0])}:{int(row[1])}" for row in rows if row[0] == aborted]:
            pipeline.run(compose("DELETE FROM {} c WHERE {}", self._resolutions, self.by_ids(again)).as_bytes())
        details = ["transaction_id", "table_schema", "table_name", "opcode", "error_code", "error_message"]
        details += ["error_handle_action", "vector_data", "process_id", "created_at"]
        statement = compose(
            "INSERT INTO {table} ({key}, {details}) SELECT {source}, c0::int8, c1::int4, c2::int8, c3, c4,"
            " c5, c6, c7, c8,"
            " c9::jsonb, {process}::uuid, clock_timestamp() AT TIME ZONE 'UTC' FROM {rows}"
            " ON CONFLICT ({key}) DO UPDATE SET ({details}) = ({excluded})",
            table=self._records,
            key=_KEY,
            details=commas(map(sql.Identifier, details)),
            excluded=commas(sql.Identifier("excluded", it) for it in details),
            source=self._source,
            process=str(PROCESS_ID),
            rows=unnested(10),
        )
        pipeline.run(statement.as_bytes(), zip(*rows, strict=True))

    def purge(self) -> None:
        for table in (self._records, self._resolutions):
            self._database.execute(compose("DELETE FROM {} c WHERE {}", table, self._ours))

    def close(self, which: Sql, resolution: str) -> None:
        """Closes the open records that match, and lowers their tables' counts of skipped changes."""
        statement = compose(
            "WITH open AS (SELECT {key}, vector_data ->> 'table' AS source, error_handle_action"
            " FROM {records} c WHERE {which}),"
            " closed AS (INSERT INTO {resolutions} ({key}, resolution)"
            " SELECT {key}, {resolution} FROM open ON CONFLICT DO NOTHING)"
            " SELECT source, count(*) FROM open WHERE error_handle_action = 'C' GROUP BY 1",
            key=_KEY,
            records=self._records,
            resolutions=self._resolutions,
            resolution=resolution,
            which=self._open(which),
        )
        for name, count in self._database.execute(statement).fetchall():
            if name in self._store.tables:
                state = self._store.edit(name)
                state.skipped = max(0, state.skipped - count)

    def close_table(self, name: str, resolution: str, with_removals: bool = True) -> None:
        """For a table that is equal to the source again, whatever became of its records.

        Where rows that only the target has went unchecked, a skipped change that took a row away stays open. So does
        whatever was skipped during the table's copy.
        """
        state, which = self._store.edit(name), self.by_source(name)
        fill, closing = state.fill, [which, *[_TAKES_NO_ROW] * (not with_removals)]
        if fill and fill.since:
            closing.append(compose("(c.error_handle_action = 'A' OR NOT {})", self.after(fill.since)))
        recent = state.ever_skipped - fill.skipped_before if fill else 0
        if state.skipped or state.copy_aborted or self._store.position.aborted_at:
            self.close(all_of(closing), resolution)
        older = self.count_open(which)[name] if state.skipped and not with_removals else 0
        state.skipped = max(older, min(recent, state.skipped))

    def count_open(self, which: Sql) -> Counter[str]:
        query = compose(
            "SELECT vector_data ->> 'table', count(*) FROM {} c WHERE {} GROUP BY 1", self._records, self._open(which)
        )
        return Counter(dict(self._database.execute(query).fetchall()))

    def open_pages(self, which: Sql) -> Iterator[list[Conflict]]:
        return self._pages(ConflictPage(limit=_PAGE), which)

    def discarded_pages(self, which: Sql) -> Iterator[list[Conflict]]:
        is_discarded = compose("EXISTS ({} AND r.resolution = 'discarded')", self._resolution)
        return self._pages(ConflictPage(limit=_PAGE, state="all"), all_of([which, is_discarded]))

    def _pages(self, page: ConflictPage, which: Sql) -> Iterator[list[Conflict]]:
        while found := self.page(page, which):
            yield found
            page.after = found[-1].id

    def page(self, page: ConflictPage, which: Sql | None = None) -> list[Conflict]:
        conditions = [self._ours, which or self.by_filter(page)]
        if page.state != "all":
            conditions.append(
                compose("EXISTS ({})" if page.state == "resolved" else "NOT EXISTS ({})", self._resolution)
            )
        if page.after:
            conditions.append(compose("({}) > ({}, {}, {})", _KEY, self._source, *_parse_id(page.after)))
        query = compose(
            "SELECT gradely_id || ':' || change_vector_seq AS id, table_schema, table_name, opcode, error_code,"
            " error_handle_action AS action, error_message AS message, created_at, vector_data AS vector,"
            " r.resolution, r.resolved_at"
            " FROM (SELECT * FROM {0} c WHERE {1} ORDER BY {2} LIMIT {3}) c LEFT JOIN {4} r USING ({2}) ORDER BY {2}",
            self._records,
            all_of(conditions),
            _KEY,
            page.limit,
            self._resolutions,
        )
        return list(map(_conflict, RawCursor(self._database, row_factory=dict_row).execute(query)))

    def by_filter(self, filter: ConflictFilter) -> Sql:
        conditions = [self.by_ids(filter.ids)] if filter.ids else []
        if filter.tables:
            names = (compose("({}, {})", *TableName.parse(it)) for it in filter.tables)
            conditions.append(compose("(c.table_schema, c.table_name) IN ({})", commas(names)))
        for column, letters in (("error_code", filter.error_codes), ("opcode", filter.opcodes)):
            if letters:
                conditions.append(compose("{} IN ({})", sql.Identifier("c", column), commas(map(sql.Literal, letters))))
        if filter.since:
            conditions.append(compose("c.created_at >= {}::timestamptz AT TIME ZONE 'UTC'", filter.since))
        return all_of(conditions)

    def by_ids(self, ids: Sequence[str]) -> Sql:
        pairs = commas(compose("({}::int8, {}::int8, {}::int4)", self._source, *_parse_id(it)) for it in ids)
        return compose("(c.source_id, c.gradely_id, c.change_vector_seq) IN (VALUES {})", pairs)

    @staticmethod
    def by_source(name: str) -> Sql:
        return compose("c.vector_data ->> 'table' = {}", name)

    @staticmethod
    def after(id: tuple[int, int]) -> Sql:
        return compose("(c.gradely_id, c.change_vector_seq) > ({}, {})", *id)

    @staticmethod
    def by_copy_abort(name: str) -> Sql:
        is_abort = sql.SQL("c.error_handle_action = 'A' AND mod(c.gradely_id, 2) = 1")
        return all_of([ConflictTable.by_source(name), is_abort])

    @staticmethod
    def by_abort(gradely_id: int) -> Sql:
        return compose("c.gradely_id = {} AND c.error_handle_action = 'A'", gradely_id)

    @property
    def _source(self) -> int:
        return self._store.records_id

    @property
    def _ours(self) -> Sql:
        return compose("c.source_id = {}", self._source)

    def _open(self, which: Sql) -> Sql:
        return all_of([self._ours, which, compose("NOT EXISTS ({})", self._resolution)])

    @property
    def _resolution(self) -> Sql:
        same = "(r.source_id, r.gradely_id, r.change_vector_seq) = (c.source_id, c.gradely_id, c.change_vector_seq)"
        return compose("SELECT FROM {} r WHERE {}", self._resolutions, sql.SQL(same))


def conflict_row(failed: FailedChange, vector: bytes) -> Row:
    commit, failure = failed.commit, failed.failure
    code, message = error_code(failure.type, failure.subtype), f"{failed.summary} {failure.detail}".strip()
    fields = (commit.lsn, failed.seq % 2**31, commit.xid, *failed.destination, failed.opcode, code, message)
    return [*map(str.encode, map(str, fields)), failed.action[0].encode(), vector]


def _parse_id(text: str) -> tuple[int, int]:
    gradely_id, _, seq = text.partition(":")
    if not (gradely_id.isdecimal() and seq.isdecimal() and int(gradely_id) < 2**63 and int(seq) < 2**31):
        raise ValueError(f"{text!r} is not a record's id; `headrace conflicts list` shows them, such as 24519960:1.")
    return int(gradely_id), int(seq)


def _conflict(row: dict[str, Any]) -> Conflict:
    times = {it: row[it] and f"{row[it].isoformat(timespec='seconds')}Z" for it in ("created_at", "resolved_at")}
    return Conflict.model_validate(row | times | {"table": str(TableName(row["table_schema"], row["table_name"]))})
