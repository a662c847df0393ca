"""PostgreSQL judges formulas against their SQL equivalents: the same value, or the same SQLSTATE."""

import itertools
import os
from collections.abc import Iterator

import psycopg
import pytest
from psycopg import sql

from headrace.mapping.errors import FormulaFailed
from headrace.mapping.formula.compiler import compile_formula
from headrace.mapping.formula.syntax import parse
from headrace.rows import NULL, Column

VALUES = {
    "int8": ["0", "1", "-2", "7", "-15"],
    "numeric": ["0", "12.34", "-2.5", "0.50", "123456789012345678901234567890.123456789", "NaN", "-Infinity"],
    "float8": ["0", "-0", "2.5", "-0.1", "1.5e15", "1e300", "1e-300", "NaN", "Infinity"],
    "bool": ["t", "f"],
    "text": ["", " a,b,,c ", ",", "ab", "日本 x", "12", " -1.50e1 ", "yes"],
    "bpchar": ["ab  ", "ab"],
    "bytea": ["\\x", "\\x00ff41"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "date": ["2024-02-29", "2021-01-03", "0100-12-31"],
    "time": ["00:00:00", "13:45:10.25"],
    "timestamp": ["2024-01-31 23:59:59.5", "1969-12-31 00:00:10"],
    "timestamptz": ["2024-01-31 23:59:59.123456+02", "1900-03-31 00:00:00+00"],
    "interval": ["0", "1 mon", "30 days", "-1 year -2 mons +3 days -04:05:06.7", "-1 day +100:00:00"],
}
COMPARISONS = [
    "$a == $b => a = b",
    "$a < $b",
    "greatest($a, $b)",
    "least($a, $b)",
    "nullif($a, $b)",
    "coalesce($a, $b)",
]
ARITHMETIC = ["$a + $b", "$a - $b", "$a * $b", "-$a", "abs($a)", "sign($a)", "round($a)", "floor($a)", "ceil($a)"]
CALENDAR = [
    f"{field}($a) => extract({field} from a)"
    for field in ["year", "quarter", "month", "week", "day", "isodow", "epoch"]
]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]

# By the types of a and b. A formula that reads the same in SQL is given once.
CASES = {
    ("int8", "int8"): [
        *COMPARISONS,
        *ARITHMETIC,
        "$a // $b => a / b",
        "$a % $b",
        "$a in (1, $b)",
        "$a not in (1, $b)",
        "round($a / $b, 9) => round(a::numeric / b, 9)",
        "boolean($a) => a::int::bool",
        "make_date(2024, $a, $b) => make_date(2024, a::int, b::int)",
        "to_timestamp($a + 0.25)",
    ],
    ("numeric", "numeric"): [*COMPARISONS, *ARITHMETIC, "text($a * $b)", "trunc($a)", "$a ** 3 => a * a * a"],
    ("numeric", "int8"): ["round($a, $b) => round(a, b::int)", "trunc($a, $b) => trunc(a, b::int)", "$a + $b"],
    ("float8", "float8"): [
        *COMPARISONS,
        *ARITHMETIC,
        "text($a * 1)",
        "sqrt($a)",
        "ln($a)",
        "numeric($a) => a::numeric",
    ],
    ("float8", "numeric"): ["$a + $b", "$a >= $b", "integer($a) => a::int8", "$a / 0.3"],
    ("bool", "bool"): [
        *COMPARISONS,
        "$a and $b",
        "$a or not $b",
        "$a is not true",
        "text($a)",
        "1 if $a else 2.5 => case when a then 1 else 2.5 end",
    ],
    ("text", "text"): [
        "$a + $b => a || b",
        '$a < $b => a < b collate "C"',
        *(f"{name}($a)" for name in ("upper", "lower", "length", "reverse", "trim", "md5")),
        *(f"{name}($a, $b)" for name in ("ltrim", "rtrim", "strpos", "starts_with", "concat")),
        "replace($a, $b, '-')",
        "translate($a, $b, 'X')",
        "concat_ws($a, $b, 1.50, $b)",
        "lpad($a, 5, $b)",
        "split_part($a, $b, -1)",
        "sha256($a) => encode(sha256(convert_to(a, 'UTF8')), 'hex')",
        "integer($a) => a::int8",
        "numeric($a) => a::numeric",
        "float($a) => a::float8",
        "boolean($a) => a::bool",
    ],
    ("text", "int8"): [
        *(f"{name}($a, $b) => {name}(a, b::int)" for name in ("left", "right", "substr", "lpad", "rpad", "repeat")),
        "substr($a, -1, $b) => substr(a, -1, b::int)",
        "split_part($a, ',', $b) => split_part(a, ',', b::int)",
    ],
    ("bpchar", "bpchar"): ["$a == $b => a = b", "length($a)", "$a + '|' => a || '|'"],
    ("bytea", "bytea"): [*COMPARISONS, "md5($a)", "length($a)", "base64($a) => encode(a, 'base64')"],
    ("uuid", "uuid"): ["$a in ('A0EEBC999C0B4EF8BB6D6BB9BD380A11', $b)", "uuid(upper($a)) => a"],
    ("date", "date"): [*COMPARISONS, *CALENDAR, "$a - $b", "$a + 45", "$a > '2022-01-01'"],
    ("date", "time"): ["$a + $b", "text(coalesce($b, '10:00'))", "minute($b) => extract(minute from b)"],
    ("timestamp", "date"): [*CALENDAR, "$a > $b", "text($a - $b)", "date($a)", "time($a) => a::time"],
    ("timestamptz", "timestamptz"): [
        *COMPARISONS,
        *(f"text(date_trunc('{unit}', $a))" for unit in UNITS),
        "text($a - $b)",
        "$a > '2024-01-31T23:00:00+02:00'",
        """to_char($a, 'YYYY-MM-DD"T"HH24:MI:SS.US YY Q MS')""",
    ],
    ("timestamptz", "interval"): ["text($a + $b)", "$a - $b", "$a + '1 month 2 hours'"],
    ("interval", "interval"): [*COMPARISONS, "text($a - $b)", "text($a * 3)", "epoch($a) => extract(epoch from a)"],
}


@pytest.fixture(scope="module")
def judge() -> Iterator[psycopg.Connection]:
    options = "-c TimeZone=UTC -c DateStyle=ISO -c IntervalStyle=postgres -c extra_float_digits=3"
    with psycopg.connect(os.environ["LAB_SOURCE"], autocommit=True, options=options) as connection:
        yield connection


def disagreement(judge: psycopg.Connection, case: str, inputs: sql.Composable) -> str | None:
    formula, _, equivalent = case.partition(" => ")
    sent = judge.execute(sql.SQL("SELECT a, b FROM {}").format(inputs)).pgresult
    assert sent is not None
    columns = [Column(name, sent.ftype(index), -1, False) for index, name in enumerate("ab")]
    row = [NULL if (text := sent.get_value(0, index)) is None else text for index in range(2)]
    expression = sql.SQL(equivalent or formula.replace("$", ""))
    result, failure = NULL, None
    try:
        result = compile_formula(parse(formula.replace("$", "row."), None), columns, "out")(row)
    except FormulaFailed as error:
        failure = error.sql_state
    ours = sql.Literal(None if result == NULL else result.decode())
    query = sql.SQL("SELECT ({0}) IS NOT DISTINCT FROM {1}, ({0})::text FROM {2}").format(expression, ours, inputs)
    try:
        [(same, theirs)] = judge.execute(query).fetchall()
    except psycopg.DataError as error:
        same, theirs = error.sqlstate == failure, error.sqlstate
    else:
        same = same and failure is None
    return None if same else f"{formula} of {row} gave {failure or result!r}, not {theirs!r}"


@pytest.mark.parametrize("types", CASES, ids="-".join)
def test_formulas_agree_with_postgresql(judge: psycopg.Connection, types: tuple[str, str]) -> None:
    found = []
    for a, b in itertools.product(*([None, *VALUES[name]] for name in types)):
        inputs = sql.SQL("(SELECT {}::{} AS a, {}::{} AS b) AS inputs").format(
            a, sql.Identifier(types[0]), b, sql.Identifier(types[1])
        )
        found += [disagreement(judge, case, inputs) for case in CASES[types]]
    assert not any(found), "\n".join(dict.fromkeys(filter(None, found)))
