"""A signature that moves leads to a doubt or a resync, unless the move is known to be harmless."""

from types import SimpleNamespace

import pytest

from headrace.applier.ddl.source_changes import follow
from headrace.applier.ddl.target_changes import follow_target
from headrace.applier.state.signatures import TargetSignature
from headrace.applier.state.tables import Fill, TableState
from headrace.policy.continuity import Commit
from headrace.rows import Column
from headrace.spec.tables import TableName
from headrace.stream.messages import NO_ROWS, Catalog, ColumnFacts, Partition, TableFacts, TypeFacts
from tests.support.release import FIXTURES

TABLE, MOOD, LEAF = TableName("public", "t"), 20_000, 500
CATALOG = Catalog(tables={}, read_after=1000, read_before=1010, horizon=50)
OLD_ROW, NEW_ROW = 49, 50


def column(name="v", number=2, type=25, **more):
    return ColumnFacts(**{"column": Column(name, type, -1, name == "id"), "number": number, "version": 1} | more)


def facts(*columns, **more):
    columns = [column("id", 1, 23), *(columns or [column()])]
    usual = {"oid": 1, "membership": "7.8.9", "publication_owner": 10, "last_column": columns[-1].number}
    return TableFacts(destination=TABLE, columns=columns, **usual | more)


def leaf(**more):
    return Partition(**{"file": LEAF, "written_by": 5, "attached_by": 5, "came_filled": False, "path": [5]} | more)


def moods(*marks):
    return facts(column(type=MOOD), types={MOOD: TypeFacts(form="e()", marks=list(marks))})


def joined(facts):
    return TableState(facts=facts, destination=TABLE, joined=True)


def standing(state):
    return state.need or (state.difference("t") and "differs") or (state.open_doubt("t") and "unproved") or "in sync"


SOURCE_CHANGES = {
    "truncated": (facts(), facts(file=2, oldest_row=NO_ROWS), "in sync"),
    "default set": (facts(), facts(column(version=2)), "in sync"),
    "text to varchar": (facts(), facts(column(type=1043, version=2)), "in sync"),
    "column dropped": (facts(column(), column("w", 3)), facts(), "in sync"),
    "label added": (moods(1), moods(1, 2), "in sync"),
    "publication given away": (facts(), facts(membership="7.80.9", publication_owner=11), "in sync"),
    "vacuumed": (facts(column(backfill="{a}")), facts(column(version=2), file=2, oldest_row=OLD_ROW), "in sync"),
    "vacuumed, with no old row": (
        facts(column(backfill="{a}")),
        facts(column(version=2), file=2, oldest_row=NEW_ROW),
        "unproved",
    ),
    "label renamed": (moods(1, 2), moods(1, 3), "unproved"),
    "retyped in place": (facts(column(type=1114)), facts(column(type=1184, version=2)), "unproved"),
    "expression set": (facts(generated={"g": 1}), facts(generated={"g": 2}), "unproved"),
    "moved between published schemas": (facts(exposure=1), facts(exposure=2), "unproved"),
    "locked": (facts(), facts(file=2, is_locked=True), "unproved"),
    "rewritten": (facts(), facts(column(version=2), file=2, oldest_row=NEW_ROW), "resync"),
    "first partition made and rewritten": (
        facts(),
        facts(column(version=2), partitions={LEAF: leaf(file=2, oldest_row=NEW_ROW)}),
        "resync",
    ),
    "first partition made, and a default set": (
        facts(),
        facts(column(version=2), partitions={LEAF: leaf(oldest_row=NEW_ROW)}),
        "in sync",
    ),
    "column renamed": (facts(), facts(column("w")), "resync"),
    "column made anew": (facts(), facts(column(number=3)), "resync"),
    "column added and vacuumed": (facts(), facts(column(), column("w", 3), file=2, oldest_row=OLD_ROW), "resync"),
    "formula's input made anew": (
        facts(column(number=0, inputs=[(2, 25)])),
        facts(column(number=0, inputs=[(3, 25)])),
        "resync",
    ),
    "mapped anew": (facts(), facts(mapping="other"), "resync"),
    "filled partition attached": (facts(), facts(partitions={LEAF: leaf(came_filled=True)}), "resync"),
    "partition attached again": (
        facts(partitions={LEAF: leaf()}),
        facts(partitions={LEAF: leaf(path=[6, 5])}),
        "resync",
    ),
    "recreated": (facts(), facts(oid=2), "gap"),
    "published again": (facts(), facts(membership="7.8.90"), "gap"),
    "publication altered": (facts(), facts(membership="7.80.9"), "gap"),
    "withdrawn": (facts(), facts(membership="", withheld="It has no key."), "differs"),
}


@pytest.mark.parametrize(("before", "now", "expected"), SOURCE_CHANGES.values(), ids=SOURCE_CHANGES)
def test_what_a_change_on_the_source_leads_to(before, now, expected):
    state = joined(before)
    assert follow(state, now, CATALOG) == (expected == "gap")
    assert standing(state) == expected
    assert state.is_settled == (expected == "in sync")


def test_a_doubt_goes_with_its_column_and_with_a_later_truncate_but_not_an_earlier_one():
    def doubted():
        follow(state := joined(moods(1)), moods(2), CATALOG)
        return state

    follow(dropped := doubted(), facts(column("id", 1, 23)), CATALOG)
    (later := doubted()).note_truncation(Commit(CATALOG.read_before, 60, 0), was_applied=True)
    (earlier := doubted()).note_truncation(Commit(CATALOG.read_after, 60, 0), was_applied=True)
    assert [standing(it) for it in (dropped, later, earlier)] == ["in sync", "in sync", "unproved"]


PARTITION_CHANGES = {
    "dropped unused": ([], None, "in sync"),
    "dropped after a write": ([900], None, "differs"),
    "dropped with an unknown past": (None, None, "differs"),
    "vacuumed": (None, leaf(file=2, oldest_row=OLD_ROW), "in sync"),
    "truncated": ([900], leaf(file=2, oldest_row=NO_ROWS), "differs"),
    "truncated and filled again": ([900, 950], leaf(file=2, oldest_row=NEW_ROW), "differs"),
    "truncated unused": ([], leaf(file=2, oldest_row=NO_ROWS), "in sync"),
    "truncated unused, then filled": ([900], leaf(file=2, oldest_row=NEW_ROW), "in sync"),
    "filled only after the catalog was read": ([1020], leaf(file=2, oldest_row=NO_ROWS), "in sync"),
    "filled while unlogged": ([], leaf(file=2, oldest_row=NEW_ROW), "differs"),
}


@pytest.mark.parametrize(("writes", "now", "expected"), PARTITION_CHANGES.values(), ids=PARTITION_CHANGES)
def test_a_partition_is_judged_by_its_writes_once_the_stream_has_reached_the_catalog(writes, now, expected):
    state = joined(facts(partitions={LEAF: leaf()}))
    state.partition_log.note_copy([] if writes is None else [LEAF])
    follow(state, facts(partitions={LEAF: now} if now else {}), CATALOG)
    for lsn in writes or ():
        state.partition_log.note_write(LEAF, lsn, is_known=bool(now))
    state.judge_partitions(CATALOG.read_before - 1)
    assert standing(state) == "in sync"
    state.judge_partitions(CATALOG.read_before)
    assert (standing(state), state.keeps_leftovers) == (expected, expected == "differs" and now is None)


def test_a_partition_that_was_written_and_is_in_no_later_catalog_has_taken_its_rows():
    state = joined(facts(partitions={LEAF: leaf()}))
    state.partition_log.note_write(LEAF + 1, 900, is_known=False)
    state.partition_log.look_for_strays(CATALOG)
    state.judge_partitions(CATALOG.read_before)
    assert "detached or dropped" in state.difference("t")
    state.prove(with_extra_rows=False)
    assert standing(state) == "differs"
    state.prove(with_extra_rows=True)
    assert standing(state) == "in sync"


def test_a_doubt_during_a_first_copy_has_it_compare_its_rows_again_and_passes_over_no_change():
    state = TableState(facts=facts(), destination=facts().destination, need="copy", fill=Fill(since=(1, 0), after="[]"))
    state.doubt("it was altered")
    assert (state.need, state.fill, state.is_flowing, state.has_only_current_rows) == ("resync", Fill(), True, False)
    state.require("gap")
    assert not state.is_flowing


@pytest.mark.parametrize(
    ("clashes", "passes", "is_current"), [(None, 0, True), ("listed", 0, False), (None, 3, None), ("listed", 3, False)]
)
def test_a_pass_that_lost_the_keys_of_a_clash_is_followed_by_one_that_expects_stale_rows(clashes, passes, is_current):
    fill = Fill(clashes=clashes, passes=passes)
    assert fill.next_pass() is None
    fill.lose_keys()
    following = fill.next_pass()
    assert (following and following.is_current) == is_current


def test_a_partition_that_release_0_1_0_saw_go_still_keeps_its_rows():
    state = TableState.model_validate_json((FIXTURES / "table_state.json").read_text())
    assert state.keeps_leftovers and state.partition_log.truncated.xid == 760
    assert TableState.model_validate_json(state.model_dump_json()) == state


def on_target(*columns, oid=1, **parts):
    return TargetSignature(oid=oid, columns=list(columns or [column()]), partitions={LEAF: leaf(**parts)})


TARGET_CHANGES = {
    "vacuumed": (on_target(), on_target(file=2), {"kept"}, "in sync"),
    "vacuumed while empty": (on_target(is_empty=True), on_target(file=2), {"empty"}, "in sync"),
    "column added": (on_target(), on_target(column(), column("w", 3)), set(), "in sync"),
    "empty partition attached": (TargetSignature(oid=1), on_target(), {"empty"}, "in sync"),
    "empty partition dropped": (on_target(is_empty=True), TargetSignature(oid=1, columns=[column()]), set(), "in sync"),
    "partition dropped": (on_target(), TargetSignature(oid=1, columns=[column()]), set(), "unproved"),
    "filled partition attached": (TargetSignature(oid=1), on_target(), {"brought"}, "unproved"),
    "truncated": (on_target(), on_target(file=2), {"empty"}, "unproved"),
    "rewritten": (on_target(), on_target(file=2), set(), "unproved"),
    "column made anew": (on_target(), on_target(column(number=3)), set(), "unproved"),
    "recreated": (on_target(), on_target(oid=2), set(), "unproved"),
    "dropped": (on_target(), None, set(), "differs"),
}


@pytest.mark.parametrize(("before", "now", "seen", "expected"), TARGET_CHANGES.values(), ids=TARGET_CHANGES)
def test_what_a_change_on_the_target_leads_to(before, now, seen, expected):
    state = joined(facts())
    state.target = before
    files = SimpleNamespace(
        is_empty=lambda _: "empty" in seen,
        kept_its_rows=lambda *_: "kept" in seen,
        brought_rows=lambda *_: "brought" in seen,
    )
    follow_target(state, now, files)
    assert standing(state) == expected
