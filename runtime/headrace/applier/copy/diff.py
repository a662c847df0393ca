"""Compares a copy of a table with the target's, on the target's own server, and mends the difference."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from headrace.applier.constraints.constraint import Constraint, Key, to_key
from headrace.applier.copy.stage import Stage
from headrace.applier.planning.failures import refused, with_enum_advice
from headrace.applier.planning.plans import Plan
from headrace.applier.target.search_path import users_path
from headrace.applier.target.tables import TargetColumn
from headrace.module.postgres.compose import Sql, all_of, commas, compose, slot, text_array
from headrace.module.postgres.database import Database
from headrace.policy.errors.classify import is_data_error
from headrace.rows import Row, to_copy_text
from headrace.spec.commands import Difference

_FETCH_ROWS = 2_000
_FETCH_BYTES = 4 * 2**20
SAMPLE = 1_000
_AT_DIFFERENCE = sql.SQL("(t.tableoid, t.ctid) = (d.part, d.place)")

Pages = Iterator[list[tuple[Any, ...]]]


class Counts(NamedTuple):
    differences: int
    extra: int
    missing: int


class Misfit(Exception):
    def __init__(self, sql_state: str, column: TargetColumn | None) -> None:
        failure = refused(sql_state, "", column.name if column else "", "", False)
        self.failure = with_enum_advice(failure, column.type) if column else failure


class TableDiff:
    def __init__(self, database: Database, plan: Plan, stage: Stage, scope: Sql) -> None:
        """`scope` gives the target's rows that are compared, as `t`."""
        self.rows = stage.rows
        self._database = database
        self._plan = plan
        self._key = plan.compare_key or plan.written
        self._stage = stage.name
        self._scope = scope
        self._widest = stage.widest
        database.execute(
            "CREATE TEMP TABLE IF NOT EXISTS headrace_differences (staged tid, part oid, place tid, key bytea)"
            " ON COMMIT DROP; CREATE TEMP TABLE IF NOT EXISTS headrace_displaced (staged tid, row_data jsonb)"
            " ON COMMIT DROP; TRUNCATE pg_temp.headrace_differences, pg_temp.headrace_displaced"
        )

    def restrict(self, rows: Sequence[Row]) -> None:
        """For a table with no key: leaves all rows but those like these out of the comparison, on both sides."""
        wanted = compose("SELECT {} FROM {} s", self._key_of(self._own_slot), self._keys_table([rows]))
        self._scope = compose("{} t WHERE {} IN ({})", self._plan.table.rows, self._key_of(), wanted)
        template = "DELETE FROM {} s WHERE NOT EXISTS (SELECT FROM ({}) w(key) WHERE w.key = {})"
        self._run(compose(template, self._stage, wanted, self._key_of(slot)))

    def compare(self, unwanted: Sequence[TargetColumn] = ()) -> None:
        """A row with a value in an `unwanted` column differs. Raises Misfit if a text is not of its column's type."""
        plan, table = self._plan, self._plan.table
        primary = next((it.keys for it in table.indexes if it.primary), [])
        unique = (
            bool(primary)
            and primary == [plan.columns[at].name for at in plan.compare_key or ()]
            and set(plan.key) <= set(self._key)
            and bool(plan.key)
            and not plan.bound.computed & set(primary)
            and all(map(plan.is_exact, self._key))
        )

        def side(columns: str, rows: Sql, value: Callable[[int], Sql] | None) -> Sql:
            content, key = _digest(plan.texts(plan.written, value)), self._key_of(value)
            if value and (tests := plan.survive(plan.written, value)):
                # What the target's type would make of such a value is not that value.
                content = compose("CASE WHEN {} THEN {} ELSE '' END", all_of(tests), content)
            if unwanted and not value:
                blank = compose("pg_catalog.num_nonnulls({}) = 0", commas(it.of("t") for it in unwanted))
                content = compose("CASE WHEN {} THEN {} ELSE 'x' END", blank, content)
            # Rows that are alike pair off one to one.
            nth = (
                sql.SQL("1")
                if unique
                else compose("pg_catalog.row_number() OVER (PARTITION BY {} ORDER BY {})", key, content)
            )
            template = "SELECT {}, {} AS key, {} AS nth, {} AS content FROM {}"
            return compose(template, sql.SQL(columns), key, nth, content, rows)

        statement = compose(
            "INSERT INTO pg_temp.headrace_differences SELECT staged, part, place, key FROM ({}) theirs"
            " FULL JOIN ({}) ours USING (key, nth) WHERE theirs.content IS DISTINCT FROM ours.content",
            side("s.ctid AS staged", compose("{} s", self._stage), slot),
            side("t.tableoid AS part, t.ctid AS place", self._scope, None),
        )
        self._run(statement)
        self._database.execute("ANALYZE pg_temp.headrace_differences")

    def distrust(self) -> None:
        """In place of a comparison: each of the target's rows is to be replaced by itself."""
        plan = self._plan
        statement = compose(
            "INSERT INTO {stage} SELECT {values} FROM {scope};"
            " INSERT INTO pg_temp.headrace_differences SELECT staged, part, place FROM"
            " (SELECT s.ctid AS staged, {theirs} AS key,"
            " row_number() OVER (PARTITION BY {theirs}) AS nth FROM {stage} s) s"
            " JOIN (SELECT t.tableoid AS part, t.ctid AS place, {ours} AS key,"
            " row_number() OVER (PARTITION BY {ours}) AS nth FROM {scope}) t USING (key, nth)",
            stage=self._stage,
            values=commas(compose("{}::text", it.of("t")) for it in plan.columns),
            scope=self._scope,
            theirs=self._key_of(slot),
            ours=self._key_of(),
        )
        self._execute(statement)

    def count(self) -> Counts:
        query = (
            "SELECT count(*), count(*) FILTER (WHERE staged IS NULL), count(*) FILTER (WHERE place IS NULL)"
            " FROM pg_temp.headrace_differences"
        )
        return Counts(*self._database.execute(query, prepare=False).fetchall()[0])

    def pair_by(self, positions: list[int]) -> None:
        """Takes a missing row and an extra one for the same row, if they are alike in these columns."""
        plan = self._plan
        template = (
            "SELECT d.ctid AS entry, {0}, {1} AS alike, pg_catalog.row_number() OVER (PARTITION BY {1}) AS nth FROM {2}"
        )
        differences = sql.SQL("pg_temp.headrace_differences d")
        missing = compose("{} JOIN {} s ON s.ctid = d.staged WHERE d.place IS NULL", differences, self._stage)
        extra = compose("{} JOIN {} t ON {} WHERE d.staged IS NULL", differences, plan.table.rows, _AT_DIFFERENCE)
        statement = compose(
            "WITH pairs AS (SELECT m.entry, m.staged, e.entry AS extra FROM ({}) m JOIN ({}) e USING (alike, nth)),"
            " taken AS (DELETE FROM {differences} USING pairs WHERE d.ctid = pairs.entry)"
            " UPDATE {differences} SET staged = pairs.staged FROM pairs WHERE d.ctid = pairs.extra",
            compose(template, sql.SQL("d.staged"), _digest(plan.texts(positions, slot)), missing),
            compose(template, sql.SQL("d.place"), _digest(plan.texts(positions)), extra),
            differences=differences,
        )
        self._run(statement)

    def ignore(self, *, extra: bool = False, missing: bool = False, different: bool = False) -> int:
        """Returns how many differences that was."""
        statement = (
            "DELETE FROM pg_temp.headrace_differences"
            " WHERE CASE WHEN staged IS NULL THEN %s WHEN place IS NULL THEN %s ELSE %s END"
        )
        return self._database.execute(statement, [extra, missing, different], prepare=False).rowcount

    def blank_extra_rows(self, columns: Sequence[TargetColumn]) -> bool:
        """Returns False, and changes nothing, if the table does not allow that."""
        template = "UPDATE {} t SET {} FROM pg_temp.headrace_differences d WHERE d.staged IS NULL AND {}"
        blanks = commas(compose("{} = NULL", it.identifier) for it in columns)
        return not self._data_error(compose(template, self._plan.table.rows, blanks, _AT_DIFFERENCE))

    def spare(self, rows: Iterable[Row]) -> None:
        """These rows of the source could not be staged, so the target's rows with their keys are not extra."""
        table = self._keys_table([rows])
        template = "DELETE FROM pg_temp.headrace_differences WHERE staged IS NULL AND key IN (SELECT {} FROM {} s)"
        self._run(compose(template, self._key_of(self._own_slot), table))

    def ignore_known(self, known: Iterable[list[Row]]) -> int:
        """Returns how many differences have the key of one of these rows."""
        template = "DELETE FROM pg_temp.headrace_differences WHERE key IN (SELECT {} FROM {} s)"
        return self._execute(compose(template, self._key_of(self._own_slot), self._keys_table(known))).rowcount

    def explain(self, known: Iterator[list[Row]]) -> tuple[int, list[Difference]]:
        """How many differences none of the `known` rows accounts for, and a sample with those first."""
        plan = self._plan
        table = self._keys_table(known)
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
            sample=SAMPLE,
            stage=self._stage,
            known_key=self._key_of(self._own_slot),
            table=plan.table.rows,
            at=_AT_DIFFERENCE,
        )
        rows = self._execute(query).fetchall()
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

    def leaving_keys(self, constraint: Constraint, with_replaced: bool) -> Iterator[list[Key]]:
        query = compose(
            "SELECT {} FROM {} t WHERE EXISTS (SELECT FROM pg_temp.headrace_differences d WHERE {}"
            " AND ({} OR d.staged IS NULL))",
            commas(compose("({})::text", sql.SQL(it)) for it in constraint.expressions),
            self._plan.table.rows,
            _AT_DIFFERENCE,
            with_replaced,
        )
        return ([to_key(row) for row in rows] for rows in self._open("leaving", query))

    def take_back(self, archived: Sql) -> None:
        """Of the archived rows, the latest with a missing row's key counts as displaced by that row, here and now."""
        key = self._key_of(lambda at: compose("(a.row_data ->> {}::text)", self._plan.columns[at].name))
        statement = compose(
            "WITH former AS (SELECT DISTINCT ON (d.staged) d.staged, a.ctid AS entry, a.row_data"
            " FROM pg_temp.headrace_differences d, {archived} AND d.place IS NULL AND a.reason = 'replaced'"
            " AND d.key = {key} ORDER BY d.staged, a.displaced_at DESC),"
            " taken AS (DELETE FROM {archived} AND a.ctid = ANY (ARRAY(SELECT entry FROM former)))"
            " INSERT INTO pg_temp.headrace_displaced SELECT staged, row_data FROM former",
            archived=archived,
            key=key,
        )
        self._run(statement)

    def displace(self, own: Sequence[TargetColumn], secret: Sequence[str]) -> tuple[Pages, Pages]:
        """Removes every differing row of the target, so that no unique value stands in a newcomer's way.

        Returns the rows to insert, each led by its place in the stage: those that replace one, followed by its
        `own` columns' values, and then the new ones. The values of `secret` columns are not kept.
        """
        plan, table = self._plan, self._plan.table
        names = [it for it in table.columns if it not in secret]
        self._execute(
            compose(
                "WITH gone AS (DELETE FROM {table} t USING pg_temp.headrace_differences d WHERE {at}"
                " RETURNING d.staged, pg_catalog.jsonb_object({names}::text[], {values}))"
                " INSERT INTO pg_temp.headrace_displaced TABLE gone",
                table=table.rows,
                at=_AT_DIFFERENCE,
                names=names,
                values=text_array(sql.Identifier("t", it) for it in names),
            )
        )
        staged = [sql.SQL("d.staged::text"), *(slot(at) for at in range(len(plan.columns)))]
        kept = [compose("row_data ->> {}::text", it.name) for it in own]
        template = (
            "SELECT {} FROM pg_temp.headrace_differences d JOIN {} s ON s.ctid = d.staged"
            " LEFT JOIN pg_temp.headrace_displaced USING (staged) WHERE (row_data IS NULL) = {} ORDER BY d.staged"
        )
        replacing = self._open("replacing", compose(template, commas(staged + kept), self._stage, False))
        return replacing, self._open("new", compose(template, commas(staged), self._stage, True))

    def displaced_by(self, places: list[str], own: Sequence[TargetColumn]) -> Pages:
        """The rows that gave way to those at these places, in the shape in which `displace` gave those."""
        values = commas(compose("row_data ->> {}::text", it.name) for it in [*self._plan.columns, *own])
        template = "SELECT staged::text, {} FROM pg_temp.headrace_displaced WHERE staged = ANY ({}::tid[])"
        return self._open("displaced", compose(template, values, places))

    def archive(self, archive: sql.Identifier, source_id: int, gradely_id: int, put_back: list[str]) -> None:
        statement = compose(
            "INSERT INTO {} (source_id, gradely_id, table_schema, table_name, reason, row_data)"
            " SELECT {}, {}, {}, {}, CASE WHEN staged IS NULL THEN 'removed' ELSE 'replaced' END, row_data"
            " FROM pg_temp.headrace_displaced WHERE (staged = ANY ({}::tid[])) IS NOT TRUE",
            archive,
            source_id,
            gradely_id,
            *self._plan.table.name,
            put_back,
        )
        self._database.execute(statement)

    def archive_only(self, places: list[str]) -> None:
        """The other displaced rows are back in the table as they were."""
        template = "DELETE FROM pg_temp.headrace_displaced WHERE staged <> ALL ({}::tid[])"
        self._database.execute(compose(template, places), prepare=False)
        self._database.execute("UPDATE pg_temp.headrace_displaced SET staged = NULL", prepare=False)

    def _keys_table(self, pages: Iterable[Iterable[Row]]) -> sql.Identifier:
        return self._fill("known", len(self._key), ([[row[at] for at in self._key] for row in it] for it in pages))

    def _own_slot(self, at: int) -> Sql:
        """For a table of keys alone."""
        return slot(self._key.index(at))

    def _key_of(self, value: Callable[[int], Sql] | None = None) -> Sql:
        plan = self._plan
        return _digest(plan.canonical(self._key, value) if plan.compare_key else plan.texts(self._key, value))

    def _run(self, statement: Sql) -> None:
        """For a statement that reads the staged texts as the target's types."""
        if state := self._data_error(statement):
            probes = (
                compose("SELECT pg_catalog.count(({})::text) FROM {} s", it, self._stage)
                for it in self._plan.casts(self._plan.written, slot)
            )
            at = next((at for at, it in zip(self._plan.written, probes, strict=True) if self._data_error(it)), None)
            raise Misfit(state, None if at is None else self._plan.columns[at])

    def _data_error(self, statement: Sql) -> str | None:
        try:
            with self._database.transaction():
                self._database.execute("SET LOCAL enable_seqscan = on")
                self._execute(statement)
                self._database.execute("SET LOCAL enable_seqscan = off")
        except psycopg.Error as error:
            if not is_data_error(error.sqlstate):
                raise
            return error.sqlstate
        return None

    def _execute(self, statement: Sql) -> psycopg.Cursor[tuple[Any, ...]]:
        """For a statement about the table itself."""
        with users_path(self._database, self._plan.table.runs_users_code):
            return self._database.execute(statement.as_bytes(self._database), prepare=False)

    def _fill(self, purpose: str, width: int, pages: Iterable[Sequence[Row]]) -> sql.Identifier:
        stage = Stage.for_transaction(self._database, purpose, width)
        for page in pages:
            stage.add(self._database, to_copy_text(page))
        return stage.name

    def _open(self, name: str, query: Sql) -> Pages:
        cursor = sql.Identifier(f"headrace_{name}")
        self._execute(compose("DECLARE {} NO SCROLL CURSOR FOR {}", cursor, query))
        fetch = compose("FETCH {} FROM {}", max(1, min(_FETCH_ROWS, _FETCH_BYTES // self._widest)), cursor)

        def pages() -> Pages:
            while rows := self._database.execute(fetch, prepare=False).fetchall():
                yield rows
            self._database.execute(compose("CLOSE {}", cursor), prepare=False)

        return pages()


def _digest(texts: Sql) -> Sql:
    return compose("pg_catalog.sha256(pg_catalog.array_send({}))", texts)
