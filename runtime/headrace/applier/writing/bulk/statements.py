"""The bulk path's statements. Each takes its rows as one text array for each column."""

from collections.abc import Callable, Iterable, Iterator

from psycopg import sql

from headrace.applier.planning.plans import Plan
from headrace.applier.target.tables import Check
from headrace.module.postgres.compose import Sql, all_of, commas, compose, joined, same_arrays, slot, unnested

Value = Callable[[int], Sql]


def built(plan: Plan, build: Callable[[Plan, list[int], Value], Sql], sent: list[int]) -> bytes:
    """`sent` are the positions of the columns that are passed."""
    name = (build, *sent)
    if name not in plan.statements:
        plan.statements[name] = build(plan, sent, lambda at: slot(sent.index(at))).as_bytes()
    return plan.statements[name]


def insert(plan: Plan, sent: list[int], value: Value) -> Sql:
    template = "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}"
    return compose(
        template, plan.table.identifier, plan.names(sent), commas(plan.casts(sent, value)), unnested(len(sent))
    )


def vet(plan: Plan, sent: list[int], _: Value) -> Sql:
    """A COPY that parses and checks rows without keeping them: only one that fails a check gets past the WHERE."""
    return compose(
        "COPY {} ({}) FROM STDIN WHERE {}", plan.table.identifier, plan.names(sent), any_fails(plan.table.checks)
    )


def not_surviving(plan: Plan, sent: list[int], value: Value) -> Sql:
    return compose("SELECT FROM {} WHERE NOT ({})", unnested(len(sent)), all_of(plan.survive(sent, value)))


def distinct_keys(plan: Plan, sent: list[int], value: Value) -> Sql:
    return compose("SELECT FROM {} GROUP BY {}", unnested(len(sent)), plan.canonical(sent, value))


def any_fails(checks: Iterable[Check]) -> Sql:
    return joined(" OR ", [sql.SQL("false"), *(compose("({}) IS FALSE", sql.SQL(it.expression)) for it in checks)])


def update(plan: Plan, sent: list[int], value: Value) -> Sql:
    # The target may hold an equal key under another text, which then gives way to the source's.
    kept = [at for at in plan.key if plan.columns[at].equality.is_exact]
    changing = [at for at in sent if at not in kept and at in plan.written and not plan.columns[at].always_identity]
    conditions = all_of([plan.match(value), *_guards(plan, sent, value)])
    if not changing:
        return compose("SELECT FROM {} t, {} WHERE {}", plan.table.rows, unnested(len(sent)), conditions)
    assignments = plan.assignments(changing, value)
    return compose("UPDATE {} t SET {} FROM {} WHERE {}", plan.table.rows, assignments, unnested(len(sent)), conditions)


def _guards(plan: Plan, sent: list[int], value: Value) -> Iterator[Sql]:
    """A unique value may change only to one that no row held before, or the statement's own order would matter."""

    def unchanged(positions: list[int]) -> Sql:
        return all_of(plan.columns[at].is_same(plan.columns[at].cast(value(at))) for at in positions)

    pinned = {
        plan.position[name]
        for constraint in plan.constraints
        if not constraint.on_new_rows
        for name in constraint.columns or ()
    }
    pinned |= {at for at in sent if plan.columns[at].always_identity}
    for index in plan.other_unique_indexes:
        keys = [plan.position.get(name, -1) for name in index.keys]
        if index.plain and set(keys) <= set(sent) & set(plan.written):
            yield compose("({} OR NOT {})", unchanged(keys), is_taken(plan, keys, value))
        else:
            pinned.update(plan.guarded)
    if positions := sorted(pinned.intersection(sent).difference(plan.key)):
        yield unchanged(positions)


def is_taken(plan: Plan, keys: list[int], value: Value) -> Sql:
    taken = all_of(plan.columns[at].equals("o", plan.columns[at].cast(value(at))) for at in keys)
    # The OFFSET keeps this one look-up for each row, where the planner might hash the whole table.
    return compose("EXISTS (SELECT FROM {} o WHERE {} OFFSET 0)", plan.table.rows, taken)


def delete(plan: Plan, sent: list[int], value: Value) -> Sql:
    """Returns each row's key for each of the plan's `referenced_by`."""
    keys = [plan.texts([plan.position[name] for name in constraint.columns or ()]) for constraint in plan.referenced_by]
    returning = compose(" RETURNING {}", commas(keys)) if keys else sql.SQL("")
    return compose(
        "DELETE FROM {} t USING {} WHERE {}{}", plan.table.rows, unnested(len(sent)), plan.match(value), returning
    )


def delete_by_value(plan: Plan, joinable: list[int]) -> Sql:
    """Removes, in one pass over the table, some copies of each row. After the key come each row's number and count."""
    width = len(plan.key)

    def value(at: int) -> Sql:
        return slot(plan.key.index(at))

    joins = [plan.columns[at].equals("t", plan.columns[at].cast(value(at))) for at in joinable]
    # With a cheap column to join on, the text of a whole row is made only for the rows that agree on it.
    texts = plan.texts(plan.key), plan.texts(plan.key, value)
    same = compose("pg_catalog.array_eq({}, {})", *texts) if joins else same_arrays(*texts)
    return compose(
        "WITH found AS MATERIALIZED (SELECT t.tableoid AS part, t.ctid AS place,"
        " pg_catalog.row_number() OVER (PARTITION BY {number}) <= {copies}::int8 AS goes"
        " FROM {table} t, {rows} WHERE {same})"
        " DELETE FROM {table} t USING found WHERE found.goes AND (t.tableoid, t.ctid) = (found.part, found.place)",
        table=plan.table.rows,
        rows=unnested(width + 2),
        number=slot(width),
        copies=slot(width + 1),
        same=all_of([*joins, same, *plan.survive(plan.key, value)]),
    )
