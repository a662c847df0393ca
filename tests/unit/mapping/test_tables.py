"""Mappings, looked up by table and fitted to a table's shape."""

import pytest

from headrace.mapping.bound import BoundMapping
from headrace.mapping.errors import MappingMismatch
from headrace.mapping.tables import Mappings
from headrace.rows import NULL, UNCHANGED, Column, Relation
from headrace.spec.mappings import TableMapping
from headrace.spec.tables import TableName

ORDERS = TableName("public", "orders")
COLUMNS = (
    Column("id", 23, -1, True),
    Column("amount", 1700, 655366, False),
    Column("card", 25, -1, False),
    Column("from", 25, -1, False),
    Column("Ship To", 25, -1, False),
)
KEYED = Relation(7, ORDERS, False, COLUMNS)
FULL = Relation(7, ORDERS, True, tuple(column._replace(identity=True) for column in COLUMNS))
ROW = [b"1", b"12.34", b"4111", b"de", b"Bonn"]
CENTS = {"name": "Amount", "to": "cents", "formula": "value * 100"}
NO_CARD = {"name": "card", "drop": True}
TOKEN = {"name": "card", "formula": "hmac(value)", "hmacKeySecretRef": {"name": "keys"}}


def mappings(*specs: dict[str, object], key: bytes = b"key") -> Mappings:
    return Mappings([TableMapping.model_validate(spec) for spec in specs], lambda _name, _key: key)


def bind(*columns: object, relation: Relation = KEYED, **fields: object) -> BoundMapping:
    return mappings({"table": "orders", "columns": columns, **fields}).bind(relation)


def fingerprint(*columns: object, key: bytes = b"key", **fields: object) -> str:
    return mappings({"table": "orders", "columns": columns, **fields}, key=key).fingerprint(ORDERS)


def test_columns_are_renamed_rewritten_dropped_and_added() -> None:
    label = {"to": "label", "formula": """upper(row.from) + '-' + row["Ship To"]"""}
    bound = bind(label, CENTS, NO_CARD, {"name": '"Ship To"', "to": "city"}, to="sales.orders")
    row = list(ROW)
    assert bound.map_row(row) == [b"1", b"1234", b"de", b"Bonn", b"DE-Bonn"]
    assert row == ROW
    cents, city = Column("cents", 0, -1, False), Column("city", 25, -1, False)
    columns = (COLUMNS[0], cents, COLUMNS[3], city, Column("label", 0, -1, False))
    assert bound.output == Relation(7, TableName("sales", "orders"), False, columns)
    assert (bound.changes_rows, bound.computed, bound.concealed) == (True, {"cents", "label"}, {"amount", "card"})
    assert [bound.origin(column.name) for column in columns] == ["id", None, "from", "Ship To", None]


def test_renames_leave_rows_untouched() -> None:
    bound = bind({"name": "card", "to": "from"}, {"name": "from", "to": "card"})
    assert not bound.changes_rows
    assert bound.map_row(ROW) == ROW
    assert mappings().bind(KEYED).output == KEYED


def test_unlisted_columns_can_be_dropped() -> None:
    bound = bind({"name": "id"}, unlistedColumns="Drop")
    assert bound.changes_rows
    assert bound.map_row(ROW) == [b"1"]
    assert bound.concealed == {"amount", "card", "from", "Ship To"}


def test_an_old_tuple_maps_its_key_and_survives_a_formula_that_only_follows_from_it() -> None:
    bound = bind({"name": "id", "formula": "value + 10"}, {"to": "extra", "formula": "row.id / 0"})
    assert bound.map_old([b"1", NULL, NULL, NULL, NULL]) == [b"11", NULL, NULL, NULL, NULL, UNCHANGED]


def test_under_full_identity_an_old_tuple_has_every_output() -> None:
    bound = bind(NO_CARD, {"to": "twice", "formula": "row.id * 2"}, {"to": "region", "formula": "'eu'"}, relation=FULL)
    assert bound.map_old(ROW) == [b"1", b"12.34", b"de", b"Bonn", b"2", b"eu"]


def test_a_redacted_row_holds_nothing_dropped_or_rewritten() -> None:
    bound = bind({"name": "amount", "formula": "value / 0"}, NO_CARD, {"name": "from", "formula": "upper(value)"})
    assert bound.redact(ROW) == [b"1", UNCHANGED, b"DE", b"Bonn"]
    assert bound.redact([]) == [UNCHANGED] * 4


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ({"name": "gone", "drop": True}, "names gone"),
        ({"to": "x", "formula": "row.gone"}, "names gone"),
        ({"name": "card", "to": "amount"}, "two columns to amount"),
        ({"to": "card", "formula": "'x'"}, "two columns to card"),
        ({"name": "id", "drop": True}, "key column id"),
        ({"name": "id", "formula": "1"}, "key column id"),
        ({"name": "id", "formula": "value + row.amount"}, "key column id"),
        ({"name": "id", "formula": "value +"}, r"mappings\[0\].columns\[0\].formula"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(column: dict[str, object], words: str) -> None:
    with pytest.raises(MappingMismatch, match=words):
        bind(column)


def test_the_key_may_go_only_when_updates_and_deletes_are_both_skipped() -> None:
    assert bind({"name": "id", "drop": True}, skipOperations=["UPDATE", "DELETE"]).map_row(ROW) == ROW[1:]
    with pytest.raises(MappingMismatch):
        bind({"name": "id", "drop": True}, skipOperations=["DELETE"])


def test_an_empty_hmac_key_is_refused() -> None:
    with pytest.raises(MappingMismatch, match="Secret keys is empty"):
        fingerprint(TOKEN, key=b"")


def test_a_tables_own_mapping_overrides_its_schemas_but_for_the_destination() -> None:
    both = mappings(
        {"table": "public.*", "to": "eu.*", "skipOperations": ["DELETE", "TRUNCATE"]},
        {"table": "orders", "columns": [CENTS, NO_CARD, {"name": "from", "to": "origin"}]},
    )
    other, foreign = TableName("public", "other"), TableName("audit", "log")
    assert [str(both.destination(table)) for table in (ORDERS, other, foreign)] == [
        "eu.orders",
        "eu.other",
        "audit.log",
    ]
    assert (both.skipped_opcodes(ORDERS), both.skipped_opcodes(other)) == (set(), {"D", "T"})
    assert (both.named_tables, both.has_own_mapping(ORDERS), both.has_own_mapping(other)) == ({ORDERS}, True, False)
    assert both.concealed_columns == {"amount", "card"}


def test_the_fingerprint_ignores_order_and_spelling() -> None:
    respelled = {"name": "amount", "to": '"cents"', "formula": " ( row.amount*100 )"}
    assert fingerprint(CENTS, NO_CARD) == fingerprint(NO_CARD, {"name": "id"}, respelled)
    assert fingerprint() == fingerprint(to="orders") == mappings().fingerprint(ORDERS) == ""


def test_the_fingerprint_changes_with_the_meaning() -> None:
    fingerprints = [
        "",
        fingerprint(CENTS),
        fingerprint(CENTS | {"formula": "value * 10"}),
        fingerprint(CENTS, unlistedColumns="Drop"),
        fingerprint(NO_CARD),
        fingerprint(to="sales.orders"),
        fingerprint(skipOperations=["DELETE"]),
        fingerprint(TOKEN),
        fingerprint(TOKEN, key=b"rotated"),
    ]
    assert len(set(fingerprints)) == len(fingerprints)
