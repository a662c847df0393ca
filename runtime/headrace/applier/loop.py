"""The PL/pgSQL function of the careful path, which applies vectors one by one on the server.

Each vector has a subtransaction, so one that fails leaves no trace. Given the ends of the transactions, the function
also judges the rules at each, and tries the transaction again without the vectors to blame. It decides nothing else:
it reports every failure of every try, and the handlers are asked afterwards.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from psycopg import sql

from headrace.applier.chunks import Truncation
from headrace.applier.compose import Sql, all_of, commas, compose, joined, text_array
from headrace.applier.plans import Plan
from headrace.applier.rules import Rule
from headrace.policy.classify import DATA_CLASSES, MISSING_PRIVILEGE
from headrace.stream.pgoutput import DELETE, INSERT

FAILED, BAD_FORMULA, BLAMED, TOUCHED, ABSENT, INCOMPLETE = "fxbtai"
PATIENT_TRIES = 3
"""After this many tries, all the inserts that lack one parent are blamed at once."""
CALL = b"SELECT * FROM pg_temp.headrace_apply($1::int4[], $2::int4[], $3::text[], $4::int4[])"


class Operation(NamedTuple):
    """Its values are the old key, unless it is an insert, and then the columns in `sent`."""

    plan: Plan
    kind: int
    sent: tuple[int, ...]


_FUNCTION = """
CREATE OR REPLACE FUNCTION pg_temp.headrace_apply(operations int4[], offsets int4[], texts text[], ends int4[])
RETURNS TABLE (vector int4, try int4, event text, rule int4, report text[]) LANGUAGE plpgsql AS {}
"""
_BODY = """
#variable_conflict use_column
<<hr>>
DECLARE
    op int4[] := operations; at int4[] := offsets; v text[] := texts;
    o int4; b int4; first int4 := 1; last int4; n int4; computing bool := false; sink text; bad bool;
    is_child bool;
    before text[]; after text[]; key text[]; state text; name text; col text; words text; detail text;
    touched_rule int4[]; touched_by int4[]; touched_key text[]; bad_rule int4[]; bad_by int4[]; bad_key text[];
    altered bool[]; bad_alone bool[];
BEGIN
    FOREACH last IN ARRAY coalesce(ends, ARRAY[cardinality(op)]) LOOP
        try := 0; altered := NULL;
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
                        GET STACKED DIAGNOSTICS name = CONSTRAINT_NAME, col = COLUMN_NAME, detail = PG_EXCEPTION_DETAIL;
                        IF SQLSTATE IN ('23502', '23514') THEN detail := ''; END IF; -- It only repeats the row.
                        event := CASE WHEN computing THEN {bad_formula} ELSE {failed} END;
                        report := ARRAY[SQLSTATE, name, col, left(SQLERRM || '. ' || detail, 1000)];
                        computing := false;
                        RETURN NEXT;
                    END;
                END LOOP;
                EXIT WHEN n = 0;
                bad_by := '{{}}'; bad_rule := '{{}}'; bad_key := '{{}}'; bad_alone := '{{}}';
                FOR j IN 1 .. n LOOP
                    rule := touched_rule[j]; o := rule; vector := touched_by[j]; key := touched_key[j]::text[];
                    IF ends IS NULL THEN
                        event := {touched}; report := key; RETURN NEXT;
                    ELSE
                        {rules}
                        IF bad THEN
                            bad_by := bad_by || vector; bad_rule := bad_rule || rule; bad_key := bad_key || sink;
                            bad_alone := bad_alone || (try >= {patient_tries} AND altered[rule] IS NULL AND is_child);
                        END IF;
                    END IF;
                END LOOP;
                EXIT WHEN cardinality(bad_by) = 0;
                RAISE SQLSTATE 'HR001';
            EXCEPTION WHEN SQLSTATE 'HR001' THEN
                event := {blamed}; report := NULL;
                FOR vector, rule IN SELECT by, r FROM (
                    SELECT by, r, by = max(by) OVER same OR bool_and(alone) OVER same AS guilty
                    FROM unnest(bad_key, bad_by, bad_rule, bad_alone) u(k, by, r, alone) WINDOW same AS (PARTITION BY k)
                ) u WHERE guilty LOOP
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


def function_source(operations: Sequence[Operation | Truncation], rules: Sequence[Rule]) -> Sql:
    """Operations and rules are numbered from 1, in the order given."""
    numbers = {rule: number for number, rule in enumerate(rules, 1)}
    statements = [
        compose("{};", truncate_statement(it)) if isinstance(it, Truncation) else _statements(it, numbers)
        for it in operations
    ]
    body = compose(
        _BODY,
        operations=_dispatch(statements, 1),
        rules=_dispatch([_judgement(rule) for rule in rules], 1),
        data_classes=compose("ARRAY[{}]", commas(map(sql.Literal, DATA_CLASSES))),
        missing_privilege=MISSING_PRIVILEGE,
        failed=FAILED,
        bad_formula=BAD_FORMULA,
        blamed=BLAMED,
        touched=TOUCHED,
        patient_tries=PATIENT_TRIES,
    )
    return compose(_FUNCTION, body.as_string())


def truncate_statement(truncation: Truncation) -> sql.Composed:
    return compose("TRUNCATE {}", commas(it.table.rows for it in truncation.routes if isinstance(it, Plan)))


def _dispatch(branches: Sequence[Sql], first: int) -> Sql:
    """A binary search on `o`, since a CASE would try a thousand tables one after another."""
    if len(branches) <= 1:
        return branches[0] if branches else sql.SQL("NULL;")
    half = len(branches) // 2
    lower, upper = _dispatch(branches[:half], first), _dispatch(branches[half:], first + half)
    return compose("IF o < {} THEN {} ELSE {} END IF;", first + half, lower, upper)


def _judgement(rule: Rule) -> Sql:
    key = [compose("hr.key[{}]", at + 1) for at in range(len(rule.types))]
    group = sql.SQL("''" if rule.blames_one_at_a_time else "key::text")
    offends = rule.offends(key)
    if rule.lacks_parent and not rule.match_full:
        # While the table has only been inserted into, the child is surely there, and finding it may take a full scan.
        orphaned = compose("num_nulls({}) = 0 AND {}", commas(key), rule.lacks_parent(rule.typed(key)))
        offends = compose("CASE WHEN hr.altered[hr.o] THEN {} ELSE {} END", offends, orphaned)
    return compose(
        "bad := {}; sink := {} || {}; is_child := {};",
        offends,
        f"{rule.constraint_oid} ",
        group,
        bool(rule.lacks_parent),
    )


def _statements(operation: Operation, numbers: dict[Rule, int]) -> Sql:
    plan, kind, sent = operation
    key = [] if kind == INSERT else plan.key

    def old(at: int) -> Sql:
        return compose("hr.v[hr.b + {}]", key.index(at))

    def new(at: int) -> Sql:
        return compose("hr.v[hr.b + {}]", len(key) + sent.index(at))

    computed = [at for at in sent if plan.columns[at].name in plan.bound.computed]
    steps: list[Sql] = [
        compose("computing := true; sink := {}::text; computing := false;", it) for it in plan.casts(computed, new)
    ]
    keys = text_array(sql.SQL(it) for rule in plan.rules for it in rule.expressions)
    returning = compose(" RETURNING {} INTO hr.after;", keys) if plan.rules else sql.SQL(";")
    if plan.rules:
        steps.append(sql.SQL("before := NULL; after := NULL;"))
    if plan.rules and kind != INSERT:
        steps += [compose("altered[{}] := true;", numbers[rule]) for rule in plan.rules]
        steps.append(compose("SELECT {} INTO hr.before FROM {} t WHERE {};", keys, plan.table.rows, plan.one_row(old)))
    absent = compose("event := {}; RETURN NEXT;", ABSENT)
    if kind == INSERT:
        steps.append(_insert(plan, list(sent), new) + returning)
    elif kind == DELETE:
        steps.append(
            compose(
                "DELETE FROM {} t WHERE {}; IF NOT FOUND THEN {} END IF;", plan.table.rows, plan.one_row(old), absent
            )
        )
    else:
        upsert = _insert(plan, list(sent), new) + returning + absent
        otherwise = upsert if len(sent) == len(plan.written) else compose("event := {}; RETURN NEXT;", INCOMPLETE)
        steps.append(
            compose("{} IF NOT FOUND THEN {} END IF;", _update(plan, list(sent), old, new, returning), otherwise)
        )
    return joined("\n", steps + _touches(plan, numbers))


def _insert(plan: Plan, sent: list[int], new: Callable[[int], Sql]) -> sql.Composed:
    if not sent:
        return compose("INSERT INTO {} DEFAULT VALUES", plan.table.identifier)
    template = "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})"
    return compose(template, plan.table.identifier, plan.names(sent), commas(plan.casts(sent, new)))


def _update(plan: Plan, sent: list[int], old: Callable[[int], Sql], new: Callable[[int], Sql], returning: Sql) -> Sql:
    table = plan.table
    fixed = [at for at in sent if plan.columns[at].always_identity]
    found = all_of([plan.one_row(old), *(plan.columns[at].equals("t", plan.columns[at].cast(new(at))) for at in fixed)])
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
        plan.one_row(old),
        table.identifier,
        commas(it.identifier for it in stored),
        commas(values),
        returning,
    )


def _touches(plan: Plan, numbers: dict[Rule, int]) -> list[Sql]:
    notes, start = [], 1
    for rule in plan.rules:
        span = compose("[{}:{}]", start, start + len(rule.expressions) - 1)
        start += len(rule.expressions)
        notes.append(
            compose(
                "IF {side} IS NOT NULL AND after{span} IS DISTINCT FROM before{span} THEN n := n + 1;"
                " touched_rule[n] := {rule}; touched_by[n] := i; touched_key[n] := {side}{span}::text; END IF;",
                side=sql.SQL("after" if rule.on_new_rows else "before"),
                span=span,
                rule=numbers[rule],
            )
        )
    return list(notes)
