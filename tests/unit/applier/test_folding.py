"""Folded changes leave the rows that the same changes leave one by one, or else are refused for their order."""

import random
from collections import Counter

import pytest

from headrace.applier.planning.plans import Plan
from headrace.applier.target.tables import Index, TargetColumn, TargetTable
from headrace.applier.writing.bulk.folding import NeedsOrder, fold, in_key_order
from headrace.mapping.tables import Mappings
from headrace.module.postgres.comparison import Comparison
from headrace.module.postgres.types import Type
from headrace.rows import NULL, UNCHANGED, Column, Relation
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.pgoutput import DELETE, INSERT, UPDATE

TABLE = TableName("public", "t")
INT = Type(23, "b", "int4", "integer", 23, [], [], -1, ())
EQUALS = Comparison("=", "integer", "integer", None, True, True, False)
PRIMARY_KEY = Index("t_pkey", True, True, True, ["id"], ["id"])
UNIQUE_A = Index("t_a_key", False, True, True, ["a"], ["a"])


def make_plan(indexes=(PRIMARY_KEY,), own=()):
    def column(name):
        return TargetColumn(name, 23, -1, "integer", False, False, False, False, None, None, INT, "int", "int", EQUALS)

    names, is_full = ("id", "a", "b"), not indexes
    relation = Relation(1, TABLE, is_full, tuple(Column(it, 23, -1, is_full or it == "id") for it in names))
    columns = {it: column(it) for it in (*names, *own)}
    table = TargetTable(TABLE, [1], False, False, [], [TABLE], columns, list(indexes), [], [])
    return Plan(relation, Mappings([], lambda *_: b"").bind(relation), table, frozenset(), [], {})


def row(*values):
    return [it if isinstance(it, bytes) else b"%d" % it for it in values]


def insert(*values):
    return INSERT, None, row(*values)


def update(*values):
    return UPDATE, None, row(*values)


def delete(key):
    return DELETE, row(key, NULL, NULL), None


def apply_by_key(rows, changes):
    for kind, old, new in changes:
        if kind == DELETE:
            del rows[old[0]]
        elif kind == INSERT:
            assert new[0] not in rows
            rows[new[0]] = new
        else:
            rows[new[0]] = [was if it == UNCHANGED else it for was, it in zip(rows[new[0]], new, strict=True)]
    return rows


@pytest.mark.parametrize("seed", range(20))
def test_changes_folded_by_key_leave_the_same_rows_in_any_stable_order_of_keys(seed):
    draw, plan = random.Random(seed), make_plan()
    start = {b"%d" % key: row(key, 0, 0) for key in draw.sample(range(12), 6)}
    rows, changes = dict(start), []
    for number in range(60):
        key = draw.randrange(12)
        if b"%d" % key not in rows:
            changes.append(insert(key, number, number))
        else:
            changes.append(draw.choice([delete(key), update(key, number, UNCHANGED), update(key, NULL, number)]))
        apply_by_key(rows, changes[-1:])
    messages = [pgoutput.encode_change(kind, b"\0\0\0\1", old, new) for kind, old, new in changes]

    folded = fold(plan, in_key_order(plan, messages))
    sets = [insert(*it) for it in folded.inserts] + [update(*it) for it in folded.updates]
    assert apply_by_key(start, sets + [delete(it[0]) for it in folded.deletes]) == rows
    assert len(sets) <= 12


@pytest.mark.parametrize("seed", range(20))
def test_changes_folded_by_value_leave_as_many_of_each_row(seed):
    draw = random.Random(seed)
    start = Counter(tuple(row(draw.randrange(3), 0, 0)) for _ in range(8))
    rows, changes = start.copy(), []
    for _ in range(40):
        kind = draw.choice([INSERT, UPDATE, DELETE]) if rows.total() else INSERT
        old = None if kind == INSERT else list(draw.choice(list(rows.elements())))
        new = None if kind == DELETE else row(draw.randrange(3), draw.randrange(2), 0)
        rows.subtract([tuple(old)] if old else [])
        rows.update([tuple(new)] if new else [])
        changes.append((kind, old, new))

    folded = fold(make_plan(indexes=()), changes)
    deletes = Counter(map(tuple, folded.deletes))
    assert deletes <= start
    assert start - deletes + Counter(map(tuple, folded.inserts)) == rows


def test_a_version_that_is_folded_away_is_kept_for_the_target_to_check():
    folded = fold(make_plan(), [insert(1, 1, 1), update(1, 2, UNCHANGED), update(1, 3, 3)])
    assert (folded.inserts, folded.superseded) == ([row(1, 3, 3)], [row(1, 1, 1), row(1, 2, 1)])


@pytest.mark.parametrize(
    ("plan", "changes"),
    [
        pytest.param(make_plan(), [insert(1, 1, 1), update(2, 0, 0), insert(1, 2, 2)], id="inserted twice"),
        pytest.param(make_plan(), [delete(1), delete(1)], id="deleted twice"),
        pytest.param(make_plan(), [delete(1), update(1, 1, 1)], id="updated when gone"),
        pytest.param(make_plan(), [(UPDATE, row(1, NULL, NULL), row(2, 1, 1))], id="key changed"),
        pytest.param(make_plan(own=["at"]), [delete(1), insert(1, 1, 1)], id="own column reset"),
        pytest.param(make_plan([PRIMARY_KEY, UNIQUE_A]), [update(1, 1, 1), update(1, 2, 1)], id="unique value passed"),
        pytest.param(make_plan((), own=["at"]), [(UPDATE, row(1, 1, 1), row(1, 2, 2))], id="own column of no key"),
    ],
)
def test_changes_whose_order_could_matter_are_not_folded(plan, changes):
    with pytest.raises(NeedsOrder):
        fold(plan, changes)
