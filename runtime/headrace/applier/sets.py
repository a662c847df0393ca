"""The statements that write a table's folded rows, many at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from psycopg import InternalError, RawCursor, sql

from headrace.applier.compose import Sql, all_of, commas, compose, copy_in, joined, run_on_columns, slot, unnested
from headrace.applier.folding import Folded, NeedsOrder, guarded_positions
from headrace.applier.plans import PLAIN_TYPES, Plan
from headrace.applier.rules import Key, Rule, to_key
from headrace.module.database import Database
from headrace.stream.rows import NULL, UNCHANGED, Row, to_copy_text

_FIRST_USER_OID = 10_000


class Doubt(Exception):
    """Something did not go as it would on a sound target, so the careful path must decide."""


def check_foldable(plan: Plan, folded: Folded) -> None:
    """Raises NeedsOrder, before anything is written, for what the statements below cannot judge."""
    if not plan.written:
        raise NeedsOrder
    sent = {plan.columns[at].name for at in plan.written}
    for rule in plan.rules:
        if rule.columns is None or not sent.issuperset(rule.columns):
            raise NeedsOrder
        if folded.updates and any(
            UNCHANGED in map(itemgetter(plan.position[it]), folded.updates) for it in rule.columns
        ):
            raise NeedsOrder
    if folded.superseded:
        checked = {name for check in plan.table.checks for name in check.reads}
        if not checked <= sent or any(column.generated for column in plan.table.columns.values()):
            raise NeedsOrder
        if any(UNCHANGED in map(itemgetter(plan.position[str(it)]), folded.superseded) for it in checked):
            raise NeedsOrder


def write(database: Database, plan: Plan, folded: Folded) -> Iterator[tuple[Rule, list[Key]]]:
    """Yields the keys touched."""
    _vet(database, plan, folded.superseded)
    if folded.deletes and not plan.key_index:
        _delete_by_value(database, plan, folded.deletes)
    if folded.inserts:
        _copy(database, plan.copy_statement, plan, plan.written, folded.inserts)
    for sent, rows in _by_shape(plan, folded.updates):
        _expect(_run(database, plan, _update, sent, rows).rowcount, len(rows))
    if folded.deletes and plan.key_index:
        cursor = _run(database, plan, _delete, plan.key, folded.deletes)
        _expect(cursor.rowcount, len(folded.deletes))
        referenced = [rule for rule in plan.rules if not rule.on_new_rows]
        gone = cursor.fetchall() if referenced else []
        yield from ((rule, [to_key(row[at]) for row in gone]) for at, rule in enumerate(referenced))
    for rule in plan.rules:
        if rule.on_new_rows and rule.columns:
            columns = (map(itemgetter(plan.position[name]), folded.inserts + folded.updates) for name in rule.columns)
            yield rule, list(set(zip(*columns, strict=True)))


def _expect(found: int, wanted: int) -> None:
    if found != wanted:
        raise Doubt


def _by_shape(plan: Plan, rows: list[Row]) -> list[tuple[list[int], list[Row]]]:
    """Groups rows by which of their columns the source sent."""
    if not any(UNCHANGED in row for row in rows):
        return [(plan.written, rows)] if rows else []
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(at for at in plan.written if row[at] != UNCHANGED)].append(row)
    return [(list(sent), group) for sent, group in groups.items()]


def _copy(database: Database, statement: bytes, plan: Plan, positions: list[int], rows: list[Row]) -> int:
    text = to_copy_text(
        rows if len(positions) == len(plan.columns) else ([row[at] for at in positions] for row in rows)
    )
    if UNCHANGED in text:
        raise Doubt
    return copy_in(database, statement, [text])


def _vet(database: Database, plan: Plan, rows: list[Row]) -> None:
    """Has the target parse and check rows without keeping them: only one that fails gets past the WHERE."""
    if not rows:
        return
    if any(NULL in map(itemgetter(at), rows) for at in plan.written if plan.columns[at].not_null):
        raise Doubt
    alike = all(
        ours.type_oid == theirs.type_oid < _FIRST_USER_OID and theirs.type_modifier in (-1, ours.type_modifier)
        for ours, theirs in zip(plan.bound.output.columns, plan.columns, strict=True)
    )
    if alike and not plan.table.checks and database.info.parameter_status("server_encoding") == "UTF8":
        return
    failing = joined(
        " OR ", [sql.SQL("false"), *(compose("({}) IS FALSE", sql.SQL(it.expression)) for it in plan.table.checks)]
    )
    for sent, group in _by_shape(plan, rows):
        statement = compose("COPY {} ({}) FROM STDIN WHERE {}", plan.table.identifier, plan.names(sent), failing)
        try:
            _expect(_copy(database, statement.as_bytes(database), plan, sent, group), 0)
        except InternalError:
            # Some releases cannot run a COPY whose WHERE negates an operator, as a check's own text may.
            raise Doubt from None


_Builder = Callable[[Plan, list[int], Callable[[int], Sql]], Sql]


def _run(
    database: Database, plan: Plan, build: _Builder, sent: list[int], rows: list[Row]
) -> RawCursor[tuple[Any, ...]]:
    sent = sorted({*sent, *plan.key})
    name = (build, *sent)
    if name not in plan.statements:
        plan.statements[name] = build(plan, sent, lambda at: slot(sent.index(at))).as_bytes(database)
    columns = [list(map(itemgetter(at), rows)) for at in sent]
    if any(UNCHANGED in columns[sent.index(at)] for at in plan.key):
        raise Doubt
    return run_on_columns(database, plan.statements[name], columns)


def _update(plan: Plan, sent: list[int], value: Callable[[int], Sql]) -> Sql:
    changing = [at for at in sent if at not in plan.key and at in plan.written and not plan.columns[at].always_identity]
    conditions = all_of([plan.match(value), *_guards(plan, sent, value)])
    if not changing:
        return compose("SELECT FROM {} t, {} WHERE {}", plan.table.rows, unnested(len(sent)), conditions)
    assignments = commas(
        compose("{} = {}", plan.columns[at].identifier, plan.columns[at].cast(value(at))) for at in changing
    )
    return compose("UPDATE {} t SET {} FROM {} WHERE {}", plan.table.rows, assignments, unnested(len(sent)), conditions)


def _guards(plan: Plan, sent: list[int], value: Callable[[int], Sql]) -> Iterator[Sql]:
    """A unique value may change only to one that no row held before, or the statement's own order would matter."""

    def unchanged(positions: list[int]) -> Sql:
        return compose("{} = {}", plan.texts(positions), plan.texts(positions, value))

    pinned = {plan.position[name] for rule in plan.rules if not rule.on_new_rows for name in rule.columns or ()}
    pinned |= {at for at in sent if plan.columns[at].always_identity}
    guarded = guarded_positions(plan)
    for index in plan.table.indexes:
        if index.enforced and index is not plan.key_index:
            keys = [plan.position.get(name, -1) for name in index.keys]
            if index.plain and set(keys) <= set(sent) & set(plan.written):
                taken = all_of(plan.columns[at].equals("o", plan.columns[at].cast(value(at))) for at in keys)
                yield compose("({} OR NOT EXISTS (SELECT FROM {} o WHERE {}))", unchanged(keys), plan.table.rows, taken)
            else:
                pinned.update(guarded)
    if positions := sorted(pinned.intersection(sent).difference(plan.key)):
        yield unchanged(positions)


def _delete(plan: Plan, sent: list[int], value: Callable[[int], Sql]) -> Sql:
    keys = [
        plan.texts([plan.position[name] for name in rule.columns or ()]) for rule in plan.rules if not rule.on_new_rows
    ]
    returning = compose(" RETURNING {}", commas(keys)) if keys else sql.SQL("")
    return compose(
        "DELETE FROM {} t USING {} WHERE {}{}", plan.table.rows, unnested(len(sent)), plan.match(value), returning
    )


def _delete_by_value(database: Database, plan: Plan, rows: list[Row]) -> None:
    """One pass over the table removes as many copies of each row as the source did."""
    wanted = Counter(tuple(row[at] for at in plan.key) for row in rows)
    columns = [list(column) for column in zip(*wanted, strict=True)]
    width = len(columns)

    def value(at: int) -> Sql:
        return slot(plan.key.index(at))

    joins = [
        plan.columns[at].equals("t", plan.columns[at].cast(value(at)))
        for at, column in zip(plan.key, columns, strict=True)
        if plan.columns[at].type_oid in PLAIN_TYPES and NULL not in column
    ]
    # With a cheap column to join on, the text of a whole row is made only for the rows that agree on it.
    same = compose(
        "{} IS NOT DISTINCT FROM {}" if joins else "{} = {}", plan.texts(plan.key), plan.texts(plan.key, value)
    )
    statement = compose(
        "WITH found AS MATERIALIZED (SELECT t.tableoid AS part, t.ctid AS place,"
        " row_number() OVER (PARTITION BY {number}) <= {copies}::int8 AS goes FROM {table} t, {rows} WHERE {same})"
        " DELETE FROM {table} t USING found WHERE found.goes AND (t.tableoid, t.ctid) = (found.part, found.place)",
        table=plan.table.rows,
        rows=unnested(width + 2),
        number=slot(width),
        copies=slot(width + 1),
        same=all_of([*joins, same]),
    )
    columns += [[b"%d" % at for at in range(len(wanted))], [b"%d" % copies for copies in wanted.values()]]
    database.execute("SET LOCAL enable_seqscan = on")
    _expect(run_on_columns(database, statement.as_bytes(database), columns, prepare=False).rowcount, len(rows))
    database.execute("SET LOCAL enable_seqscan = off")
