"""What formulas give, and how they fail. PostgreSQL judges the functions in the integration tests."""

import hashlib
import hmac
import re
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.mapping.errors import FormulaFailed, InvalidFormula
from headrace.mapping.formula.compiler import compile_formula
from headrace.mapping.formula.functions import ARITIES
from headrace.mapping.formula.syntax import MAX_DEPTH, parse
from headrace.rows import NULL, UNCHANGED, Column
from headrace_lab.places import CHECKOUT

BOOL, BYTEA, INT, TEXT, FLOAT, DATE, STAMP, STAMPTZ, NUMERIC = 16, 17, 20, 25, 701, 1082, 1114, 1184, 1700
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def run(formula: str, type_oid: int = TEXT, value: bytes = b"", other: bytes = b"") -> bytes:
    columns = [Column("own", type_oid, -1, False), Column("other", type_oid, -1, False)]
    return compile_formula(parse(formula, "own"), columns, "out", b"key")([value, other])


@pytest.mark.parametrize(
    ("formula", "type_oid", "value", "expected"),
    [
        ("value * 100", NUMERIC, b"12.34", b"1234"),
        ("value * 2", NUMERIC, b"1.10", b"2.20"),
        ("value * -1", NUMERIC, b"0.00", b"0"),
        ("value + 0.2", NUMERIC, b"0.1", b"0.3"),
        ("value * 1e-10", INT, b"1", b"0.0000000001"),
        ("value * 1e25", FLOAT, b"1", b"1" + b"0" * 25),
        ("value * 100", NUMERIC, b"NaN", b"NaN"),
        ("value / 2", INT, b"7", b"3.5"),
        ("value / 3", INT, b"200", b"66.66666666666666666667"),
        ("value / 3000", INT, b"1", b"0.00033333333333333333333"),
        ("value // 2", INT, b"-7", b"-3"),
        ("value + 1", INT, b"9223372036854775807", b"9223372036854775808"),
        ("numeric(value) * 2", 0, b"21", b"42"),
        ("value + 1", INT, NULL, NULL),
        ("value / 0", INT, NULL, NULL),
        ("1 if value > 0 else 2", INT, NULL, b"2"),
        ("1 / value if value != 0 else null", INT, b"0", NULL),
        ("value != 0 and 1 / value > 0", INT, b"0", b"f"),
        ("0 < value <= 3", INT, b"3", b"t"),
        ("'b' in value", TEXT, b"abc", b"t"),
        ("value is None", DATE, b"infinity", b"f"),
        ("text(value)", DATE, b"0044-03-15 BC", b"0044-03-15 BC"),
        ("UPPER(value)\n  + '{0} row.x #'", TEXT, b"a", b"A{0} row.x #"),
        ("sha1(value)", INT, b"12", hashlib.sha1(b"12").hexdigest().encode()),
        ("hmac(value)", TEXT, "é".encode(), hmac.new(b"key", "é".encode(), "sha256").hexdigest().encode()),
    ],
)
def test_a_formula_gives(formula: str, type_oid: int, value: bytes, expected: bytes) -> None:
    assert run(formula, type_oid, value) == expected


@pytest.mark.parametrize(
    ("formula", "type_oid", "value", "sql_state"),
    [
        *(
            (f"value {operator} 0", type_oid, b"4711", "22012")
            for operator in ("/", "//", "%")
            for type_oid in (INT, NUMERIC, FLOAT)
        ),
        ("value / 0", NUMERIC, b"NaN", "22012"),
        ("integer(value)", TEXT, b"4711x", "22P02"),
        ("integer(value)", TEXT, b"4_711", "22P02"),
        ("integer(value)", NUMERIC, b"NaN", "22003"),
        ("bytea(value)", TEXT, b"\\x4711z", "22P02"),
        ("numeric(value)", TEXT, b"4711e999999", "22003"),
        ("value * 1e308", FLOAT, b"4711", "22003"),
        ("value ** value", INT, b"4711", "22003"),
        ("(value ** 1000) ** 1000", INT, b"4711", "22003"),
        ("repeat('abc', value)", INT, b"4711", "54000"),
        ("lpad('a', value * value)", INT, b"4711", "54000"),
        ("replace(replace(repeat('a', 9999), 'a', repeat('a', 999)), 'a', value)", TEXT, b"4711", "54000"),
        ("year(value)", DATE, b"4711-01-01 BC", "22008"),
        ("year(value)", STAMP, b"4711-01-01 00:00:00.123456 BC", "22008"),
        ("year(value)", STAMPTZ, b"4711-01-01 00:00:00+00 BC", "22008"),
        ("year(value)", STAMP, b"14711-01-01 00:00:00", "22008"),
        ("value + 1", DATE, b"infinity", "22008"),
        ("value + '9000 years'", DATE, b"4711-01-01", "22008"),
        ("value * 2", TEXT, b"4711", "42883"),
        ("'1' + value", INT, b"4711", "42883"),
        ("1 if value else 2", INT, b"4711", "42804"),
        ("date(value)", INT, b"4711", "42846"),
    ],
)
def test_a_failure_has_postgresqls_code_and_no_value(formula: str, type_oid: int, value: bytes, sql_state: str) -> None:
    with pytest.raises(FormulaFailed) as caught:
        run(formula, type_oid, value)
    assert (caught.value.column, caught.value.sql_state) == ("out", sql_state)
    assert "4711" not in f"{caught.value} {caught.value!r}"
    assert caught.value.__context__ is None


def test_unchanged_inputs_leave_the_output_unchanged() -> None:
    assert run("value + row.other", TEXT, UNCHANGED, UNCHANGED) == UNCHANGED
    assert run("upper(value)", TEXT, b"a", UNCHANGED) == b"A"


@pytest.mark.parametrize("sent", [b"a", NULL])
def test_a_mix_of_sent_and_unsent_inputs_names_the_cure(sent: bytes) -> None:
    with pytest.raises(FormulaFailed, match="REPLICA IDENTITY FULL"):
        run("value + row.other", TEXT, sent, UNCHANGED)


numbers = st.builds(
    lambda digits, scale: Decimal(f"{digits}e-{scale}"), st.integers(-(10**50), 10**50), st.integers(0, 45)
)


def exactly(formula: str, left: Decimal, right: Decimal) -> Fraction:
    text = run(formula, NUMERIC, f"{left:f}".encode(), f"{right:f}".encode()).decode()
    assert re.fullmatch(r"-?\d+(\.\d*[1-9]\d*)?", text)
    return Fraction(text)


@seeded
@given(numbers, numbers)
def test_decimal_arithmetic_is_exact(left: Decimal, right: Decimal) -> None:
    a, b = Fraction(left), Fraction(right)
    assert exactly("value * row.other - value + -row.other", left, right) == a * b - a - b


@seeded
@given(numbers, numbers.filter(bool))
def test_a_quotient_is_exact_if_it_ends_and_else_good_to_twenty_digits(left: Decimal, right: Decimal) -> None:
    a, b = Fraction(left), Fraction(right)
    assert exactly("value * row.other / row.other", left, right) == a
    assert exactly("value / 2 ** 100", left, right) == a / 2**100
    assert abs(exactly("value / row.other", left, right) - a / b) <= min(1, 10 * abs(a / b)) * Fraction(1, 2 * 10**20)


@pytest.mark.parametrize(
    "shape",
    [
        "concat({})",
        "coalesce({}, value)",
        "({} and value)",
        "({} is true == value)",
        "({} if value else value)",
        "({} in [value])",
    ],
)
def test_the_deepest_formula_that_is_admitted_also_runs(shape: str) -> None:
    formula = "value"
    with pytest.raises(InvalidFormula, match="deep"):
        for _ in range(MAX_DEPTH + 1):
            parse(shape.format(formula), "own")
            formula = shape.format(formula)
    assert run(formula, BOOL, b"t") in (b"t", b"true")


def _compounds(parts: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
    calls = st.sampled_from(sorted(ARITIES)).flatmap(
        lambda name: st.lists(parts, min_size=ARITIES[name][0], max_size=min(ARITIES[name][1], 3)).map(
            lambda arguments: f"{name}({', '.join(arguments)})"
        )
    )
    operators = st.sampled_from(["+", "-", "*", "/", "//", "%", "**", "<", "and", "or", "if true else"])
    return calls | st.builds("({} {} {})".format, parts, operators, parts)


LEAVES = ["value", "value", "(-value)", "0", "-3", "99999999999", "2.5", "''", "'é'", "'1 day'", "true", "text(null)"]
AWKWARD = [
    *((type_oid, text) for type_oid in (NUMERIC, FLOAT) for text in (b"NaN", b"-Infinity", b"0", b"-1.5")),
    *((TEXT, "\U0001f600 x".encode()), (BYTEA, b"\\x00ff"), (DATE, b"0001-01-01"), (STAMP, b"9999-12-31 23:59:59")),
    *((INT, b"-9223372036854775808"), (INT, NULL), (1186, b"-1 mons +02:00:00"), (1083, b"24:00:00")),
]


@seeded
@given(st.recursive(st.sampled_from(LEAVES), _compounds, max_leaves=5))
def test_any_formula_gives_storable_text_or_fails_cleanly(formula: str) -> None:
    for type_oid, value in AWKWARD:
        with suppress(FormulaFailed):
            result = run(formula, type_oid, value)
            assert result == NULL or "\x00" not in result.decode()


def test_every_function_is_documented() -> None:
    manual = (CHECKOUT / "docs/mappings.md").read_text()
    assert [name for name in ARITIES if not re.search(rf"`{name}[(`]", manual)] == []
