"""A model of a source whose commits become visible late and out of order, against which ranges are patched."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from headrace.capture.ranges.patching import KeptChanges, Unpatchable, Visibility, patch
from headrace.rows import NULL, UNCHANGED, Column, Relation
from headrace.spec.tables import TableName
from headrace.stream import pgoutput
from headrace.stream.pgoutput import DELETE, INSERT, UPDATE

KEYS = [b"%02d" % it for it in range(12)]
OID = (7).to_bytes(4)


def relation_of(is_full):
    columns = tuple(Column(name, 25, -1, is_full or name == "key") for name in ("key", "small", "large"))
    return Relation(7, TableName("public", "t"), is_full, columns)


@dataclass
class Transaction:
    xid: int
    writes: dict = field(default_factory=dict)
    """A row, or None for one that has gone, by key. Each is locked until the transaction is visible."""
    messages: list = field(default_factory=list)


class Source:
    """A transaction is open, then in the WAL, and at some later time visible. The stream lags behind the WAL."""

    def __init__(self, rng, is_full):
        self.rng, self.is_full = rng, is_full
        # Across the point at which the stream's ids wrap around.
        self.next_xid = 3 * 2**32 - 10
        self.open, self.invisible, self.wal = [], [], []
        self.visible = {key: [key, b"0", b"large"] for key in rng.sample(KEYS, 6)}
        self.streamed, self.at, self.kept = dict(self.visible), 0, None

    def run(self, steps):
        for _ in range(steps):
            self.rng.choice([self.begin, self.write, self.write, self.write, self.commit, self.show, self.stream])()

    def begin(self):
        if len(self.open) < 3:
            self.open.append(Transaction(self.next_xid))
            self.next_xid += 1

    def write(self):
        if not self.open:
            return
        rng, writer = self.rng, self.rng.choice(self.open)
        key, other = rng.sample(KEYS, 2)
        if any(it.writes.keys() & {key, other} for it in self.open + self.invisible if it is not writer):
            return
        rows, value = self.visible | writer.writes, b"%d" % rng.randrange(1000)
        before = rows.get(key)
        old = before if self.is_full else [key, NULL, NULL]
        if before is None:
            writer.writes[key] = [key, value, b"large" + value]
            change = INSERT, None, writer.writes[key]
        elif rng.random() < 0.2:
            writer.writes[key], change = None, (DELETE, old, None)
        else:
            to = other if rows.get(other) is None and rng.random() < 0.5 else key
            large = rng.choice([UNCHANGED, b"large" + value])
            writer.writes |= {key: None, to: [to, value, before[2] if large == UNCHANGED else large]}
            change = UPDATE, old if self.is_full or to != key else None, [to, value, large]
        writer.messages.append(pgoutput.encode_change(change[0], OID, *change[1:]))

    def commit(self):
        if self.open:
            ending = self.open.pop(self.rng.randrange(len(self.open)))
            if self.rng.random() < 0.9:
                self.wal.append(ending)
                self.invisible.append(ending)

    def show(self):
        if self.invisible:
            self.visible |= self.invisible.pop(self.rng.randrange(len(self.invisible))).writes

    def stream(self):
        if self.at < len(self.wal):
            transaction, self.at = self.wal[self.at], self.at + 1
            self.streamed |= transaction.writes
            for message in transaction.messages if self.kept else ():
                self.kept.add(transaction.xid % 2**32, message)

    def running(self):
        return {it.xid for it in self.open + self.invisible}


def outcomes(seed, is_full, waits_for_writers=True):
    rng, relation = random.Random(seed), relation_of(is_full)
    source = Source(rng, is_full)
    source.run(rng.randrange(40))
    source.kept = KeptChanges(relation)
    writers = {it.xid for it in source.open + source.invisible if it.writes}
    while waits_for_writers and writers & source.running():
        source.run(1)
    reads = []
    for low, high in (("00", "03"), ("04", "07"), ("08", "11")):
        source.run(rng.randrange(15))
        inside = [it for it in KEYS if low.encode() <= it <= high.encode()]
        rows = [source.visible[it] for it in inside if source.visible.get(it)]
        snapshot = Visibility.parse(f"0:{source.next_xid}:{','.join(map(str, source.running()))}")
        reads.append((inside, rows, snapshot, len(source.wal)))
    for inside, rows, snapshot, mark in reads:
        source.run(rng.randrange(15))
        while source.at < mark:
            source.run(1)
        try:
            changes = source.kept.unseen(snapshot)
            patched = patch(rows, relation, changes, lambda rows, inside=inside: [it[0] in inside for it in rows])
        except Unpatchable:
            yield "read again"
            continue
        expected = [source.streamed[it] for it in inside if source.streamed.get(it)]
        yield "wrong" if sorted(patched) != expected else "patched" if expected != rows else "as read"


@pytest.mark.parametrize("is_full", [False, True])
def test_a_range_is_exact_at_its_place_in_the_stream_under_any_interleaving(is_full):
    counts = Counter(it for seed in range(2_000) for it in outcomes(seed, is_full))
    assert not counts["wrong"]
    assert counts["patched"] > 1_000
    assert counts["read again"] == 0 if is_full else 0 < counts["read again"] < counts["patched"] / 4


def test_without_the_wait_for_writers_a_commit_that_was_streamed_and_is_not_visible_is_lost():
    assert any("wrong" in outcomes(seed, False, waits_for_writers=False) for seed in range(2_000))


@pytest.mark.parametrize(
    "messages",
    [
        [pgoutput.encode_truncate([OID])],
        [pgoutput.encode_relation(relation_of(True)), pgoutput.encode_change(INSERT, OID, None, [b"1", b"2", b"3"])],
    ],
)
def test_a_truncation_or_another_shape_spoils_only_a_range_whose_snapshot_did_not_see_it(messages):
    kept = KeptChanges(relation_of(False))
    for message in messages:
        kept.add(100, message)
    with pytest.raises(Unpatchable):
        kept.unseen(Visibility.parse("100:101:100"))
    assert kept.unseen(Visibility.parse("101:101:")) == []


def test_changes_past_the_limit_are_let_go_and_the_range_is_read_again():
    kept = KeptChanges(relation_of(False))
    for _ in range(17):
        kept.add(100, pgoutput.encode_change(INSERT, OID, None, [b"1", b"2", bytes(2**20)]))
    with pytest.raises(Unpatchable):
        kept.unseen(Visibility.parse("101:101:"))
