import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.rows import NULL, UNCHANGED, Column, Relation, from_copy_text, to_copy_text
from headrace.spec.tables import TableName, TablePattern
from headrace.stream import pgoutput

seeded = settings(derandomize=True, deadline=None, database=None)
texts = st.text(st.sampled_from('tnuN\\\t\n\r"é🦀\x01 '), max_size=8) | st.just("t" * 300)
values = texts.map(str.encode) | st.just(NULL)
# Lengths that hold the byte of a tag.
sized = st.sampled_from([UNCHANGED, b"t" * 0x74, b"t" * 0x174, b"t" * 0x7400])


@seeded
@given(st.lists(st.lists(values, min_size=3, max_size=3)))
def test_rows_survive_copy_text(rows):
    assert from_copy_text(to_copy_text(rows), 3) == rows


@seeded
@given(
    st.sampled_from([(b"I", False, True), (b"U", False, True), (b"U", True, True), (b"D", True, False)]),
    st.integers(0, 4),
    st.data(),
)
def test_changes_survive_their_encoding(shape, width, data):
    kind, *present = shape
    row = st.lists(values | st.just(UNCHANGED), min_size=width, max_size=width)
    old, new = (data.draw(row) if it else None for it in present)
    assert pgoutput.decode_change(pgoutput.encode_change(kind[0], b"t\0t\0", old, new)) == (old, new)


@seeded
@given(st.lists(st.tuples(st.sampled_from([b"I", b"U", b"K", b"D"]), st.lists(values | sized, min_size=2, max_size=2))))
def test_a_batch_is_decoded_as_its_changes_are_one_by_one(changes):
    shapes = {b"I": (0, 1), b"U": (0, 1), b"K": (1, 1), b"D": (1, 0)}
    wanted = [tuple(row if it else None for it in shapes[kind]) for kind, row in changes]
    kinds = [kind.replace(b"K", b"U")[0] for kind, _ in changes]
    messages = [pgoutput.encode_change(kind, b"t\0t\0", *rows) for kind, rows in zip(kinds, wanted, strict=True)]
    assert pgoutput.decode_changes(messages) == wanted


def test_a_relation_survives_its_encoding():
    relation = Relation(
        2**32 - 1, TableName("A.b", 'é"'), True, (Column("id", 23, -1, True), Column("v", 1043, 14, False))
    )
    assert pgoutput.decode_relation(pgoutput.encode_relation(relation)) == relation


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Orders", ("public", "orders")),
        ('"A.b"."Or""der"', ("A.b", 'Or"der')),
        ('s . "*"', ("s", "*")),
        ("Éa", ("public", "Éa")),
    ],
)
def test_table_names_are_spelled_as_in_sql(text, name):
    assert TableName.parse(text) == name == TableName.parse(str(TableName(*name)))


def test_a_pattern_matches_whole_names():
    pattern = TablePattern.parse("*.tmp_*_x")
    assert [pattern.matches(TableName("s", it)) for it in ("tmp__x", "tmp_a_x_x", "tmp_x", "tmp_a_xy")] == [
        True,
        True,
        False,
        False,
    ]
