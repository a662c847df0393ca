"""The PL/pgSQL function of the row-by-row path, which applies changes one by one on the server.

Each change has a subtransaction, so one that fails leaves no trace. Given the ends of the transactions, the function
also checks the constraints at each, and tries the transaction again without the changes to blame. It decides nothing
else: it reports every failure of every try, and the handlers are asked afterwards.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from psycopg import sql

from headrace.applier.constraints.constraint import Constraint
from headrace.applier.planning.batches import Truncation
from headrace.applier.planning.failures import WOULD_BE_CUT
from headrace.applier.planning.plans import Plan
from headrace.module.postgres.compose import Sql, all_of, commas, compose, joined, text_array
from headrace.policy.errors.classify import DATA_CLASSES, MISSING_PRIVILEGE
from headrace.stream.pgoutput import DELETE, INSERT

FAILED, BAD_FORMULA, BLAMED, TOUCHED, LEFT, ABSENT, INCOMPLETE = "fxbtlai"
PATIENT_TRIES = 3
"""After this many tries, the changes that would each be blamed in turn are blamed at once."""
CALL = b"SELECT * FROM pg_temp.headrace_apply($1::int4[], $2::int4[], $3::text[], $4::int4[])"


class Operation(NamedTuple):
    """Its values are the old key, unless it is an insert, and then the columns in `sent`."""

    plan: Plan
    kind: int
    sent: tuple[int, ...]

    @property
    def key(self) -> list[int]:
        return [] if self.kind == INSERT else self.plan.key

    def old(self, at: int) -> Sql:
        return compose("hr.v[hr.b + {}]", self.key.index(at))

    def new(self, at: int) -> Sql:
        return compose("hr.v[hr.b + {}]", len(self.key) + self.sent.index(at))


_FUNCTION = """
CREATE OR REPLACE FUNCTION pg_temp.headrace_apply(operations int4[], offsets int4[], texts text[], ends int4[])
RETURNS TABLE (vector int4, try int4, event text, rule int4, report text[]) LANGUAGE plpgsql AS {}
"""
_BODY = """
#variable_conflict use_column
<<hr>>
DECLARE
    op int4[] := operations; at int4[] := offsets; v text[] := texts;
    o int4; b int4; first int4 := 1; last int4; n int4; computing bool := false; sink text; part oid; place tid;
    before text[]; after text[]; key text[]; name text; col text; detail text;
    truncated bool; was_left bool; blamable int8; touchers int4[];
    touched_rule int4[]; touched_by int4[]; touched_key text[]; -- A change that takes its key away is negative.
    bad_rule int4[]; bad_by int4[]; bad_group text[]; bad_count int8[];
BEGIN
    FOREACH last IN ARRAY coalesce(ends, ARRAY[pg_catalog.cardinality(op)]) LOOP
        try := 0; truncated := false;
        LOOP
            n := 0;
            BEGIN
                FOR i IN first .. last LOOP
                    o := op[i];
                    CONTINUE WHEN o = 0;
                    b := at[i]; vector := i;
                    BEGIN
                        {operations}
                    EXCEPTION WHEN OTHERS THEN
                        IF left(SQLSTATE, 2) <> ALL ({data_classes}) OR SQLSTATE = {missing_privilege} THEN
                            RAISE;
                        END IF;
                        GET STACKED DIAGNOSTICS name = CONSTRAINT_NAME, col = COLUMN_NAME, detail = PG_EXCEPTION_DETAIL,
                            sink = PG_DATATYPE_NAME;
                        IF SQLSTATE IN ('23502', '23514') THEN detail := ''; END IF; -- It only repeats the row.
                        event := CASE WHEN computing THEN {bad_formula} ELSE {failed} END;
                        IF col = '' AND (left(SQLSTATE, 2) = '22' OR sink <> '') THEN
                            BEGIN {probes} col := ''; EXCEPTION WHEN OTHERS THEN END;
                        END IF;
                        report := ARRAY[SQLSTATE, name, col, left(SQLERRM || '. ' || detail, 1000)];
                        computing := false;
                        RETURN NEXT;
                    END;
                END LOOP;
                EXIT WHEN n = 0;
                IF ends IS NULL THEN
                    FOR j IN 1 .. n LOOP
                        event := CASE WHEN touched_by[j] > 0 THEN {touched} ELSE {left} END;
                        rule := touched_rule[j]; vector := abs(touched_by[j]); report := touched_key[j]::text[];
                        RETURN NEXT;
                    END LOOP;
                    EXIT;
                END IF;
                bad_by := '{{}}'; bad_rule := '{{}}'; bad_group := '{{}}'; bad_count := '{{}}';
                FOR o, sink, touchers, was_left IN
                    SELECT r, k, pg_catalog.array_agg(by) FILTER (WHERE by > 0), min(by) < 0 OR hr.truncated
                    FROM ROWS FROM (pg_catalog.unnest(touched_rule[:n]), pg_catalog.unnest(touched_key[:n]),
                                    pg_catalog.unnest(touched_by[:n])) u(r, k, by)
                    GROUP BY r, k HAVING max(by) > 0
                LOOP
                    key := sink::text[];
                    {constraints}
                    CONTINUE WHEN blamable = 0;
                    FOREACH vector IN ARRAY touchers LOOP
                        bad_by := pg_catalog.array_append(bad_by, vector);
                        bad_rule := pg_catalog.array_append(bad_rule, o);
                        bad_group := pg_catalog.array_append(bad_group, sink);
                        bad_count := pg_catalog.array_append(bad_count, blamable);
                    END LOOP;
                END LOOP;
                EXIT WHEN pg_catalog.cardinality(bad_by) = 0;
                RAISE SQLSTATE 'HR001';
            EXCEPTION WHEN SQLSTATE 'HR001' THEN
                event := {blamed}; report := NULL;
                FOR vector, rule IN SELECT by, r FROM (
                    SELECT by, r, pg_catalog.rank() OVER latest AS nth, min(most) OVER latest AS most
                    FROM ROWS FROM (pg_catalog.unnest(bad_group), pg_catalog.unnest(bad_by),
                                    pg_catalog.unnest(bad_rule), pg_catalog.unnest(bad_count)) u(k, by, r, most)
                    WINDOW latest AS (PARTITION BY k ORDER BY by DESC)
                ) u WHERE nth = 1 OR try >= {patient_tries} AND nth <= most LOOP
                    op[vector] := 0;
                    RETURN NEXT;
                END LOOP;
                try := try + 1;
            END;
        END LOOP;
        first := last + 1;
    END LOOP;
END
"""


def function_source(operations: Sequence[Operation | Truncation], constraints: Sequence[Constraint]) -> Sql:
    """Operations and constraints are numbered from 1, in the order given."""
    numbers = {constraint: number for number, constraint in enumerate(constraints, 1)}
    statements = [_truncation(it) if isinstance(it, Truncation) else _statements(it, numbers) for it in operations]
    body = compose(
        _BODY,
        operations=_dispatch(statements, 1),
        probes=_dispatch([sql.SQL("") if isinstance(it, Truncation) else _probes(it) for it in operations], 1),
        constraints=_dispatch([_check(constraint) for constraint in constraints], 1),
        data_classes=compose("ARRAY[{}]", commas(map(sql.Literal, DATA_CLASSES))),
        missing_privilege=MISSING_PRIVILEGE,
        failed=FAILED,
        bad_formula=BAD_FORMULA,
        blamed=BLAMED,
        touched=TOUCHED,
        left=LEFT,
        patient_tries=PATIENT_TRIES,
    )
    return compose(_FUNCTION, body.as_string())


def truncate_statements(truncation: Truncation) -> list[sql.Composed]:
    tables = [it.table.rows for it in truncation.routes if isinstance(it, Plan)]
    if truncation.by_delete:
        return [compose("DELETE FROM {}", it) for it in tables]
    return [compose("TRUNCATE {}", commas(tables))]


def _truncation(truncation: Truncation) -> Sql:
    return compose("{}; truncated := true;", joined("; ", truncate_statements(truncation)))


def _dispatch(branches: Sequence[Sql], first: int) -> Sql:
    """A binary search on `o`, since a CASE would try a thousand tables one after another."""
    if len(branches) <= 1:
        return branches[0] if branches else sql.SQL("NULL;")
    half = len(branches) // 2
    lower, upper = _dispatch(branches[:half], first), _dispatch(branches[half:], first + half)
    return compose("IF o < {} THEN {} ELSE {} END IF;", first + half, lower, upper)


def _check(constraint: Constraint) -> Sql:
    key = [compose("hr.key[{}]", at + 1) for at in range(len(constraint.types))]
    blamable = constraint.blamable(key, sql.SQL("hr.was_left"))
    return compose("blamable := {}; IF blamable > 0 THEN sink := {}; END IF;", blamable, constraint.group(key))


def _probes(operation: Operation) -> Sql:
    """PostgreSQL's error about a value names no column, so each that could be at fault is tried by itself."""
    plan = operation.plan
    template = "col := {}; DECLARE probe {} := {}; BEGIN END;"
    columns = [(plan.columns[at], operation.new(at)) for at in operation.sent]
    columns += [(plan.columns[at], operation.old(at)) for at in operation.key]
    refusable = [(it, value) for it, value in columns if plan.may_be_refused(plan.position[it.name])]
    return joined(" ", (compose(template, it.name, sql.SQL(it.type_name), it.cast(value)) for it, value in refusable))


def _statements(operation: Operation, numbers: dict[Constraint, int]) -> Sql:
    (plan, kind, sent), new = operation, operation.new
    computed = [at for at in sent if plan.columns[at].name in plan.bound.computed]
    steps: list[Sql] = [
        compose("computing := true; sink := {}::text; computing := false;", it) for it in plan.casts(computed, new)
    ]
    refusal = (
        "IF NOT ({}) THEN RAISE SQLSTATE {} USING COLUMN = {}, MESSAGE = 'The value would not be stored whole'; END IF;"
    )
    steps += [
        compose(refusal, test, WOULD_BE_CUT, plan.columns[at].name) for at in sent for test in plan.survive([at], new)
    ]
    row = plan.match(operation.old) if kind != INSERT else sql.SQL("")
    if kind != INSERT and not plan.key_index:
        # One change is one row, even where rows are alike. Finding it may take a scan, so that is done once.
        find = "SELECT t.tableoid, t.ctid INTO hr.part, hr.place FROM {} t WHERE {} LIMIT 1;"
        steps.append(compose(find, plan.table.rows, row))
        row = sql.SQL("t.ctid = hr.place AND t.tableoid = hr.part")
    keys = text_array(sql.SQL(it) for constraint in plan.constraints for it in constraint.expressions)
    returning = compose(" RETURNING {} INTO hr.after;", keys) if plan.constraints else sql.SQL(";")
    if plan.constraints:
        steps.append(sql.SQL("before := NULL; after := NULL;"))
    if plan.constraints and kind != INSERT:
        steps.append(compose("SELECT {} INTO hr.before FROM {} t WHERE {};", keys, plan.table.rows, row))
    absent = compose("event := {}; RETURN NEXT;", ABSENT)
    if kind == INSERT:
        steps.append(_insert(plan, list(sent), new) + returning)
    elif kind == DELETE:
        steps.append(compose("DELETE FROM {} t WHERE {}; IF NOT FOUND THEN {} END IF;", plan.table.rows, row, absent))
    else:
        upsert = _insert(plan, list(sent), new) + returning + absent
        otherwise = upsert if len(sent) == len(plan.written) else compose("event := {}; RETURN NEXT;", INCOMPLETE)
        steps.append(
            compose("{} IF NOT FOUND THEN {} END IF;", _update(plan, list(sent), row, new, returning), otherwise)
        )
    return joined("\n", steps + _touches(plan, kind, numbers))


def _insert(plan: Plan, sent: list[int], new: Callable[[int], Sql]) -> sql.Composed:
    if not sent:
        return compose("INSERT INTO {} DEFAULT VALUES", plan.table.identifier)
    template = "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})"
    return compose(template, plan.table.identifier, plan.names(sent), commas(plan.casts(sent, new)))


def _update(plan: Plan, sent: list[int], row: Sql, new: Callable[[int], Sql], returning: Sql) -> Sql:
    table = plan.table
    fixed = [at for at in sent if plan.columns[at].always_identity]
    found = all_of([row, *(plan.columns[at].equals("t", plan.columns[at].cast(new(at))) for at in fixed)])
    changing = [at for at in sent if at not in fixed]
    update = compose("PERFORM FROM {} t WHERE {}; after := before;", table.rows, found)
    if changing:
        update = compose("UPDATE {} t SET {} WHERE {}{}", table.rows, plan.assignments(changing, new), found, returning)
    if not fixed:
        return update
    # No UPDATE can set an identity column that is GENERATED ALWAYS, so the row is taken out and put back.
    stored = [it for it in table.columns.values() if not it.generated]
    values = (it.cast(new(at)) if (at := plan.position.get(it.name, -1)) in sent else it.of("gone") for it in stored)
    return compose(
        "{} IF NOT FOUND THEN WITH gone AS (DELETE FROM {} t WHERE {} RETURNING t.*)"
        " INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM gone{} END IF;",
        update,
        table.rows,
        row,
        table.identifier,
        commas(it.identifier for it in stored),
        commas(values),
        returning,
    )


def _touches(plan: Plan, kind: int, numbers: dict[Constraint, int]) -> list[Sql]:
    template = (
        "IF {side} IS NOT NULL AND pg_catalog.array_eq(after{span}, before{span}) IS NOT TRUE THEN n := n + 1;"
        " touched_rule[n] := {constraint}; touched_by[n] := {by}; touched_key[n] := {side}{span}::text; END IF;"
    )
    notes: list[Sql] = []
    start = 1
    for constraint in plan.constraints:
        span = compose("[{}:{}]", start, start + len(constraint.expressions) - 1)
        start += len(constraint.expressions)
        sides = [("after" if constraint.on_new_rows else "before", "i")]
        sides += [("before", "-i")] if constraint.lacks_parent and kind != INSERT else []
        notes += [
            compose(template, side=sql.SQL(it), by=sql.SQL(by), span=span, constraint=numbers[constraint])
            for it, by in sides
        ]
    return notes
