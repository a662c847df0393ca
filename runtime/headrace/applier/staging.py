"""Compares a copy of a table with the target's, on the target's own server, and mends the difference."""

from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import sql

from headrace.applier.compose import Sql, all_of, commas, compose, copy_in, slot, text_array
from headrace.applier.plans import Plan
from headrace.applier.rules import Key, Rule, to_key
from headrace.module.database import Database
from headrace.rows import Row, to_copy_text
from headrace.spec.commands import Difference

_FETCH_ROWS = 2_000
_FETCH_BYTES = 4 * 2**20
_SAMPLE = 1_000
_AT_DIFFERENCE = sql.SQL("(t.tableoid, t.ctid) = (d.part, d.place)")


class Staging:
    """Its temporary tables are shared by all the tables of a copy, so that their locks do not add up."""

    def __init__(self, database: Database, plan: Plan) -> None:
        self.rows = 0
        self._database = database
        self._plan = plan
        self._key = plan.compare_key or plan.written
        self._stage = self._text_table("rows", len(plan.columns))
        self._scope: Sql = sql.SQL("true")
        self._widest = 1
        database.execute(
            "CREATE TEMP TABLE IF NOT EXISTS headrace_differences (staged tid, part oid, place tid, key bytea)"
            " ON COMMIT DROP; TRUNCATE pg_temp.headrace_differences"
        )

    def add(self, text: bytes) -> None:
        rows = copy_in(self._database, compose("COPY {} FROM STDIN", self._stage).as_bytes(self._database), [text])
        self.rows += rows
        self._widest = max(self._widest, len(text) // max(rows, 1))

    def restrict(self, positions: list[int], keys: Sequence[Row]) -> None:
        """Leaves the target's other rows out of the comparison."""
        table = self._text_table("scope", len(positions))
        copy_in(self._database, compose("COPY {} FROM STDIN", table).as_bytes(self._database), [to_copy_text(keys)])
        columns = [self._plan.columns[at] for at in positions]
        same = all_of(column.equals("t", column.cast(slot(number))) for number, column in enumerate(columns))
        self._scope = compose("EXISTS (SELECT FROM {} s WHERE {})", table, same)

    def compare(self, with_extra_rows: bool) -> int:
        plan, table = self._plan, self._plan.table
        unique = plan.compare_key is not None and bool(table.primary_keys)

        def side(columns: str, rows: Sql, value: Any, scope: Sql) -> Sql:
            content = _digest(plan.texts(plan.written, value))
            key = _digest(plan.texts(self._key, value))
            # Rows that are alike pair off one to one.
            nth = sql.SQL("1") if unique else compose("row_number() OVER (PARTITION BY {} ORDER BY {})", key, content)
            return compose(
                "SELECT {}, {} AS key, {} AS nth, {} AS content FROM {} WHERE {}",
                sql.SQL(columns),
                key,
                nth,
                content,
                rows,
                scope,
            )

        self._database.execute("SET LOCAL enable_seqscan = on")
        statement = compose(
            "INSERT INTO pg_temp.headrace_differences SELECT staged, part, place, key FROM ({}) theirs"
            " {} JOIN ({}) ours USING (key, nth) WHERE theirs.content IS DISTINCT FROM ours.content",
            side("s.ctid AS staged", compose("{} s", self._stage), slot, sql.SQL("true")),
            sql.SQL("FULL" if with_extra_rows else "LEFT"),
            side("t.tableoid AS part, t.ctid AS place", compose("{} t", table.rows), None, self._scope),
        )
        found = self._database.execute(statement).rowcount
        self._database.execute("SET LOCAL enable_seqscan = off; ANALYZE pg_temp.headrace_differences")
        return found

    def explain(self, known: Iterator[list[Row]]) -> tuple[int, list[Difference]]:
        """How many differences none of the `known` rows accounts for, and a sample with those first."""
        plan, database = self._plan, self._database
        table = self._text_table("known", len(self._key))
        for page in known:
            copy_in(
                database,
                compose("COPY {} FROM STDIN", table).as_bytes(database),
                [to_copy_text([row[at] for at in self._key] for row in page)],
            )
        query = compose(
            "SELECT d.staged IS NULL, d.place IS NULL, explained, unexplained,"
            " CASE WHEN d.staged IS NULL THEN {ours} ELSE {theirs} END"
            " FROM (SELECT *, count(*) FILTER (WHERE NOT explained) OVER () AS unexplained FROM ("
            "     SELECT d.*, k.key IS NOT NULL AS explained FROM pg_temp.headrace_differences d"
            "     LEFT JOIN (SELECT DISTINCT {known_key} AS key FROM {known} s) k USING (key)) d"
            " ORDER BY explained LIMIT {sample}) d"
            " LEFT JOIN {stage} s ON s.ctid = d.staged LEFT JOIN {table} t ON {at}",
            ours=plan.texts(self._key),
            theirs=plan.texts(self._key, slot),
            known=table,
            sample=_SAMPLE,
            stage=self._stage,
            known_key=_digest(plan.texts(self._key, lambda at: slot(self._key.index(at)))),
            table=plan.table.rows,
            at=_AT_DIFFERENCE,
        )
        rows = database.execute(query).fetchall()
        names = [plan.columns[at].name for at in self._key]
        sample = [
            Difference(
                kind="extra" if extra else "missing" if missing else "different",
                key={name: text and text[:200] for name, text in zip(names, key, strict=True)},
                explained=explained,
            )
            for extra, missing, explained, _, key in rows
        ]
        return (rows[0][3] if rows else 0), sample

    def leaving_keys(self, rule: Rule) -> Iterator[list[Key]]:
        query = compose(
            "SELECT {} FROM {} t WHERE EXISTS (SELECT FROM pg_temp.headrace_differences d WHERE {})",
            commas(compose("({})::text", sql.SQL(it)) for it in rule.expressions),
            self._plan.table.rows,
            _AT_DIFFERENCE,
        )
        return ([to_key(row) for row in rows] for rows in self._open("leaving", query))

    def displace(
        self, archive: sql.Identifier, source_id: int, gradely_id: int
    ) -> list[Iterator[list[tuple[Any, ...]]]]:
        """Saves and removes every differing row of the target, so that no unique value stands in a newcomer's way.

        Returns the rows to insert: those that replace one, followed by its own columns' values, and then the new ones.
        """
        plan, table = self._plan, self._plan.table
        staged = [slot(at) for at in range(len(plan.columns))]
        source = compose("pg_temp.headrace_differences d JOIN {} s ON s.ctid = d.staged", self._stage)
        kept = [compose("{}::text", it.of("t")) for it in plan.own_columns]
        # A cursor keeps the view that it had when it was opened.
        replacing = self._open(
            "replacing",
            compose(
                "SELECT {} FROM {} JOIN {} t ON {} ORDER BY d.staged",
                commas(staged + kept),
                source,
                table.rows,
                _AT_DIFFERENCE,
            ),
        )
        new = self._open(
            "new", compose("SELECT {} FROM {} WHERE d.place IS NULL ORDER BY d.staged", commas(staged), source)
        )
        names = list(table.columns)
        self._database.execute(
            compose(
                "WITH gone AS (DELETE FROM {table} t USING pg_temp.headrace_differences d WHERE {at}"
                " RETURNING CASE WHEN d.staged IS NULL THEN 'removed' ELSE 'replaced' END,"
                " jsonb_object({names}::text[], {values}))"
                " INSERT INTO {archive} (source_id, gradely_id, table_schema, table_name, reason, row_data)"
                " SELECT {source_id}, {gradely_id}, {schema}, {name}, * FROM gone",
                table=table.rows,
                at=_AT_DIFFERENCE,
                names=names,
                values=text_array(sql.Identifier("t", it) for it in names),
                archive=archive,
                source_id=source_id,
                gradely_id=gradely_id,
                schema=table.name.schema,
                name=table.name.name,
            )
        )
        return [replacing, new]

    def _open(self, name: str, query: Sql) -> Iterator[list[tuple[Any, ...]]]:
        cursor = sql.Identifier(f"headrace_{name}")
        self._database.execute(compose("DECLARE {} NO SCROLL CURSOR FOR {}", cursor, query))
        fetch = compose("FETCH {} FROM {}", max(1, min(_FETCH_ROWS, _FETCH_BYTES // self._widest)), cursor)

        def pages() -> Iterator[list[tuple[Any, ...]]]:
            while rows := self._database.execute(fetch, prepare=False).fetchall():
                yield rows
            self._database.execute(compose("CLOSE {}", cursor), prepare=False)

        return pages()

    def _text_table(self, purpose: str, width: int) -> sql.Identifier:
        name = sql.Identifier("pg_temp", f"headrace_{purpose}_{width}")
        columns = commas(compose("{} text", sql.Identifier(f"c{at}")) for at in range(width))
        self._database.execute(
            compose("CREATE TEMP TABLE IF NOT EXISTS {0} ({1}) ON COMMIT DROP; TRUNCATE {0}", name, columns)
        )
        return name


def _digest(texts: Sql) -> Sql:
    return compose("sha256(array_send({}))", texts)
