"""Judges the rules at the end of a unit that is too large for one chunk, and remembers whom to leave out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from headrace.applier.careful import Outcome
from headrace.applier.chunks import Chunk, Truncation
from headrace.applier.failures import Failure
from headrace.applier.loop import PATIENT_TRIES
from headrace.applier.plans import Plan
from headrace.applier.rules import ALL_ROWS, Key, Rule
from headrace.applier.spool import Spool
from headrace.module.database import Database
from headrace.policy.handlers import Ruling
from headrace.spec.tables import TableName

_FEW_SUSPECTS = 10_000
_MOST_LEFT = 200_000


class Touch(NamedTuple):
    key: Key
    seq: int = 0
    """0 if the change is not known, as on the fast path."""
    opcode: str = ""
    table: TableName = TableName("", "")


@dataclass
class Lessons:
    """What earlier tries have shown about one unit."""

    needs_care: bool = False
    tries: int = 0
    verdict: tuple[int, Ruling] | None = None
    """The change at which the next try is to stop; this one no longer had its values for the record."""
    _failures: list[Failure] = field(default_factory=list)
    _blamed: bytearray = field(default_factory=bytearray)
    """A byte for each change, so that millions can be left out."""

    def blame(self, seq: int, failure: Failure) -> None:
        if failure not in self._failures:
            self._failures.append(failure)
        self._blamed.extend(bytes(max(0, seq - len(self._blamed))))
        self._blamed[seq - 1] = min(self._failures.index(failure) + 1, 255)

    def left_out(self, chunk: Chunk) -> dict[int, Failure]:
        marks = self._blamed[chunk.vectors_before : chunk.vectors_before + len(chunk.steps)]
        return {at: self._failures[mark - 1] for at, mark in enumerate(marks) if mark}


class Suspects:
    """Keys that offended when their chunk ended, and that a later chunk may yet cure."""

    def __init__(self) -> None:
        self._rules: list[Rule] = []
        self._spool: Spool[tuple[int, list[Touch]]] = Spool()
        self._count = 0
        self._left: set[int] | None = set()
        """Hashes of the foreign keys that a row gave up. None if that may be any."""

    def add(self, rule: Rule, touches: list[Touch]) -> None:
        if touches and rule not in self._rules:
            self._rules.append(rule)
        if touches:
            self._spool.add((self._rules.index(rule), touches))
        self._count += len(touches)

    def note(self, database: Database, chunk: Chunk, outcome: Outcome) -> None:
        """Keeps what the careful path touched and left offending."""
        if self._left is None or len(self._left) > _MOST_LEFT or any(isinstance(it, Truncation) for it in chunk.steps):
            self._left = None
        else:
            self._left.update(hash((rule.constraint_oid, key)) for rule, key in outcome.left)
        for rule, touched in outcome.touches.items():
            offending = rule.offending(database, list({key for key, _ in touched}))
            touches = [
                Touch(key, chunk.vectors_before + at + 1, chr(chunk.payloads[at][0]), step.source.table)
                for key, at in touched
                if key in offending and isinstance(step := chunk.steps[at], Plan)
            ]
            self.add(rule, touches)

    def guilty(self, database: Database, lessons: Lessons) -> Iterator[tuple[Touch, Rule]]:
        """The last change to touch each key that still offends.

        A missing parent's children would each be blamed in turn, a try apiece. Where that would be many tries they are
        all given at once.
        """
        is_hasty = lessons.tries >= PATIENT_TRIES or self._count > _FEW_SUSPECTS
        lost_parents = {it.constraint_oid for it in self._rules if not it.on_new_rows}
        groups: dict[str, list[tuple[Touch, Rule, int]]] = defaultdict(list)
        for touch, rule, group, blamable in self._still_offending(database, lessons.needs_care):
            if not lessons.needs_care or (
                is_hasty and blamable == ALL_ROWS and rule.constraint_oid not in lost_parents
            ):
                yield touch, rule
            else:
                groups[group].append((touch, rule, blamable if is_hasty else 1))
                if len(groups[group]) > 2 * _FEW_SUSPECTS:
                    groups[group] = _latest_first(groups[group])[:_FEW_SUSPECTS]
        blamed = []
        for touches in map(_latest_first, groups.values()):
            most = accumulate((blamable for _, _, blamable in touches), min)
            blamed += [it[:2] for nth, (it, limit) in enumerate(zip(touches, most, strict=True)) if nth < limit]
        yield from sorted(blamed, key=lambda it: (it[0].seq, it[1].sql_state))

    def _still_offending(self, database: Database, knows_left: bool) -> Iterator[tuple[Touch, Rule, str, int]]:
        for number, touches in self._spool.drain():
            rule, keys = self._rules[number], list({it.key for it in touches})
            if knows_left:
                left = [self._left is None or hash((rule.constraint_oid, it)) in self._left for it in keys]
                standing = rule.standing(database, keys, left)
            else:
                standing = dict.fromkeys(rule.offending(database, keys), ("", 1))
            yield from ((it, rule, *standing[it.key]) for it in touches if it.key in standing)


def _latest_first(touches: list[tuple[Touch, Rule, int]]) -> list[tuple[Touch, Rule, int]]:
    return sorted(touches, key=lambda it: it[0].seq, reverse=True)
