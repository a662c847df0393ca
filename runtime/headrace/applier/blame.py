"""Judges the rules at the end of a unit that is too large for one chunk, and remembers whom to leave out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.applier.careful import Outcome
from headrace.applier.chunks import Chunk
from headrace.applier.failures import Failure
from headrace.applier.loop import PATIENT_TRIES
from headrace.applier.plans import Plan
from headrace.applier.rules import Key, Rule
from headrace.applier.spool import Spool
from headrace.module.database import Database
from headrace.policy.handlers import Ruling
from headrace.spec.tables import TableName
from headrace.stream.pgoutput import INSERT

_FEW_SUSPECTS = 10_000


class Touch(NamedTuple):
    key: Key
    seq: int = 0
    """0 if the vector is not known, as on the fast path."""
    opcode: str = ""
    table: TableName = TableName("", "")


@dataclass
class Lessons:
    """What earlier tries have shown about one unit."""

    needs_care: bool = False
    tries: int = 0
    verdict: tuple[int, Ruling] | None = None
    """The vector at which the next try is to stop; this one no longer had its values for the record."""
    _failures: list[Failure] = field(default_factory=list)
    _blamed: bytearray = field(default_factory=bytearray)
    """A byte for each vector, so that millions can be left out."""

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
        self.altered: set[int] = set()
        """The constraints on whose tables the unit does more than insert."""
        self._rules: list[Rule] = []
        self._spool: Spool[tuple[int, list[Touch]]] = Spool()
        self._count = 0

    def add(self, rule: Rule, touches: list[Touch]) -> None:
        if rule not in self._rules:
            self._rules.append(rule)
        self._spool.add((self._rules.index(rule), touches))
        self._count += len(touches)

    def note(self, database: Database, chunk: Chunk, outcome: Outcome) -> None:
        """Keeps what the careful path touched and left offending."""
        plans = {at: it for at, it in enumerate(chunk.steps if chunk.unit else ()) if isinstance(it, Plan) and it.rules}
        for plan in {plan for at, plan in plans.items() if chunk.payloads[at][0] != INSERT}:
            self.altered.update(rule.constraint_oid for rule in plan.rules)
        for rule, touched in outcome.touches.items():
            offending = rule.offending(database, list({key for key, _ in touched}))
            touches = [
                Touch(key, chunk.vectors_before + at + 1, chr(chunk.payloads[at][0]), plans[at].source.table)
                for key, at in touched
                if key in offending
            ]
            self.add(rule, touches)

    def guilty(self, database: Database, lessons: Lessons) -> Iterator[tuple[Touch, Rule]]:
        """The last vector to touch each key that still offends.

        Inserts of a missing parent's children would each be blamed in turn, a try apiece. Where that would be many
        tries they are all given at once.
        """
        last: dict[tuple[int, Key], tuple[Touch, Rule]] = {}
        is_hasty = lessons.tries >= PATIENT_TRIES or self._count > _FEW_SUSPECTS
        for number, touches in self._spool.drain():
            rule = self._rules[number]
            offending = rule.offending(database, list({it.key for it in touches}))
            at_once = is_hasty and rule.lacks_parent and rule.constraint_oid not in self.altered
            for touch in (it for it in touches if it.key in offending):
                group = (rule.constraint_oid, () if rule.blames_one_at_a_time else touch.key)
                if at_once or not lessons.needs_care:
                    yield touch, rule
                elif group not in last or last[group][0].seq < touch.seq:
                    last[group] = touch, rule
        yield from sorted(last.values(), key=lambda it: (it[0].seq, it[1].sql_state))
