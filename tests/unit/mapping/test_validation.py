"""What admission refuses, where it points, and the cure that it names."""

import pytest

from headrace.mapping.validation import mapping_problems
from headrace.spec.mappings import TableMapping


def problems(*mappings: dict[str, object]) -> list[tuple[str, str]]:
    return mapping_problems([TableMapping.model_validate(mapping) for mapping in mappings])


def test_sound_mappings_have_no_problems() -> None:
    columns = [
        {"name": "amount", "to": "amount_cents", "formula": "value/0"},
        {"name": "card_number", "drop": True},
        {"to": "card_number", "formula": "hmac(row.card_number)", "hmacKeySecretRef": {"name": "keys"}},
        {"to": '"A Label"', "formula": """upper(row.from) + '-' + row["Any Name"]"""},
    ]
    assert problems({"table": "public.*", "to": "eu.*"}, {"table": "orders", "columns": columns}) == []


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("", "not an expression"),
        ("value = 1", "== and != compare"),
        ("uper(value)", "did you mean upper()"),
        ("now()", "no function now"),
        ("__import__('os')", "no function"),
        ("upper(value, 1)", "takes 1 argument, not 2"),
        ("round(value, places=1)", "not allowed"),
        ("upper(*value)", "not allowed"),
        ("value.upper()", "not allowed"),
        ("row.a.__class__", "not allowed"),
        ("row[value]", "not allowed"),
        ("[x for x in value]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("f'{value}'", "not allowed"),
        ("1 << 99", "not allowed"),
        ("1j", "not allowed"),
        ("amount * 2", "row.<column>"),
        ("value == None", "is null"),
        ("value is 1", "=="),
        ("value in ('ab')", "needs a list"),
        ("'it''s'", "touch"),
        ("'\\x00'", "NUL"),
        ("'\\ud800'", "surrogate"),
        ("1e999999999", "range of numeric"),
        pytest.param("1" * 5000, "4096 characters", id="long"),
        pytest.param("-" * 4000 + "1", "deep", id="signs"),
        pytest.param("1+" * 2000 + "1", "deep", id="sum"),
        pytest.param("(" * 2000 + "1" + ")" * 2000, "nested", id="parentheses"),
        pytest.param("upper(" * 150 + "1 1" + ")" * 150, "not an expression", id="deep syntax error"),
        pytest.param("(" * 15 + "1" + " in (1, 2, 3))" * 15, "2000 terms", id="multiplying"),
    ],
)
def test_a_bad_formula_is_refused(formula: str, words: str) -> None:
    [(path, message)] = problems({"table": "t", "columns": [{"name": "a"}, {"name": "b", "formula": formula}]})
    assert path == "[0].columns[1].formula"
    assert words in message


@pytest.mark.parametrize(
    ("column", "field", "words"),
    [
        ({"to": "b"}, "", "both to and formula"),
        ({"drop": True}, ".name", "needs the name"),
        ({"name": "b", "drop": True, "to": "c"}, ".drop", "no output"),
        ({"name": "A", "to": "c"}, ".name", "listed twice"),
        ({"name": "b", "to": '"a"'}, ".to", "two columns"),
        ({"name": "two words"}, ".name", "double quotes"),
        ({"name": "b", "to": "x" * 64}, ".to", "63 bytes"),
        ({"to": "b", "formula": "value"}, ".formula", "set name"),
        ({"name": "b", "formula": "hmac(value)"}, ".hmacKeySecretRef", "needs a key"),
        ({"name": "b", "formula": "md5(value)", "hmacKeySecretRef": {"name": "s"}}, ".hmacKeySecretRef", "not used"),
    ],
)
def test_a_bad_column_is_refused(column: dict[str, object], field: str, words: str) -> None:
    [(path, message)] = problems({"table": "t", "columns": [{"name": "a"}, column]})
    assert path == f"[0].columns[1]{field}"
    assert words in message


@pytest.mark.parametrize(
    ("mapping", "field", "words"),
    [
        ({"table": "Public.T"}, "table", "merge"),
        ({"table": "a.b.c"}, "table", "not a table name"),
        ({"table": "public.tmp_*"}, "table", "schema.*"),
        ({"table": "*.*"}, "table", "schema.*"),
        ({"table": "public.*", "to": "eu.orders"}, "to", "whole schema"),
        ({"table": "orders", "to": "eu.*"}, "to", "name the table"),
        ({"table": "orders", "unlistedColumns": "Drop"}, "unlistedColumns", "columns to keep"),
    ],
)
def test_a_bad_table_is_refused(mapping: dict[str, object], field: str, words: str) -> None:
    [(path, message)] = problems({"table": "t"}, mapping)
    assert path == f"[1].{field}"
    assert words in message
